"""Open the window. Qt is imported only once it is sure to have a display."""

import gc
import os
import sys
from pathlib import Path


def has_display() -> bool:
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return False
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def open_window(source: Path | None) -> None:
    from evrig.recordings.errors import BadInput, EvrigError

    if source and not source.exists():
        raise BadInput(f"{source} does not exist")
    if not has_display() and not os.environ.get("QT_QPA_PLATFORM"):
        raise EvrigError("there is no display for the window; `evrig --help` lists the commands")
    gc.disable()  # loading makes no garbage, and looking for some takes a tenth of the start
    try:
        from evrig.app.window.application import show
    except ImportError as error:
        raise EvrigError(
            f"Qt cannot start ({error}); `python start.py setup` installs its system libraries"
        ) from None
    show(source)
