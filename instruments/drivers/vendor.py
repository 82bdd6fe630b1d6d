"""What all drivers share: loading a vendor's library, and comparing what was set with what is read back."""

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evrig.instruments.interfaces import DeviceError


def library(module: str, remedy: str = "") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = remedy or 'run `pip install ".[hardware]"` in evrig\'s folder'
        raise DeviceError(f"cannot import {module} ({error}); {remedy}") from None


@contextmanager
def advice(remedy: str) -> Iterator[None]:
    """A vendor's error, followed by what to do about it."""
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".:") or type(error).__name__
        raise DeviceError(f"{remedy} ({cause})") from error


def confirm(setting: str, asked: Any, found: Any, tolerance: float = 0) -> None:
    same = math.isclose(asked, found, abs_tol=tolerance) if tolerance else asked == found
    if not same:
        raise DeviceError(f"{setting} was set to {asked}, and reads back as {found}")


def confirm_size(settings: Any, width: int, height: int) -> None:
    if (width, height) != (settings.width, settings.height):
        raise DeviceError(
            f"it has {width} x {height} pixels, and the rig file says {settings.width} x {settings.height}; "
            "correct `width` and `height`"
        )


def the_one(model: str, serials: list[str], wanted: str, remedy: str) -> int:
    """Which of the connected units is meant. Among several, the rig file must say."""
    if not serials:
        raise DeviceError(f"no {model} is connected; {remedy}")
    if wanted in serials:
        return serials.index(wanted)
    if wanted or len(serials) > 1:
        raise DeviceError(f"set `serial` to that of a {model} that is connected: {', '.join(serials)}")
    return 0
