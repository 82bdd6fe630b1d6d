"""The icon, and a launcher on the desktop."""

import sys
import sysconfig
from importlib.resources import files
from pathlib import Path

from PySide6.QtCore import QFile, QStandardPaths

from evrig.recordings.errors import EvrigError

ICON = Path(str(files("evrig.resources") / "icons" / "evrig.svg"))


def add_launcher() -> Path:
    program = Path(sysconfig.get_path("scripts")) / (
        "evrig-window.exe" if sys.platform == "win32" else "evrig-window"
    )
    places = QStandardPaths.StandardLocation
    folder = Path(
        QStandardPaths.writableLocation(
            places.ApplicationsLocation if sys.platform == "linux" else places.DesktopLocation
        )
    )
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "linux":
        path = folder / "evrig.desktop"
        entry = f'[Desktop Entry]\nType=Application\nName=evrig\nExec="{program}" %f\nIcon={ICON}\n'
        path.write_text(entry, encoding="utf-8")
        return path
    path = folder / ("evrig.lnk" if sys.platform == "win32" else "evrig")
    if not path.exists() and not QFile.link(str(program), str(path)):
        raise EvrigError(f"cannot make {path}")
    return path
