"""Bad usage, configuration or input gives one clear line and exit 2, whatever the command."""

import subprocess
import sys

import pytest

from nodeprobe import __version__
from nodeprobe.cli import COMMANDS, main

OPERANDS = {"mute": ["all", "5m"], "explain": [__file__]}
BAD_FILES = {
    "missing": (None, "No such file"),
    "binary": (b"\x7fELF\x02\x01\x01\0\0\0" * 50, "binary"),
    "unknown key": (b'intervall = "5s"', "did you mean 'interval'"),
    "not TOML": (b"[[webhook]]\nurl = https://a/hush", "line 2"),
}


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        assert main(list(map(str, arguments))) == 2
        out, err = capsys.readouterr()
        assert (out, err.count("\n"), err[:11]) == ("", 1, "nodeprobe: ")
        assert "hush" not in err
        return err

    return refusal


@pytest.fixture
def config(tmp_path):
    (tmp_path / "config.toml").write_text(f'state_dir = "{tmp_path}"')
    return "--config", tmp_path / "config.toml"


@pytest.mark.parametrize("kind", BAD_FILES)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_configuration(refusal, tmp_path, command, kind):
    content, said = BAD_FILES[kind]
    if content:
        (tmp_path / "a.toml").write_bytes(content)
    line = refusal(command, *OPERANDS.get(command, []), "--config", tmp_path / "a.toml")
    assert f"{tmp_path}/a.toml" in line
    assert said in line


@pytest.mark.parametrize("command", COMMANDS)
def test_an_unknown_flag(refusal, command):
    assert "--nonsense" in refusal(command, *OPERANDS.get(command, []), "--nonsense")


@pytest.mark.parametrize("kind", ["missing", "binary"])
@pytest.mark.parametrize("command", [["explain"], ["check", "--ca-file"]], ids=" ".join)
def test_a_bad_input_file(refusal, config, tmp_path, command, kind):
    content, said = BAD_FILES[kind]
    if content:
        (tmp_path / "input").write_bytes(content)
    assert said in refusal(*command, tmp_path / "input", *config)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["check", "--server", "rancher.example"], "--server must start with https://"),
        (["check", "--server", "https://me:hush#@rancher.example"], "no valid host"),
        (["check", "--ca-checksum", "abc"], "--ca-checksum must be 64 hexadecimal digits"),
        (["check", "--ca-file", __file__], "holds no PEM certificate"),
        (["check", "--pid", "kubelet"], "--pid"),
        (["check", "--pid", "99999999"], "99999999"),
        (["check", "--pid", "-1"], "-1"),
        (["rules", "proxy.mising"], "did you mean 'proxy.missing'?"),
        (["bundle", "-o", "/absent/b.tar.gz"], "cannot write /absent/b.tar.gz: No such file"),
        (["bundle", "-o", "/"], "cannot write /: Is a directory"),
        (["test-webhook"], "no webhook is configured"),
        (["test-webhook"], "conf.d/webhook.toml (mode 0600)"),
        (["chek"], "'check'"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_a_bad_argument(refusal, config, arguments, said):
    assert said in refusal(*arguments, *config)


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [("> /dev/full", 2, "nodeprobe: No space left on device\n"), (">&-", 0, "")],
)
def test_output_that_cannot_be_written(config, redirection, status, said):
    command = [sys.executable, "-m", "nodeprobe", "rules", *config]
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "-", *command], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (status, said)


@pytest.mark.parametrize("command", COMMANDS)
def test_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--config FILE" in capsys.readouterr().out


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"nodeprobe {__version__}\n"


def test_a_bug_gives_its_place_and_not_its_text(monkeypatch, capsys):
    def broken(*_):
        raise ValueError("correct horse")

    monkeypatch.setattr("nodeprobe.cli.setup.load", broken)
    assert main(["check"]) == 2
    said = capsys.readouterr().err
    assert "ValueError at setup.py:" in said
    assert "horse" not in said
