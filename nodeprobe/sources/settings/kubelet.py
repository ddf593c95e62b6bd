"""The settings of kubelet."""

import functools
import re

from nodeprobe.core.node import Cloud, Service
from nodeprobe.sources.formats.documents import text_at
from nodeprobe.sources.roots import Root
from nodeprobe.sources.settings import credentials, kubeconfig, openstack
from nodeprobe.sources.settings.facts import Facts

PROVIDERS = {cloud.value: cloud for cloud in Cloud}
# There, a kubeconfig names a balancer inside rke2 or k3s, whose upstream is their own target.
_MANAGED = "/var/lib/rancher/"
_PACKAGE = re.compile(r"^Package: kubelet\n(?:.+\n){0,20}?Version: (\d+\.\d+\.\d+)", re.MULTILINE)
_RKE2_DATA = re.compile(r"/data/(v\d+\.\d+\.\d+)-(rke2r\d+)-")


def read(facts: Facts) -> None:
    _api_server(facts)
    _swap(facts)
    _cloud(facts)
    credentials.of_docker_logins(facts)
    # A built-in cloud provider names the node after its instance.
    facts.node_name = "" if facts.cloud else facts.flag("--hostname-override") or None
    if facts.flag("--kubeconfig").startswith(f"{_MANAGED}rke2/"):
        facts.version = rke2_version(facts, f"{_MANAGED}rke2")
    facts.version = facts.version or _packaged_version(facts.root)


def rke2_version(facts: Facts, data_dir: str) -> str:
    found = _RKE2_DATA.search(facts.root.link(f"{data_dir}/bin"))
    return f"{found[1]}+{found[2]}" if found else ""


def _packaged_version(root: Root) -> str:
    files = root.stat("/var/lib/dpkg/info/kubelet.list")
    return _dpkg_version(root.base, files.st_ctime_ns) if files and root.mounts is None else ""


@functools.lru_cache(maxsize=1)
def _dpkg_version(base: str, _installed_at: int) -> str:
    try:
        found = _PACKAGE.search(Root(base).read("/var/lib/dpkg/status", limit=8 << 20))
    except OSError:
        return ""
    return f"v{found[1]}" if found else ""


def _api_server(facts: Facts) -> None:
    for path in (facts.flag("--kubeconfig"), facts.flag("--bootstrap-kubeconfig")):
        if target := kubeconfig.target(facts, facts.yaml(path), path, Service.APISERVER):
            if not (path.startswith(_MANAGED) and "://127.0.0.1:" in target.url):
                facts.aim(target)
            return


def _swap(facts: Facts) -> None:
    paths = [facts.flag("--config")] if facts.flag("--config") else []
    if folder := facts.flag("--config-dir"):
        paths += facts.root.paths(folder, ".conf")
    documents = [facts.yaml(path) for path in paths]
    choices = [
        "true" if None not in documents else "false",  # unconfigured, it has joined nothing yet
        *(text_at(document, "failSwapOn") for document in documents),
        "true" if "--fail-swap-on" in facts.arguments else facts.flag("--fail-swap-on"),
    ]
    facts.fails_on_swap = [choice for choice in choices if choice][-1].lower() in ("true", "1")


def _cloud(facts: Facts) -> None:
    provider = facts.flag("--cloud-provider")
    facts.cloud = PROVIDERS.get(provider)
    path = facts.config.cloud_config or facts.flag("--cloud-config")
    if provider == "openstack":
        openstack.read(facts, path, in_tree=True)
    elif path and (not provider or facts.config.cloud_config):
        openstack.read(facts, path, required=False)
    elif path:
        facts.secrets += openstack.secrets(facts.read(path) or "")
