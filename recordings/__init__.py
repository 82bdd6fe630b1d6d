"""Recordings and runs: what they hold, and how to open them."""

from evrig.recordings.data import Events, Frame, Triggers
from evrig.recordings.errors import BadInput, EvrigError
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
