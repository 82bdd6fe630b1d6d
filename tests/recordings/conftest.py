from pathlib import Path

import numpy as np
import pytest

from evrig.recordings import Events, Recording, Triggers
from evrig.recordings.data import FrameTimes


@pytest.fixture(scope="session")
def make_events():
    def make(count=3000, seed=0, start_us=1000, longest_step_us=40, size=(64, 48)):
        rng = np.random.default_rng(seed)
        t_us = start_us + np.cumsum(rng.integers(0, longest_step_us, count))
        x, y = (rng.integers(0, side, count) for side in size)
        return Events(t_us, x, y, rng.random(count) < 0.5)

    return make


@pytest.fixture(scope="session")
def in_memory():
    class InMemory(Recording):
        def __init__(self, events, triggers=None, frames=(), metadata=None):
            super().__init__(Path(__file__), 64, 48, metadata)
            self._events, self._frames = events, frames
            self.triggers = triggers or Triggers.empty()
            self.frame_times = FrameTimes([f.t_us for f in frames], [f.exposure_us for f in frames])

        def _event_chunks(self, start_us, stop_us):
            return (self._events[at : at + 30_000] for at in range(0, len(self._events), 30_000))

        def _frame_images(self, first, stop):
            return (frame.image for frame in self._frames[first:stop])

    return InMemory
