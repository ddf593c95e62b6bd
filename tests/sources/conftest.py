import pytest

from nodeprobe.model.component_state import RunState
from nodeprobe.model.config import Config
from nodeprobe.sources.launch import Launch
from nodeprobe.sources.settings import describe
from tests.sources.relay import Relay


class HostFiles:
    """A host's files in a folder, as nodeprobe's container sees them."""

    def __init__(self, root):
        self.root = root
        self.config = Config(host_root=root)

    def write(self, path, text):
        target = self.root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)
        return target

    def link(self, path, destination):
        self.write(path, "").unlink()
        (self.root / path.lstrip("/")).symlink_to(destination)

    def describe(self, component, *arguments, **fields):
        fields = {"arguments": arguments, **fields}
        return describe(Launch(component, "run", RunState.DOWN, "test", **fields), self.config)


@pytest.fixture
def host(tmp_path):
    (tmp_path / "host").mkdir()
    return HostFiles(tmp_path / "host")


@pytest.fixture
def relay(docker, tmp_path):
    with Relay(tmp_path / "docker.sock", docker.socket) as relay:
        yield relay
