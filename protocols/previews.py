"""Live pictures cross to the window through shared memory. They may be dropped; recorded data may not."""

import ctypes
import time
from bisect import bisect_left
from multiprocessing.sharedctypes import RawArray
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.interfaces import Image
from evrig.instruments.rig_file import RigFile
from evrig.recordings.data import Events
from evrig.recordings.metadata import Region

INTERVAL_S = 0.018
RING_EVENTS = 2**21
EVENT_SERIAL, FRAME_SERIAL, EVENTS_PER_S, RING_WANTED, RING_BEGUN, RING_WRITTEN = range(6)


class Previews:
    """Made by the window's process and handed to the rig's. A serial number rises with each new picture."""

    def __init__(self, rig: RigFile) -> None:
        self.event_shape = (rig.event_camera.height, rig.event_camera.width) if rig.event_camera else (1, 1)
        self.frame_shape = (rig.frame_camera.height, rig.frame_camera.width) if rig.frame_camera else (1, 1)
        self._events: Any = RawArray(ctypes.c_uint8, 2 * self.event_shape[0] * self.event_shape[1])
        self._frame: Any = RawArray(ctypes.c_uint16, self.frame_shape[0] * self.frame_shape[1])
        self.numbers: Any = RawArray(ctypes.c_double, 6)
        self._ring: Any = [
            RawArray(ctypes.c_uint8, RING_EVENTS * np.dtype(kind).itemsize) for kind in Events.DTYPES.values()
        ]

    @property
    def ring(self) -> Events:
        """The latest events themselves, kept only while RING_WANTED is set."""
        return Events(*map(np.frombuffer, self._ring, Events.DTYPES.values()))

    def recent_events(self, since: int, span_us: int) -> Events:
        """A copy of the last `span_us`, of those that came after RING_WRITTEN was `since`."""
        stop = int(self.numbers[RING_WRITTEN])
        first, ring = max(since, stop - RING_EVENTS * 3 // 4), self.ring
        if first >= stop:
            return Events.empty()
        from_us = ring.t_us[(stop - 1) % RING_EVENTS] - span_us
        first += bisect_left(range(first, stop), from_us, key=lambda place: ring.t_us[place % RING_EVENTS])
        head = ring[first % RING_EVENTS :][: stop - first]
        events = Events.join([head, ring[: stop - first - len(head)]])
        events = events[
            max(int(self.numbers[RING_BEGUN]) - RING_EVENTS - first, 0) :
        ]  # overwritten meanwhile
        restarts = np.flatnonzero(np.diff(events.t_us) < -1000)  # of the camera's clock
        return events[restarts[-1] + 1 :] if len(restarts) else events

    @property
    def event_counts(self) -> NDArray[np.uint8]:
        """Indexed [polarity, y, x], OFF first."""
        return np.frombuffer(self._events, np.uint8).reshape(2, *self.event_shape)

    @property
    def frame(self) -> Image:
        return np.frombuffer(self._frame, np.uint16).reshape(self.frame_shape)


class PreviewWriter:
    def __init__(self, previews: Previews) -> None:
        from evrig.analysis.kernels.binning import add_counts

        self._add_counts = add_counts
        self._previews = previews
        self._counts = np.zeros((2, *previews.event_shape), np.int32)
        self._events, self._first_us, self._last_us = 0, 0, 0
        self._events_shown_at = self._frame_shown_at = 0.0
        self._region: Region | None = None
        add_counts(self._counts, Events.empty())  # compiles now, not while recording

    def show_events(self, events: Events) -> None:
        if self._previews.numbers[RING_WANTED]:
            self._keep(events[-RING_EVENTS:])
        if len(events):
            self._add_counts(self._counts, events)
            self._first_us = self._first_us if self._events else int(events.t_us[0])
            self._events, self._last_us = self._events + len(events), int(events.t_us[-1])
        if time.perf_counter() - self._events_shown_at >= INTERVAL_S:
            self._events_shown_at, numbers = time.perf_counter(), self._previews.numbers
            np.minimum(self._counts, 255, out=self._previews.event_counts, casting="unsafe")
            self._counts[:] = 0
            span_us = self._last_us - self._first_us
            numbers[EVENTS_PER_S] = (
                1e6 * self._events / span_us
                if self._events > 20 and span_us > 0
                else self._events / INTERVAL_S
            )
            numbers[EVENT_SERIAL] += 1
            self._events = 0

    def _keep(self, events: Events) -> None:
        numbers = self._previews.numbers
        place = int(numbers[RING_WRITTEN]) % RING_EVENTS
        fitting = min(len(events), RING_EVENTS - place)
        numbers[RING_BEGUN] = numbers[RING_WRITTEN] + len(events)
        for ring, column in zip(self._previews.ring.columns(), events.columns(), strict=True):
            ring[place : place + fitting], ring[: len(events) - fitting] = column[:fitting], column[fitting:]
        numbers[RING_WRITTEN] = numbers[RING_BEGUN]

    def show_frame(self, image: Image, region: Region) -> None:
        if time.perf_counter() - self._frame_shown_at >= INTERVAL_S:
            self._frame_shown_at = time.perf_counter()
            if region != self._region:
                self._previews.frame[:], self._region = image.min(), region
            self._previews.frame[region.slices] = image
            self._previews.numbers[FRAME_SERIAL] += 1
