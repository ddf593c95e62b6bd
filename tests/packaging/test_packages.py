"""The .deb and the .rpm, installed in chroots with no running systemd."""

import shutil
import subprocess

import pytest

from nodeprobe import __version__
from tests import needs
from tests.explain.fleets import zstd
from tests.lab import certs
from tests.lab.webhook import Receiver
from tests.packaging import systems
from tests.packaging.systems import REPOSITORY, chroot, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ENABLED = "etc/systemd/system/multi-user.target.wants/nodeprobe.service"
LOGIN_LINKS = ("etc/issue.d/nodeprobe.issue", "etc/motd.d/nodeprobe")
PYTHON = "/usr/lib/nodeprobe/bin/python3"
LOG = (
    "ERROR: https://r.example.com/ping is not accessible (Could not resolve host: r.example.com)\n"
)
IMPORT_EVERYTHING = """
import importlib, pathlib, pkgutil, sysconfig
import docker, nodeprobe, psutil, requests, structlog, websocket
for module in pkgutil.walk_packages(nodeprobe.__path__, "nodeprobe."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
for extension in pathlib.Path(sysconfig.get_path("stdlib"), "lib-dynload").glob("*.so"):
    importlib.import_module(extension.name.partition(".")[0])
"""


@pytest.fixture
def debian(deb, tmp_path):
    root = systems.copy(systems.debian(), tmp_path / "root")
    systems.copy(deb.parent, root / "dist")
    shutil.copy(deb, root / "nodeprobe.deb")
    yield root
    shutil.rmtree(root)


@pytest.fixture
def rpm_system(rpm, tmp_path):
    """Debian's rpm, with a database of its own in which nothing is installed."""
    root = systems.copy(systems.debian_with("rpm"), tmp_path / "root")
    shutil.copy(rpm, root / "nodeprobe.rpm")
    chroot(root, "rpm", "--install", "--nodeps", "/nodeprobe.rpm")
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def old_glibc(rpm, tmp_path_factory):
    root = systems.copy(systems.glibc_2_28(), tmp_path_factory.mktemp("glibc") / "root")
    payload = subprocess.check_output([needs.program("rpm2archive"), "-"], input=rpm.read_bytes())
    subprocess.run(["tar", "-xz", "-C", root], input=payload, check=True)
    return root


def listing(root):
    return set(run("find", root, "-printf", "/%P\n").stdout.splitlines())


def test_dist_holds_each_format_with_its_checksum(deb, rpm):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=deb.parent).stdout
    wheel = f"nodeprobe-{__version__}-py3-none-any.whl"
    for name in (deb.name, rpm.name, wheel, "install.sh", "seal.sh"):
        assert f"{name}: OK" in checked


def test_packages_are_under_15_mb(deb, rpm):
    assert max(deb.stat().st_size, rpm.stat().st_size) < 15_000_000


def test_every_locked_part_has_its_licence(old_glibc):
    licences = old_glibc / "usr/share/doc/nodeprobe/licences"
    for lock in ("interpreter.txt", "requirements.txt"):
        for line in (REPOSITORY / "packaging" / lock).read_text().splitlines():
            if not line.startswith("#"):
                assert any((licences / line.replace("==", "-").replace("=", "-")).iterdir())


def test_the_monitoring_examples_are_installed(old_glibc):
    examples = old_glibc / "usr/share/doc/nodeprobe/examples"
    for source in (REPOSITORY / "packaging/monitoring").iterdir():
        assert (examples / source.name).read_bytes() == source.read_bytes()


def test_nothing_names_the_folder_that_it_was_built_in(old_glibc):
    assert not run("grep", "-rlF", f"{REPOSITORY}/", old_glibc / "usr", check=False).stdout


def test_deb_installs_and_enables_in_a_chroot(debian):
    chroot(debian, "dpkg", "--install", "/nodeprobe.deb")
    assert (debian / ENABLED).is_symlink()
    assert chroot(debian, "nodeprobe", "--version").stdout == f"nodeprobe {__version__}\n"
    assert not chroot(debian, "dpkg", "--verify", "nodeprobe").stdout


@pytest.mark.parametrize("system", ["debian", "rpm_system"])
def test_the_login_screen_is_linked_and_stays_so_through_an_upgrade(system, request):
    root = request.getfixturevalue(system)
    again = ("rpm", "--reinstall", "--nodeps", "/nodeprobe.rpm")
    for _ in range(2):
        chroot(root, *(("dpkg", "--install", "/nodeprobe.deb") if system == "debian" else again))
        for link in LOGIN_LINKS:
            assert str((root / link).readlink()) == link.replace("etc", "/run")


def test_deb_upgrade_leaves_a_disabled_unit_disabled(debian):
    chroot(debian, "dpkg", "--install", "/nodeprobe.deb")
    chroot(debian, "systemctl", "--root=/", "disable", "nodeprobe")
    chroot(debian, "dpkg", "--install", "/nodeprobe.deb")
    assert not (debian / ENABLED).is_symlink()


def test_deb_removal_keeps_settings_and_state_and_purge_keeps_nothing(debian):
    before = listing(debian)
    chroot(debian, "dpkg", "--install", "/nodeprobe.deb")
    chroot(debian, "nodeprobe", "rules")
    (debian / "var/lib/nodeprobe").mkdir()
    kept = [debian / "var/lib/nodeprobe/state.json", debian / "etc/nodeprobe/conf.d/site.toml"]
    for path in kept:
        path.touch()
    chroot(debian, "dpkg", "--remove", "nodeprobe")
    assert all(path.exists() for path in [*kept, debian / "etc/nodeprobe/config.toml"])
    assert not (debian / "usr/lib/nodeprobe").exists()
    chroot(debian, "dpkg", "--purge", "nodeprobe")
    assert listing(debian) == before


def test_install_script_picks_the_package_and_can_run_twice(debian):
    for _ in range(2):
        chroot(debian, "sh", "/dist/install.sh", "--template", "dist")
        assert (debian / ENABLED).is_symlink()


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("etc/nodeprobe/conf.d/bad.toml", 2, "bad.toml"),
        ("etc/rancher/node/password", 1, "template.join-state"),
    ],
)
def test_install_script_fails_an_unfit_template(debian, path, status, said):
    (debian / path).parent.mkdir(parents=True)
    (debian / path).write_text("not valid\n")
    done = chroot(debian, "sh", "/dist/install.sh", "--template", "dist", check=False)
    assert done.returncode == status
    assert said in done.stdout + done.stderr


def test_install_script_refuses_a_damaged_package(debian, deb):
    (debian / "dist" / deb.name).write_bytes(deb.read_bytes()[:-1])
    done = chroot(debian, "sh", "/dist/install.sh", "/dist", check=False)
    assert done.returncode == 2
    assert f"{deb.name} does not match its checksum" in done.stderr
    assert not (debian / "usr/bin/nodeprobe").exists()


def test_rpm_passes_rpms_checks(rpm, rpm_system):
    assert "digests OK" in run("rpm", "--checksig", rpm).stdout
    assert not chroot(rpm_system, "rpm", "--verify", "--nodeps", "nodeprobe").stdout
    assert (rpm_system / ENABLED).is_symlink()


def test_rpm_needs_only_glibc_and_offers_no_library(rpm):
    required = run("rpm", "--query", "--package", "--requires", rpm).stdout.splitlines()
    assert {n for n in required if not n.startswith("rpmlib(")} == {"/bin/sh", "glibc >= 2.28"}
    assert ".so" not in run("rpm", "--query", "--package", "--provides", rpm).stdout


def test_rpm_keeps_edited_settings_through_reinstall_and_removal(rpm_system):
    settings = rpm_system / "etc/nodeprobe/config.toml"
    settings.write_text("# ours\n")
    chroot(rpm_system, "rpm", "--reinstall", "--nodeps", "/nodeprobe.rpm")
    assert settings.read_text() == "# ours\n"
    assert (rpm_system / ENABLED).is_symlink()
    chroot(rpm_system, "rpm", "--erase", "nodeprobe")
    left = {path for path in listing(rpm_system) if "nodeprobe" in path}
    assert left == {"/nodeprobe.rpm", "/etc/nodeprobe", "/etc/nodeprobe/config.toml.rpmsave"}


def test_rpm_contents_run_against_glibc_2_28(old_glibc):
    version = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert chroot(old_glibc, PYTHON, "-IBc", version).stdout == "glibc 2.28\n"
    chroot(old_glibc, PYTHON, "-IBc", IMPORT_EVERYTHING)
    # The loader finds a program's own libraries through this link, and a chroot has no /proc.
    (old_glibc / "proc/self").mkdir(parents=True)
    (old_glibc / "proc/self/exe").symlink_to("/usr/lib/nodeprobe/bin/zstd")
    (old_glibc / "agent.log.zst").write_bytes(zstd(LOG.encode()))
    explained = chroot(old_glibc, "nodeprobe", "explain", "/agent.log.zst", check=False)
    assert (explained.returncode, explained.stderr) == (1, "")
    assert "dns.unresolved" in explained.stdout


@pytest.mark.parametrize(
    "store",
    [
        "etc/ssl/certs/ca-certificates.crt",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "etc/ssl/ca-bundle.pem",
    ],
    ids=["Debian", "RHEL", "SLES"],
)
def test_trusts_the_targets_ca_store_and_no_other(old_glibc, store):
    bundle = old_glibc / store
    bundle.parent.mkdir(parents=True, exist_ok=True)
    with Receiver(certificate=certs.lab_certificate()) as receiver:
        (old_glibc / "hook.toml").write_text(f'[[webhook]]\nurl = "{receiver.url}/hook"\n')
        send = (old_glibc, "nodeprobe", "test-webhook", "--config", "/hook.toml")
        assert "certificate" in chroot(*send, check=False).stdout
        assert not receiver.accepted
        bundle.write_text(certs.lab_authority().pem)
        try:
            chroot(*send)
        finally:
            bundle.unlink()
        assert len(receiver.accepted) == 1
