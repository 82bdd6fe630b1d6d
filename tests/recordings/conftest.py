import numpy as np
import pytest

from evrig.recordings import Events


@pytest.fixture(scope="session")
def make_events():
    def make(count=3000, seed=0, start_us=1000, longest_step_us=40, size=(64, 48)):
        rng = np.random.default_rng(seed)
        t_us = start_us + np.cumsum(rng.integers(0, longest_step_us, count))
        x, y = (rng.integers(0, side, count) for side in size)
        return Events(t_us, x, y, rng.random(count) < 0.5)

    return make
