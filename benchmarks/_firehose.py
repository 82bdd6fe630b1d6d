"""An event camera that delivers a set rate by the wall clock, however busy the computer is."""

import time

import numpy as np

from evrig.instruments.interfaces import EventCamera, Readout
from evrig.instruments.virtual.event_camera import DvxplorerSettings
from evrig.recordings import Events, Triggers

POOL = 8_000_000


class Firehose(DvxplorerSettings):
    events_per_s: float = 20e6

    def open(self, site):
        return _Camera(self)


class _Camera(EventCamera):
    def __init__(self, settings):
        random = np.random.default_rng()
        self._rate = settings.events_per_s
        x, y = (random.integers(side, size=POOL) for side in (settings.width, settings.height))
        self._pool = Events(np.arange(POOL) * 1e6 / self._rate, x, y, random.random(POOL) < 0.5)

    def set_threshold(self, threshold): ...

    def start(self):
        self._began_s, self._sent = time.monotonic(), 0

    def read(self):
        due = int((time.monotonic() - self._began_s) * self._rate) - self._sent
        events, first_us = self._pool[: min(due, POOL)], round(self._sent * 1e6 / self._rate)
        self._sent += due
        return Readout(
            Events(events.t_us + first_us, events.x, events.y, events.on), Triggers.empty(), int(due > POOL)
        )

    def stop(self): ...

    def describe(self):
        return {"model": "firehose"}
