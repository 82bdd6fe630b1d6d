"""iniVation's AEDAT4, through dv-processing."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import dv_processing as dv
import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording

SIGNATURE = b"#!AER-DAT4"
# By dv.TriggerType's number: our channel, and whether the edge rises. Channel 0 is the trigger input.
EDGES = {
    0: (4, True),  # timestamp reset
    1: (0, True),
    2: (0, False),
    3: (0, True),
    4: (1, True),  # the camera's own generator
    5: (1, False),
    6: (2, True),  # frame readout
    7: (2, False),
    8: (3, True),  # exposure
    9: (3, False),
}


def to_events(batch: Any) -> Events:
    table = batch.numpy()
    return Events(table["timestamp"], table["x"], table["y"], table["polarity"])


def to_triggers(batch: list[Any]) -> Triggers:
    rows = np.array([(trigger.timestamp, *EDGES[int(trigger.type)]) for trigger in batch], np.int64)
    return Triggers(*rows.reshape(-1, 3).T)


class Aedat4Recording(Recording):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                raise BadInput(f"{path} is not an AEDAT4 file")
        self.path = path
        reader = self._open()
        if not reader.isEventStreamAvailable():
            raise BadInput(f"{path} holds no event stream")
        super().__init__(path, *reader.getEventResolution())

    def _open(self) -> Any:
        return self._call(lambda: dv.io.MonoCameraRecording(str(self.path)))

    def _call(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            cause = str(error).strip().splitlines()[0]
            raise BadInput(f"{self.path} is damaged or cut short: {cause}") from None

    def _stream(self, read: Callable[[], Any]) -> Iterator[Any]:
        while (item := self._call(read)) is not None:
            yield item

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        for batch in self._stream(self._open().getNextEventBatch):
            if batch.isEmpty() or batch.getHighestTime() < start_us:
                continue
            if batch.getLowestTime() >= stop_us:
                return
            yield to_events(batch)

    @cached_property
    def triggers(self) -> Triggers:
        reader = self._open()
        if not reader.isTriggerStreamAvailable():
            return Triggers.empty()
        return Triggers.join([to_triggers(batch) for batch in self._stream(reader.getNextTriggerBatch)])

    def _frames(self) -> Iterator[Any]:
        reader = self._open()
        return self._stream(reader.getNextFrame) if reader.isFrameStreamAvailable() else iter(())

    @cached_property
    def frame_times(self) -> FrameTimes:
        rows = [(frame.timestamp, frame.exposure // timedelta(microseconds=1)) for frame in self._frames()]
        return FrameTimes(*np.array(rows, np.int64).reshape(-1, 2).T)

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        """A colour frame becomes the mean of its colours."""
        for frame in islice(self._frames(), first, stop):
            image = np.array(frame.image)
            yield image if image.ndim == 2 else np.rint(image[..., :3].mean(axis=2)).astype(image.dtype)
