"""The settings of RKE2 and K3s, which are configured alike."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from nodeprobe.core.endpoints import url_problem
from nodeprobe.core.node import RANCHER_SETTINGS, Service, Target
from nodeprobe.sources.formats.documents import from_json, table_at, text_at, texts_at
from nodeprobe.sources.settings import credentials, kubelet, openstack
from nodeprobe.sources.settings.environment import RANCHERS_FILE
from nodeprobe.sources.settings.facts import SECURE_TOKEN, Facts, secrets_in

_RKE2_SUPERVISOR_PORT = 9345
_API_PORT = 6443


class _Options:
    """A flag beats a variable, which beats the files."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._prefix = facts.component.upper()
        self._from_files: dict[str, tuple[str, str]] = {}
        main = facts.setting(f"{self._prefix}_CONFIG_FILE", "--config", "-c")[0]
        main = main or f"/etc/rancher/{facts.component}/config.yaml"
        facts.config_file = main
        for path in (main, *facts.root.paths(f"{main}.d", ".yaml", ".yml")):
            place = path
            if path.endswith(f"/{RANCHERS_FILE}"):
                facts.config_file = place = f"{RANCHER_SETTINGS} (it writes {path})"
            for key, value in table_at(facts.yaml(path)).items():
                self._add(key, value, place)

    def _add(self, key: str, value: Any, path: str) -> None:
        items = value if isinstance(value, list) else [value]
        values = [item for item in items if isinstance(item, str)]
        self._facts.secrets += secrets_in((key, item) for item in values)
        if key.endswith("+") and key[:-1] in self._from_files:
            values.insert(0, self._from_files[key[:-1]][0])
        self._from_files[key.removesuffix("+")] = (",".join(values), path)

    def find(self, key: str, variable: str = "", *short: str) -> tuple[str, str]:
        """The value, and what gives it."""
        given = self._facts.setting(f"{self._prefix}_{variable}", f"--{key}", *short)
        return given if given[0] else self._from_files.get(key, ("", ""))

    def get(self, key: str, variable: str = "", *short: str) -> str:
        return self.find(key, variable, *short)[0]


def read(facts: Facts) -> None:
    options = _Options(facts)
    data_dir = options.get("data-dir", "DATA_DIR", "-d") or f"/var/lib/rancher/{facts.component}"
    facts.data_dir, facts.version = data_dir, kubelet.rke2_version(facts, data_dir)
    suffixed = "--with-node-id" in facts.arguments or options.get("with-node-id") == "true"
    facts.node_name = "" if suffixed else options.get("node-name", "NODE_NAME") or None
    ranges = options.get("cluster-cidr") or "10.42.0.0/16"
    ranges += "," + (options.get("service-cidr") or "10.43.0.0/16")
    facts.cluster_ranges = tuple(part.strip() for part in ranges.split(",") if part.strip())
    facts.cloud = kubelet.PROVIDERS.get(options.get("cloud-provider-name", "CLOUD_PROVIDER_NAME"))
    cloud_config = options.get("cloud-provider-config", "CLOUD_PROVIDER_CONFIG")
    facts.secrets += openstack.secrets(facts.read(cloud_config) or "")
    _secret_files(facts, options, data_dir)
    _servers(facts, options, data_dir, _ca_hash(facts, options))


def _secret_files(facts: Facts, options: _Options, data_dir: str) -> None:
    registries = options.get("private-registry")
    credentials.of_registries(
        facts, registries or f"/etc/rancher/{facts.component}/registries.yaml"
    )
    agent_token = options.get("agent-token-file", "AGENT_TOKEN_FILE")
    credentials.of_token_files(facts, data_dir, [agent_token])
    vpn_auth = facts.read(options.get("vpn-auth-file", "VPN_AUTH_FILE"))
    facts.secrets += secrets_in([("vpn-auth", vpn_auth or "")])


def _ca_hash(facts: Facts, options: _Options) -> str:
    token = options.get("token", "TOKEN", "-t")
    token = token or (facts.read(options.get("token-file", "TOKEN_FILE")) or "").strip()
    secure = SECURE_TOKEN.fullmatch(token)
    facts.secrets += secrets_in([("token", token)])
    return secure["ca_hash"] if secure else ""


def _servers(facts: Facts, options: _Options, data_dir: str, ca_hash: str) -> None:
    url, origin = options.find("server", "URL", "-s")
    is_agent = "agent" in " ".join(facts.arguments[:2]).split()
    # A server that has joined runs from its own etcd, whatever became of the one that it joined.
    if not url or (not is_agent and facts.root.exists(f"{data_dir}/server/db/etcd/member")):
        return
    ca_pem = facts.read(f"{data_dir}/agent/server-ca.crt") or ""
    supervisor = Target(Service.SUPERVISOR, url, origin, ca_pem, ca_hash, only_ca=bool(ca_pem))
    balancers = f"{data_dir}/agent/etc/{facts.component}"
    facts.aim(replace(supervisor, spares=_upstreams(facts, f"{balancers}-agent")[1]))
    if not is_agent or facts.component != "rke2" or url_problem(url):
        return  # K3s serves its API on the supervisor's port
    api_url, spares = _upstreams(facts, f"{balancers}-api-server-agent")
    if not api_url and urlsplit(url).port == _RKE2_SUPERVISOR_PORT:
        api_url = url.replace(f":{_RKE2_SUPERVISOR_PORT}", f":{_API_PORT}")
    if api_url:
        api = replace(supervisor, service=Service.APISERVER, url=api_url, ca_checksum="")
        facts.aim(replace(api, spares=spares))


def _upstreams(facts: Facts, balancer: str) -> tuple[str, tuple[str, ...]]:
    """What is behind one of the agent's own balancers on 127.0.0.1: the default, and the rest."""
    state = from_json(facts.read(f"{balancer}-load-balancer.json") or "")
    urls = (f"https://{address}" for address in texts_at(state, "ServerAddresses"))
    return text_at(state, "ServerURL"), tuple(url for url in urls if not url_problem(url))
