"""Recordings and runs: what they hold, and how to open them.

Each name loads its module on first use, so that importing `errors` or `parameters` loads neither NumPy nor HDF5.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evrig.recordings.errors import BadInput, EvrigError

if TYPE_CHECKING:
    from evrig.recordings.data import Events, Frame, Triggers
    from evrig.recordings.read_options import ReadOptions
    from evrig.recordings.readers import open_recording
    from evrig.recordings.recording import Recording
    from evrig.recordings.run import Run, open_source

__all__ = [
    "BadInput",
    "Events",
    "EvrigError",
    "Frame",
    "ReadOptions",
    "Recording",
    "Run",
    "Triggers",
    "open_recording",
    "open_source",
]


def __getattr__(name: str) -> Any:
    for module in ("data", "read_options", "readers", "run") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
