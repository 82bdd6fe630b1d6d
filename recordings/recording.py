"""What every recording offers, whoever wrote it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events, Frame, FrameTimes, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata, Region
from evrig.recordings.read_options import MAX_SENSOR_SIDE, ReadOptions

if TYPE_CHECKING:
    import pandas as pd

MAX_FRAME_SIDE = 2**24  # a line scan is one very tall image
EARLIEST_US, LATEST_US = -(2**62), 2**62


@dataclass(frozen=True)
class EventCounts:
    events: int = 0
    on_events: int = 0
    first_us: int | None = None
    last_us: int | None = None

    def plus(self, events: Events) -> "EventCounts":
        if not len(events):
            return self
        first_us, last_us = int(events.t_us.min()), int(events.t_us.max())
        return EventCounts(
            self.events + len(events),
            self.on_events + int(np.count_nonzero(events.on)),
            first_us if self.first_us is None else min(first_us, self.first_us),
            last_us if self.last_us is None else max(last_us, self.last_us),
        )


class Recording(ABC):
    """Events, triggers and frames on one clock. Reading streams, and no file stays open between reads."""

    MAX_SIDE = MAX_SENSOR_SIDE

    def __init__(self, path: Path, width: int, height: int, metadata: Metadata | None = None) -> None:
        if not (0 < width <= self.MAX_SIDE and 0 < height <= self.MAX_SIDE):
            raise BadInput(f"{path} declares {width} x {height} pixels; 1 to {self.MAX_SIDE} a side are read")
        self.path = path
        self.width = width
        self.height = height
        self.metadata = metadata or Metadata()
        self.options: ReadOptions | None = None  # with which its file was opened

    @abstractmethod
    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        """Chunks in time order that cover the range; they may reach beyond it."""

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        return iter(())

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers.empty()

    @cached_property
    def frame_times(self) -> FrameTimes:
        return FrameTimes.empty()

    @cached_property
    def counts(self) -> EventCounts:
        counts = EventCounts()
        for chunk in self.events():
            counts = counts.plus(chunk)
        return counts

    def events(self, start_us: int = EARLIEST_US, stop_us: int = LATEST_US) -> Iterator[Events]:
        """Chunks of the events from `start_us` up to, but not at, `stop_us`. None is empty."""
        for chunk in self._event_chunks(start_us, stop_us):
            if (start_us, stop_us) != (EARLIEST_US, LATEST_US):
                chunk = chunk.between(start_us, stop_us)
            if not len(chunk):
                continue
            if chunk.x.max() >= self.width or chunk.y.max() >= self.height:
                raise BadInput(f"{self.path} has events outside its {self.width} x {self.height} pixels")
            yield chunk

    def frames(self, start_us: int = EARLIEST_US, stop_us: int = LATEST_US) -> Iterator[Frame]:
        """The frames whose exposure starts in the range."""
        times = self.frame_times
        first, stop = (int(index) for index in np.searchsorted(times.t_us, [start_us, stop_us]))
        for index, image in enumerate(self._frame_images(first, stop), first):
            yield Frame(int(times.t_us[index]), int(times.exposure_us[index]), image)

    @property
    def frame_count(self) -> int:
        return len(self.frame_times)

    @cached_property
    def frame_numbers(self) -> NDArray[np.int64]:
        """Each frame's trigger, from 0, so that a gap shows a dropped frame."""
        return np.arange(self.frame_count, dtype=np.int64)

    def images(self) -> Iterator[NDArray[Any]]:
        """Every frame's image, also where the file does not say when it was taken."""
        return self._frame_images(0, self.frame_count)

    def cut(
        self, start_s: float = 0, stop_s: float | None = None, region: tuple[int, int, int, int] | None = None
    ) -> "Recording":
        """A view of some seconds, counted from the start, and of a rectangle (x, y, width, height)."""
        from evrig.recordings.cut import Cut

        if not start_s and stop_s is None and region is None:
            return self
        return Cut(self, start_s, stop_s, Region(*region) if region else None)

    def read_events(self) -> Events:
        """All events in memory, 13 bytes each. Cut a long recording first."""
        return Events.join(list(self.events()))

    def read_frames(self) -> NDArray[Any]:
        """All frames in memory, as [frame, y, x]."""
        return np.array(list(self.images())) if self.frame_count else np.empty((0, *self.shape), np.uint16)

    def table(self, what: Literal["events", "triggers", "frames"] = "events") -> "pd.DataFrame":
        """A row for each, with `time_s` from the start beside the camera's `t_us`."""
        import pandas as pd

        if what not in ("events", "triggers", "frames"):
            raise BadInput(f"a recording has tables of events, triggers and frames, not of {what!r}")
        rows = (
            self.read_events()
            if what == "events"
            else self.frame_times
            if what == "frames"
            else self.triggers
        )
        columns = dict(zip(rows.DTYPES, rows.columns(), strict=True))
        return pd.DataFrame({"time_s": (rows.t_us - self.span_us[0]) / 1e6, **columns}, copy=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def simulated(self) -> bool:
        return self.metadata.simulated

    @cached_property
    def span_us(self) -> tuple[int, int]:
        """Start and stop: those of the Timeline, or of the data in somebody else's file."""
        clock, duration_s = self.metadata.clock, self.metadata.duration_s
        if clock and duration_s and self.metadata.complete:
            return clock.start_us, int(clock.to_us(duration_s))
        first_us, last_us = self.counts.first_us, self.counts.last_us
        if first_us is None or last_us is None:
            frames = self.frame_times
            first_us = int(frames.t_us[0]) if len(frames) else 0
            last_us = int(frames.t_us[-1] + frames.exposure_us[-1]) if len(frames) else 0
        start_us = clock.start_us if clock else first_us
        return start_us, max(last_us, start_us) + 1

    @property
    def duration_s(self) -> float:
        return (self.span_us[1] - self.span_us[0]) / 1e6

    def info(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "height": self.height,
            **asdict(self.counts),
            "triggers": len(self.triggers),
            "frames": self.frame_count,
            "duration_s": self.duration_s,
            "simulated": self.simulated,
            "problems": list(self.metadata.problems),
        }
