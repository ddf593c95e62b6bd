"""Reduces a conda-forge environment to what the packages ship, and adds the libraries.

Usage: runtime.py ENVIRONMENT OUTPUT LICENCES
"""

import json
import platform
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

PACKAGING = Path(__file__).resolve().parent.parent
GLIBC_MINOR = 28
GLIBC_LIBRARY = re.compile(r"(lib(c|dl|m|pthread|rt|util)|ld-linux.*|ld64)\.so\.\d+")
UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "config-3*", "test", "ensurepip", "pydoc_data", "*.orig"),
    *("idlelib", "tkinter", "turtle*", "curses", "sqlite3", "dbm", "scripts", "macholib"),
    *("_test*", "_xx*", "xx*", "_ctypes_test*", "_tkinter*", "_curses*", "_sqlite3*"),
    # These three would each bring a library, and Python works without them.
    *("readline*", "_uuid*", "_decimal*"),
)
# requests imports this, nodeprobe never calls it, and its compiled wheel takes 1.6 MiB more RSS.
PURE_WHEELS = ("charset-normalizer",)


def main(environment: Path, output: Path, licences: Path) -> None:
    python = (environment / "bin/python3").resolve()
    library = Path("lib", python.name)
    (output / "bin").mkdir(parents=True)
    shutil.copy(python, output / "bin/python3")
    shutil.copy(environment / "bin/zstd", output / "bin")  # `explain` runs it
    shutil.copytree(environment / library, output / library, ignore=UNUSED)
    add_shared_libraries(environment, output)
    copy_interpreter_licences(environment, output, licences)

    site = output / library / "site-packages"
    install_libraries(python, site)
    copy_library_licences(site, licences)
    for binary in binaries(output):
        subprocess.run(["strip", "--strip-unneeded", binary], check=True)
        check_needs_only_glibc(binary, output)

    # OpenSSL's default store. The rpm adds RHEL's, which has no hashed folder.
    (output / "ssl").mkdir()
    (output / "ssl/certs").symlink_to("../../../../etc/ssl/certs")  # from /usr/lib/nodeprobe/ssl


def binaries(folder: Path) -> list[Path]:
    return [*folder.glob("bin/*"), *folder.rglob("*.so"), *folder.glob("lib/*.so.*")]


def readelf(binary: Path, pattern: str) -> list[str]:
    command = ["readelf", "--wide", "--dynamic", "--version-info", str(binary)]
    return re.findall(pattern, subprocess.check_output(command, text=True))


def needed(binary: Path) -> list[str]:
    names = readelf(binary, r"\(NEEDED\).*\[(.+)\]")
    return [name for name in names if not GLIBC_LIBRARY.fullmatch(name)]


def add_shared_libraries(environment: Path, output: Path) -> None:
    pending = binaries(output)
    while pending:
        for name in needed(pending.pop()):
            if not (target := output / "lib" / name).exists():
                shutil.copy(environment / "lib" / name, target)
                pending.append(target)


def check_needs_only_glibc(binary: Path, output: Path) -> None:
    if foreign := [name for name in needed(binary) if not (output / "lib" / name).exists()]:
        sys.exit(f"{binary} needs {', '.join(foreign)}, which a target may not have")
    newest = max(map(int, readelf(binary, r"Name: GLIBC_2\.(\d+)")), default=0)
    if newest > GLIBC_MINOR:
        sys.exit(f"{binary} needs glibc 2.{newest}, but a target may have only 2.{GLIBC_MINOR}")


def install_libraries(python: Path, site: Path) -> None:
    # By default pip would take wheels made for this machine's newer glibc.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(GLIBC_MINOR, 16, -1))]
    native = [f"--platform={tag}_{platform.machine()}" for tag in tags]
    lines = (PACKAGING / "requirements.txt").read_text().splitlines()
    locked = [line for line in lines if line and not line.startswith("#")]
    pure = [line for line in locked if line.startswith(PURE_WHEELS)]
    install = [
        *(sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"),
        *("--no-deps", "--no-compile", "--only-binary=:all:", f"--target={site}", "--upgrade"),
        f"--python-version={python.name.removeprefix('python')}",
    ]
    subprocess.run([*install, *native, *(line for line in locked if line not in pure)], check=True)
    subprocess.run([*install, "--platform=any", *pure], check=True)
    for unused in ("bin", "psutil/tests", "websocket/tests"):
        shutil.rmtree(site / unused, ignore_errors=True)


def copy_interpreter_licences(environment: Path, output: Path, licences: Path) -> None:
    locked = (PACKAGING / "interpreter.txt").read_text().splitlines()
    for record in (environment / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if any((output / file).is_file() for file in package["files"]):
            name, version = package["name"], package["version"]
            if f"{name}={version}" not in locked:
                sys.exit(f"add {name}={version} to packaging/interpreter.txt: it is shipped")
            source = Path(package["extracted_package_dir"], "info/licenses")
            shutil.copytree(source, licences / f"{name}-{version}")


def copy_library_licences(site: Path, licences: Path) -> None:
    for library in distributions(path=[str(site)]):
        folder = licences / f"{library.name}-{library.version}"
        folder.mkdir(parents=True)
        for file in library.files or ():
            if file.name.startswith(("LICENSE", "COPYING", "NOTICE")):
                shutil.copy(file.locate(), folder)
        if not any(folder.iterdir()):
            sys.exit(f"{library.name} has no licence file to ship")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
