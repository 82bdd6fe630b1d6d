"""Keep the computer up through a run."""

import importlib
import sys
from contextlib import AbstractContextManager
from typing import Any

from wakepy import keep

PENDING_RESTART = r"SOFTWARE\Microsoft\Windows\CurrentVersion\WindowsUpdate\Auto Update\RebootRequired"


def awake() -> AbstractContextManager[Any]:
    """The screen may still lock. Where sleep cannot be held off, `.active` is false."""
    return keep.running(on_fail="pass")


def restart_is_pending(platform: str = sys.platform) -> bool:
    if platform != "win32":
        return False
    registry = importlib.import_module("winreg")
    try:
        registry.OpenKey(registry.HKEY_LOCAL_MACHINE, PENDING_RESTART).Close()
    except OSError:
        return False
    return True
