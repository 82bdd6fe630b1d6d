"""A part of a recording, which is a recording too."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import ClockFit, Metadata, Region
from evrig.recordings.recording import EARLIEST_US, LATEST_US, Recording


class Cut(Recording):
    """Times stay on the camera's clock, and positions count from the region's corner.

    The Timeline describes the whole, so it moves into the tag `cut_from`, where no analysis mistakes it.
    """

    def __init__(self, whole: Recording, start_s: float, stop_s: float | None, region: Region | None) -> None:
        whole_start_us, whole_stop_us = whole.span_us
        until_s = whole.duration_s if stop_s is None else min(stop_s, whole.duration_s)
        if not 0 <= start_s <= until_s - 1e-6 or math.isnan(until_s):
            raise BadInput(
                f"{whole.path} lasts {whole.duration_s:g} s; nothing lies from {start_s:g} to {until_s:g} s"
            )
        box = region or Region(0, 0, whole.width, whole.height)
        if not (
            0 <= box.x < box.x + box.width <= whole.width and 0 <= box.y < box.y + box.height <= whole.height
        ):
            raise BadInput(f"the region {tuple(box)} is not inside the {whole.width} x {whole.height} pixels")
        start_us, stop_us = (whole_start_us + round(time_s * 1e6) for time_s in (start_s, until_s))
        self._whole, self._region = whole, region
        # An end that is not cut keeps what lies beyond it, such as a trigger before the first event.
        self._start_us = start_us if start_s else EARLIEST_US
        self._stop_us = stop_us if stop_us < whole_stop_us else LATEST_US
        was = whole.metadata
        # Another camera's frames have their own pixels, and stay whole.
        self._frame_region = None if was.frames and was.events else region
        origin = {"file": whole.path.name, "start_s": start_s, "region": box, **was.model_dump(mode="json")}
        metadata = Metadata(
            **was.model_dump(include={"step", "simulated", "frames", "read_backs", "problems"}),
            events=was.events and was.events.model_copy(update={"width": box.width, "height": box.height}),
            clock=ClockFit(start_us=start_us),
            duration_s=(stop_us - start_us) / 1e6,
            tags={"cut_from": origin},
        )
        self.MAX_SIDE = whole.MAX_SIDE
        super().__init__(whole.path, box.width, box.height, metadata)
        self.options = whole.options

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        for events in self._whole.events(max(start_us, self._start_us), min(stop_us, self._stop_us)):
            if self._region:
                x, y = events.x - self._region.x, events.y - self._region.y  # left of it wraps to far right
                events = Events(events.t_us, x, y, events.on)[(x < self.width) & (y < self.height)]
            yield events

    @cached_property
    def triggers(self) -> Triggers:
        return self._whole.triggers.between(self._start_us, self._stop_us)

    @cached_property
    def frame_times(self) -> FrameTimes:
        return self._whole.frame_times.between(self._start_us, self._stop_us)

    @cached_property
    def frame_numbers(self) -> NDArray[np.int64]:
        return self._whole.frame_numbers[self._frames_before :][: self.frame_count]

    @property
    def _frames_before(self) -> int:
        return int(np.searchsorted(self._whole.frame_times.t_us, self._start_us))

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        for image in self._whole._frame_images(self._frames_before + first, self._frames_before + stop):
            region = self._frame_region
            yield image[region.slices] if region and image.shape == self._whole.shape else image
