"""The settings of Rancher's agents and of its server."""

from dataclasses import replace

from nodeprobe.core.endpoints import checksum_problem
from nodeprobe.core.node import Service, Target
from nodeprobe.sources.formats.documents import from_json, from_yaml, text_at
from nodeprobe.sources.settings import credentials, kubeconfig
from nodeprobe.sources.settings.facts import Facts

SAVED_CA = "/etc/kubernetes/ssl/certs/serverca"
CREDENTIALS = "/cattle-credentials"
SYSTEM_AGENT_CONFIG = "/etc/rancher/agent/config.yaml"
CONNECTION_INFO = "/var/lib/rancher/agent/rancher2_connection_info.json"
_APPLIED_PLANS = "/var/lib/rancher/agent/applied"
_STRICT = ("STRICT_VERIFY", "CATTLE_AGENT_STRICT_VERIFY")


def agent(facts: Facts) -> None:
    """Every kind of rancher-agent container."""
    facts.secrets += [facts.flag("-t"), (facts.read(f"{CREDENTIALS}/token") or "").strip()]
    facts.version = facts.version or facts.environ.get("CATTLE_SERVER_VERSION", "")
    target = _from_command(facts)
    if not target and (url := facts.read(f"{CREDENTIALS}/url")):
        target = Target(Service.RANCHER, url.strip(), "the cattle-credentials secret")
    if target:
        # With a checksum, the agent downloads the CA again at every start.
        saved = "" if target.ca_checksum else facts.read(SAVED_CA) or ""
        facts.aim(replace(target, ca_pem=saved, only_ca=target.strict and bool(saved)))


def system_agent(facts: Facts) -> None:
    """The service, or its install script, which takes the flags of the container."""
    facts.secrets.append(facts.flag("-t"))
    credentials.of_registries(facts, "/etc/rancher/agent/registries.yaml")
    settings = facts.yaml(facts.environ.get("CATTLE_AGENT_CONFIG") or SYSTEM_AGENT_CONFIG)
    facts.has_plan = _has_plan(facts, text_at(settings, "appliedPlanDirectory") or _APPLIED_PLANS)
    path = text_at(settings, "connectionInfoFile") or CONNECTION_INFO
    if target := _from_command(facts) or _from_connection_info(facts, path):
        facts.aim(target)


def _has_plan(facts: Facts, folder: str) -> bool | None:
    try:
        return bool(facts.root.list_folder(folder))
    except FileNotFoundError:
        return False
    except OSError:
        return None


def server(facts: Facts) -> None:
    facts.version = facts.version or facts.environ.get("CATTLE_SERVER_VERSION", "")


def _from_command(facts: Facts) -> Target | None:
    url, origin = facts.setting("CATTLE_SERVER", "--server", "-s")
    if url.startswith("-"):  # "sh -s -" is the shell's own
        url, origin = facts.setting("CATTLE_SERVER", "--server")
    if not url:
        return None
    short = () if checksum_problem(facts.flag("-c")) else ("-c",)  # a shell has a -c too
    checksum = facts.setting("CATTLE_CA_CHECKSUM", "--ca-checksum", *short)[0]
    return Target(Service.RANCHER, url, origin, ca_checksum=checksum, strict=_is_strict(facts))


def _from_connection_info(facts: Facts, path: str) -> Target | None:
    if (text := facts.read(path)) is None:
        return None
    try:
        document = from_yaml(text_at(from_json(text), "kubeConfig"))
    except ValueError:
        document = None
    if not (target := kubeconfig.target(facts, document, path, Service.RANCHER)):
        facts.unread.append(f"{path}: it names no server; its download may have failed")
        return None
    # Unless it is strict, the agent falls back on the system's roots.
    strict = _is_strict(facts)
    return replace(target, strict=strict, only_ca=strict and target.only_ca)


def _is_strict(facts: Facts) -> bool:
    return any(facts.environ.get(name, "").lower() == "true" for name in _STRICT)
