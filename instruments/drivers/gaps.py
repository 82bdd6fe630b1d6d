"""Neither event camera's library tells Python of lost data, so it is read from the timestamps."""

from typing import Any

import numpy as np

from evrig.instruments.interfaces import DeviceError
from evrig.recordings.data import Events

SHORTEST_GAP_US = 1000
LEAST_PIXEL_US = 400e6  # pixels times silence: background of 0.05 Hz would have put 20 events in it
LEAST_TICKS = 5  # of the readout, in a gap
SURE_GAP_US = 20_000  # longer than any readout takes
SLOWEST_EVENTS_PER_US = 10  # a sensor that reads out whole frames stamps the next when it has sent the last
NEIGHBOURS = 100  # on either side of a silence, to tell the rate there
LEAST_MISSING = 500
WORST_STEP_BACK_US = 100_000


class GapWatch:
    """A gap is utter silence between two busy stretches. Light that changes lets the rate die away instead."""

    def __init__(self, pixels: int, tick_us: float = 1) -> None:
        self._shortest_us = min(
            max(SHORTEST_GAP_US, LEAST_PIXEL_US / pixels, LEAST_TICKS * tick_us), SURE_GAP_US
        )
        self._tail_us = np.empty(0, np.int64)
        self._alike = 0  # events before the tail that have the time of its first

    def count(self, events: Events) -> int:
        """A silence is judged once, when enough events have followed it."""
        t_us, alike = np.concatenate([self._tail_us, events.t_us]), self._alike
        steps_us = np.diff(t_us)
        if steps_us.min(initial=0) < -WORST_STEP_BACK_US:
            raise DeviceError("its clock jumped back; look at its sync cable and its power")

        def alike_before(places: Any) -> Any:
            firsts = np.searchsorted(t_us, t_us[places])
            return places - firsts + alike * (firsts == 0)

        if (kept := len(t_us) - 2 * NEIGHBOURS - 1) > 0:
            self._alike = int(alike_before(kept))
        self._tail_us = t_us[max(kept, 0) :].copy()
        at = NEIGHBOURS + np.flatnonzero(steps_us[NEIGHBOURS:-NEIGHBOURS] >= self._shortest_us)
        at = at[steps_us[at] >= np.minimum(alike_before(at) / SLOWEST_EVENTS_PER_US, SURE_GAP_US)]
        slower_us = np.maximum(t_us[at] - t_us[at - NEIGHBOURS], t_us[at + 1 + NEIGHBOURS] - t_us[at + 1])
        return int(np.count_nonzero(steps_us[at] * NEIGHBOURS >= LEAST_MISSING * slower_us))
