"""Set evrig up in .venv, with nothing but Python 3.11 or later, and use it.

python start.py demo      a simulated sweep and its report
python start.py test      the tests
python start.py setup     only the set-up; add extras by name, as in: setup hardware
python start.py ...       any other evrig command; with none, the window
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LONGEST_WINDOWS_ROOT = 259 - len("/.venv/Lib/site-packages/") - 167  # the last is torch's longest file name
# What Qt loads on Linux, and the Debian or Ubuntu package that has it.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
}


def check_extras(extras: set[str]) -> None:
    """pip would only warn, and the set-up would seem to have worked."""
    import tomllib  # here, so that an older Python gets as far as being told its version

    known = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    if unknown := extras - set(known):
        sys.exit(f"There is no extra named {', '.join(sorted(unknown))}; choose from: {', '.join(known)}")


def has_long_paths() -> bool:
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    except OSError:
        return False


def check_path_length() -> None:
    """pip would fail only at the end of its downloads, and leave torch half installed."""
    if len(str(ROOT)) > LONGEST_WINDOWS_ROOT and not has_long_paths():
        sys.exit(
            f"The path {ROOT} is too long for Windows to install into. Move the folder to one of at most "
            f"{LONGEST_WINDOWS_ROOT} characters, such as C:\\evrig, or enable long paths in Windows."
        )


def install_packages(extras: set[str]) -> None:
    """Again only when the requirements have changed, an extra is missing, or the folder was moved or copied."""
    stamp = ENVIRONMENT / "installed.txt"
    requirements = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    digest = hashlib.sha256(b"".join([os.fsencode(ROOT), *requirements]))
    was, *had = stamp.read_text(encoding="utf-8").split() if stamp.exists() else [""]
    if was == digest.hexdigest() and extras <= set(had):
        return
    check_extras(extras)
    if os.name == "nt":
        check_path_length()
    print(f"Installing evrig in {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr, flush=True)
    if not stamp.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    wanted = sorted({*extras, *had})
    project = f".[{','.join(wanted)}]" if wanted else "."
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    if subprocess.run([*pip, "--constraint", "constraints.txt", "--editable", project], cwd=ROOT).returncode:
        sys.exit("The install failed; pip's message is above.")
    # On every core, where pip would use one. Some packages ship files that are not meant to compile.
    subprocess.run([PYTHON, "-m", "compileall", "-qq", "-j", "0", ROOT], stderr=subprocess.DEVNULL)
    stamp.write_text(" ".join([digest.hexdigest(), *wanted]), encoding="utf-8")


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_qt_libraries() -> None:
    missing = [package for library, package in QT_LIBRARIES.items() if not loads(library)]
    if not missing:
        return
    apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "--non-interactive", "apt-get"]
    if shutil.which("apt-get") and shutil.which(apt[0]):
        print(f"Asking apt-get for the window's libraries: {' '.join(missing)}", file=sys.stderr, flush=True)
        quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}}
        subprocess.run([*apt, "update", "-qq"], **quiet)
        install = [*apt, "install", "-qq", "--no-install-recommends", "fonts-dejavu-core", *missing]
        if not subprocess.run(install, **quiet).returncode:
            return
    print(
        f"The window needs system libraries. Run:\n  sudo apt-get install {' '.join(missing)}",
        file=sys.stderr,
    )


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("evrig needs Python 3.11 or later.")
    command, rest = arguments[:1], arguments[1:]
    install_packages({"dev"} if command == ["test"] else set(rest) if command == ["setup"] else set())
    if sys.platform == "linux":
        install_qt_libraries()
    if command == ["setup"]:
        return 0
    if command == ["test"]:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test processes already fill the cores
        child = subprocess.Popen(
            [PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *rest], cwd=ROOT
        )
    else:
        child = subprocess.Popen([PYTHON, "-m", "evrig.app", *arguments])
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:  # the child has it too, and must be left to darken the rig
            pass


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
