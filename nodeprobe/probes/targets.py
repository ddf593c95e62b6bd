"""Who probes what: the components' own targets, with the configuration laid over them."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nodeprobe.config.files import read_text
from nodeprobe.config.values import Config
from nodeprobe.core.endpoints import METADATA_ADDRESS
from nodeprobe.core.errors import UserError
from nodeprobe.core.node import (
    AGENTS,
    CLUSTER_SERVICES,
    DISTRIBUTIONS,
    Cloud,
    Host,
    Service,
    Subject,
    Target,
)
from nodeprobe.core.verdicts import cluster
from nodeprobe.core.verdicts.metadata import search_order

_RANCHER_CLIENTS = AGENTS | {"rancher-system-agent"}
_CLOUD_CLIENTS = ("kubelet", "cloud-controller")
_HAS_METADATA = (Cloud.OPENSTACK, Cloud.AWS, Cloud.AZURE, Cloud.GCE)


class Aim(NamedTuple):
    subject: Subject
    target: Target
    cloud: Cloud | None = None
    direct: bool = False  # the client ignores its proxy variables for this target


def aims(
    present: list[Subject], node: Subject, host: Host | None, config: Config, preflight: bool
) -> Iterator[Aim]:
    """`node` probes what is configured where no component would."""
    yield from _rancher(present, node, config, preflight)
    for subject in present:
        for target in subject.targets:
            if target.service in CLUSTER_SERVICES:
                yield Aim(subject, target, direct=cluster.dials_directly(subject, target))
    yield from _keystone(present, node, config)
    yield from _metadata(present, node, host, config)


def _own(subject: Subject, service: Service) -> list[Target]:
    return [target for target in subject.targets if target.service is service]


def _rancher(
    present: list[Subject], node: Subject, config: Config, preflight: bool
) -> Iterator[Aim]:
    found = [Aim(each, target) for each in present for target in _own(each, Service.RANCHER)]
    configured = Target(Service.RANCHER, config.server_url, "" if preflight else "[server]")
    if preflight:
        yield from found
        targets = [configured] if config.server_url else [aim.target for aim in found]
        found = [Aim(node, target) for target in targets]
    elif config.server_url and not found:
        clients = [each for each in present if each.component in _RANCHER_CLIENTS] or [node]
        found = [Aim(each, configured) for each in clients]
    for aim in found:
        yield aim._replace(target=_overridden(aim.target, config))


def _overridden(target: Target, config: Config) -> Target:
    if config.server_url and config.server_url != target.url:
        target = replace(target, url=config.server_url, origin="[server]")
    if config.server_ca_file:
        with contextlib.suppress(UserError):  # it was readable when the configuration was loaded
            target = replace(target, ca_pem=read_text(Path(config.server_ca_file)))
    return replace(target, ca_checksum=config.server_ca_checksum or target.ca_checksum)


def _likeliest(present: list[Subject], node: Subject) -> list[Subject]:
    """Whose route to take to a cloud that only the configuration names."""
    for kinds in (_CLOUD_CLIENTS, (*DISTRIBUTIONS, *_RANCHER_CLIENTS)):
        if found := [subject for subject in present if subject.component in kinds]:
            return found
    return [node]


def _keystone(present: list[Subject], node: Subject, config: Config) -> Iterator[Aim]:
    found = [Aim(each, target) for each in present for target in _own(each, Service.KEYSTONE)]
    found = found or [Aim(node, target) for target in _own(node, Service.KEYSTONE)]
    if not config.auth_url:
        yield from found
        return
    unnamed = Target(Service.KEYSTONE, "")
    clients = [Aim(each, unnamed) for each in _likeliest(present, node)]
    for subject, target, *_ in found or clients:
        yield Aim(subject, replace(target, url=config.auth_url, origin="[openstack]"))


def _metadata(
    present: list[Subject], node: Subject, host: Host | None, config: Config
) -> Iterator[Aim]:
    if config.metadata_enabled is False:
        return
    firmware = host.cloud if host else None
    asked = config.metadata_enabled or config.metadata_url
    clients = [each for each in present if each.cloud in _HAS_METADATA and _reads_metadata(each)]
    if asked and not clients:
        clients = _likeliest(present, node)
    for subject in clients:
        cloud = subject.cloud or firmware
        if cloud is Cloud.OPENSTACK and "metadataservice" not in search_order(subject):
            continue
        # A configured provider shows the cloud, unless the firmware shows one that has no service.
        if asked or firmware is None or firmware in _HAS_METADATA:
            yield _metadata_aim(subject, cloud, config, _goes_direct(subject, cloud))
    if present and not clients and firmware in _HAS_METADATA:
        yield _metadata_aim(node, firmware, config, direct=True)


def _metadata_aim(subject: Subject, cloud: Cloud | None, config: Config, direct: bool) -> Aim:
    host = "metadata.google.internal" if cloud is Cloud.GCE else METADATA_ADDRESS
    named = [target.url for target in _own(subject, Service.METADATA)]
    url = config.metadata_url or next(iter(named), f"http://{host}")
    return Aim(
        subject, Target(Service.METADATA, url), cloud if cloud in _HAS_METADATA else None, direct
    )


def _reads_metadata(subject: Subject) -> bool:
    """From 1.32 OpenStack's controller asks only Nova."""
    return subject.component != "cloud-controller" or _minor_version(subject) < 32


def _goes_direct(subject: Subject, cloud: Cloud | None) -> bool:
    """Google's client never uses a proxy for metadata, nor OpenStack's controller from 1.28."""
    if subject.component != "cloud-controller":
        return cloud is Cloud.GCE
    return _minor_version(subject) >= 28


def _minor_version(subject: Subject) -> float:
    """One that does not say is taken to be recent."""
    version = re.search(r"\b(?:v?1)\.([0-9]{1,3})", subject.version)
    return int(version[1]) if version else math.inf
