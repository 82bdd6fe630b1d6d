"""How a run is watched, paused and stopped from outside."""

from dataclasses import dataclass
from pathlib import Path
from threading import Event

from evrig.instruments.interfaces import Image
from evrig.instruments.settings import nobody
from evrig.recordings.data import Events
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import Region


class Aborted(BaseException):
    """Like Ctrl-C, it passes through a protocol's own `except Exception`."""


class RunAborted(EvrigError):
    """What the caller of an aborted run gets."""


@dataclass(frozen=True)
class Progress:
    run: Path
    step: str
    steps_done: int
    steps: int
    fraction: float
    left_s: float  # on the rig's clock
    dose_mj_mm2: float
    paused: bool = False
    sample_dose_mj_mm2: float = 0  # with all that the run's sample had before


class Control:
    """Any thread may set the flags. Override the methods to watch the run."""

    def __init__(self) -> None:
        self.abort = Event()
        self.pause = Event()  # takes hold between steps, or at a step's breaks, where the rig is dark
        self.marks: list[str] = []  # to be placed on the recording's clock

    def check(self) -> None:
        if self.abort.is_set():
            raise Aborted

    def ask(self, question: str) -> str:
        return nobody(question)

    def show_progress(self, progress: Progress) -> None: ...

    def show_problem(self, text: str) -> None: ...

    def show_events(self, events: Events) -> None: ...

    def show_frame(self, image: Image, region: Region) -> None: ...
