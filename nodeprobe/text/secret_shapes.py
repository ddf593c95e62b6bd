"""Patterns that find secrets by their form or by the text around them."""

import functools
import re

MASK = "[redacted]"

_NAME = (
    r"(?:token|passw(?:or)?d|passphrase|secret|secret[-_]?(?:access[-_]?)?key|api[-_]?key"
    r"|private[-_]?key|key[-_]data|certificate[-_]key|trust[-_]?id|random_seed|admin_?pass"
    r"|(?:join|auth|access|client|encryption|license|master|shared|activation)[-_]?key"
    r"|vpn[-_]auth|regcode|dockerconfigjson|dockercfg"
    r"|(?<=[-_])(?:pass|pwd|psk)|(?<![a-z_-])pwd(?!=/))"
)
_NAME_WORDS = (
    *("token", "pass", "secret", "key", "trust", "seed", "vpn", "pwd", "psk", "--cred"),
    *("regcode", "dockerc"),
)
_FLAG = rf"--(?:[a-z0-9]{{1,20}}-){{0,4}}(?:{_NAME}|creds|credentials)"
_KEY = rf"(?:[a-z0-9]{{1,20}}[-_.]){{0,4}}{_NAME}"
_MASKED = rf"{re.escape(MASK)}(?![\w@])"
# A log's parser may have unescaped the quotes within a value.
_QUOTED = r'(?:\\"[^"]{1,512}"|"(?:[^"\\]|\\.){1,512}")(?:(?:(?!,\\?"[\w-])\S){0,64}"(?!\w))?'
_VALUE = rf"(?:{_MASKED}|{_QUOTED}|'[^']{{1,512}}'(?!\w)|\S+)"
_HEADER = r"\\?\"?: ?(?!\[redacted)\[?\\?\"?"  # what follows its name, also in JSON or a Go map
_PORT = r"\d{1,5}(?:/v\d|/apis?/|(?:/[\w/]{0,256})?\\?\"[,:}])"  # so not a password's start
_CREDENTIAL = r"[\w.:~+/=-]"
# Greedy up to the last @, because passwords hold / # ? and @ unescaped.
_LOGIN = r"(?:(?!://|_proxy\W)\S){1,4096}(?=@(?!sha256:)[\w\[])"

# Each keeps its first group and masks the rest. It is tried only if one of its words occurs.
_PATTERNS = (
    (("private key",), r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----).+?(?=-----END |\Z)"),
    # The plan that a Rancher agent prints. That a part of it is empty is evidence.
    (("get agent config",), r"(\bCerts:)(?!(?:\\?[\"\u201c\u201d]){2}).+?(?=, Processes:|\Z)"),
    (("get agent config",), r"(\bContents:)[^\s}]+"),
    # Whatever a pod's variables are called, kubelet prints their values with the container.
    (("envvar{",), r"(EnvVar\{Name:[^,]{0,256},Value:)(?!,ValueFrom).+?(?=,ValueFrom:|\Z)"),
    (("keyvalue{",), r"(KeyValue\{Key:[^,]{0,256},Value:)(?!,\}).+?(?=,\}|\Z)"),
    (("value",), rf"({_NAME}\\*\"?, ?\\*\"?value\\*\"?: ?){_VALUE}"),  # the same, as JSON
    (
        ("auth",),
        r"((?<![\w-])auth\\*[\"']? ?[:=] ?\\*[\"']?)"
        r"(?=[a-z]{0,64}(?-i:[A-Z0-9]))[\w+/]{8,}={0,2}(?![\w:./-])",
    ),
    (("@",), rf"(://)[^\s/:@]{{0,128}}(?:@[\w.-]{{1,128}})?:(?!{_PORT}){_LOGIN}"),
    (
        ("@tcp(", "@unix("),
        r"((?:^|[\s\"'=])[\w.%@-]{1,128}:(?!//))\S{1,512}(?=@(?:tcp|unix)\()",
    ),
    (
        ("curl", "wget", "ctr ", "etcdctl"),
        rf"(\b(?:curl|wget|ctr|etcdctl) (?:[^\s|;]++ ){{0,32}}?"
        r"(?-i:-[a-zA-Z]{0,8}[uU] ?|--(?:proxy-)?user[ =]))"
        rf"(?=[\"']?[^\s:]{{0,128}}:){_VALUE}",
    ),
    (
        (" login ", "sshpass", "mysql"),
        rf"(\b(?:login|sshpass|mysql\w{{0,5}}) (?:[^\s|;]++ ){{0,16}}?(?-i:-p)[ =]?+)"
        rf"(?!-){_VALUE}",
    ),
    (
        ("@",),
        r"(://)[\w.%-]{1,128}:(?!\d{1,5}\b)(?:[^\s@]{0,128} ){1,3}[^\s@]*+(?=@[\w.-]+:\d)",
    ),
    (("@",), r"(://)[^\s/:@]{1,256}(?=@[\w\[])"),
    (("@",), rf"(_proxy\\?[\"']?[=:] ?+\\?+[\"']?+)(?!\w{{1,8}}://){_LOGIN}"),
    # Go takes the start of a password that holds / ? or # for a port, and quotes it.
    (("invalid port",), r"(@[^\s@]{1,300} invalid port \\?\":)\S+(?=\\?\" after host)"),
    # A bootstrap token's id is its first half.
    (("token id",), r"(\btoken id \\?\")\w{6,32}"),
    (
        ("bootstrap",),
        r"(\bsystem:bootstrap:|\bbootstrap-token-(?=\w{6}\b(?!-)))\w{6,32}",
    ),
    (("with token",), r"(with token (?:starting with )?+)[^\s\"\\\u201d]+"),
    (_NAME_WORDS, rf"({_FLAG}(?: +|\\?\", ?))(?!-|is a required){_VALUE}"),
    (("-t ",), rf"(\b(?:k3s|rke2) (?:agent|server) (?:[^\s|;]++ ){{0,32}}?-t +){_VALUE}"),
    (("suseconnect",), rf"(\bsuseconnect (?:[^\s|;]++ ){{0,8}}?-r +){_VALUE}"),
    (("-stdin",), rf"(\becho (?:-n )?){_VALUE}(?= ?\|[^|;]{{0,256}}--password-stdin)"),
    (("</",), rf"(<{_KEY}>)[^<]{{1,512}}(?=</)"),
    (("-t ",), r"((?:^|\s)-t +)[\w:.]{16,}"),
    (_NAME_WORDS, rf"({_NAME}\\?[\"']?(?:=|[ \t]{{1,32}}+=[ \t]{{0,31}}) ?+)(?![\s,]){_VALUE}"),
    (_NAME_WORDS, rf"({_NAME}\\?[\"'] ?: ?)(?=\\?\"|'){_VALUE}"),
    # YAML, also behind a log's prefix; not prose such as "failed to get token: timed out".
    (_NAME_WORDS, rf"((?:^|[{{,]|  |\]: |\dZ |- ) ?{_KEY}: *+){_VALUE}"),
    (_NAME_WORDS, rf"({_NAME}: )(?=[a-z_-]{{0,64}}\d)[\w+=-]{{8,}}+(?![^\s\"])"),
    (_NAME_WORDS, rf"(?<=[a-z ])({_NAME}:)(?![\s:/]){_VALUE}"),  # a Go struct
    (
        ("authorization",),
        rf"(authorization{_HEADER}(?:basic|bearer|negotiate|ntlm) ){_CREDENTIAL}+",
    ),
    (("authorization",), rf"(authorization{_HEADER}(?:digest|token|aws4\S{{1,20}}) )[^\n]+"),
    (("authorization",), rf"(authorization{_HEADER})(?=[a-z_]{{0,64}}\d){_CREDENTIAL}{{16,}}"),
    (
        ("x-", "cookie"),
        rf"((?:x-[a-z-]{{1,20}}-(?:token|params)|cookie){_HEADER}){_CREDENTIAL}+",
    ),
    (("bearer ",), rf"(bearer )(?!token\b|authenticat){_CREDENTIAL}{{12,}}"),
    (("::",), r"(\b)K10[0-9a-f]{64}::[^\s\"\\]+"),
    (("eyj",), r"(?<![\w+/=.-])()(?-i:eyJ)[\w+/=.-]{17,}"),  # base64 of JSON: a JWT, a login
    (("gaaaaa",), r"(\b)gAAAAA[\w=-]{40,}"),  # Keystone's tokens
    (("token-", "kubeconfig-"), r"(\b(?:token|kubeconfig)-[a-z0-9-]{4,24}:)[a-z0-9]{20,}"),
    (("/v3/import/",), r"(/v3/import/)\w+"),
    (("ls0tls1crudjti",), r"(\b)LS0tLS1CRUdJTi[\w+/=]+"),  # base64 of a PEM block
    (("h4si",), r"()(?-i:H4sI)[\w+/=]{16,}"),  # base64 of gzip: a packed kubeconfig, user data
    (
        ("hook", "chat.googleapis", "logic.azure", "powerplatform"),
        r"(https?://(?:hooks\.slack(?:-gov)?\.com|chat\.googleapis\.com"
        r"|(?:\w{1,10}\.)?discord(?:app)?\.com/api(?:/v\d{1,2})?/webhooks"
        r"|[\w.-]{1,100}(?:\.logic\.azure\.com|\.powerplatform\.com|\.webhook\.office\.com)"
        r"(?::443)?|[\w.:-]{1,100}(?:/[\w-]{1,40}){0,3}/hooks)/)[^\s\"]+",
    ),
    (("?",), r"([?&](?:sig|signature|key|x-amz-signature|x-amz-credential)=)[^\s&\"]+"),
)
_WORDS = {word for words, _ in _PATTERNS for word in words}
# Rancher draws tokens from an alphabet without vowels; kubeadm's are six and sixteen characters.
_BARE_TOKEN = re.compile(
    r"\b(?:(?=[2-9bcdf]{0,26}[g-z])[2-9bcdfghj-np-tv-xz]{27,}"
    r"|(?<![./-])[a-z0-9]{6}\.[a-z0-9]{16}(?![/-]|\.\w))\b"
)
_KEY_BODY = re.compile(
    r"(?<![^\s\"])(?!/[a-z]{3})(?=[A-Za-z0-9+/]{0,63}[G-Z])[A-Za-z0-9+/]{64,76}={0,2}(?![^\s\"\\])"
)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.DOTALL)


def mask_shapes(text: str) -> str:
    lowered = text.lower()
    present = {word for word in _WORDS if word in lowered}
    for words, pattern in _PATTERNS if present else ():
        if not present.isdisjoint(words):
            text = _compiled(pattern).sub(rf"\1{MASK}", text)
    return _KEY_BODY.sub(MASK, _BARE_TOKEN.sub(MASK, text))
