"""Neither event camera's library reports lost data, so it is read from the timestamps."""

import numpy as np

from evrig.instruments.interfaces import DeviceError
from evrig.recordings.data import Events

SHORTEST_GAP_US = 20_000
NEIGHBOURS = 100  # on either side of a silence, to tell the rate there
LEAST_MISSING = 500
WORST_STEP_BACK_US = 100_000


class GapWatch:
    """A gap is utter silence between two busy stretches. Light that changes lets the rate die away instead."""

    def __init__(self) -> None:
        self._tail_us = np.empty(0, np.int64)

    def count(self, events: Events) -> int:
        """A silence is judged once, when enough events have followed it."""
        t_us = np.concatenate([self._tail_us, events.t_us])
        steps_us = np.diff(t_us)
        if steps_us.min(initial=0) < -WORST_STEP_BACK_US:
            raise DeviceError("its clock jumped back; look at its sync cable and its power")
        self._tail_us = t_us[-2 * NEIGHBOURS - 1 :].copy()
        at = NEIGHBOURS + np.flatnonzero(steps_us[NEIGHBOURS:-NEIGHBOURS] >= SHORTEST_GAP_US)
        slower_us = np.maximum(t_us[at] - t_us[at - NEIGHBOURS], t_us[at + 1 + NEIGHBOURS] - t_us[at + 1])
        return int(np.count_nonzero(steps_us[at] * NEIGHBOURS >= LEAST_MISSING * slower_us))
