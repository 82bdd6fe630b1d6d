"""Each pixel's ON and OFF threshold, from slow ramps of known light."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.binning import add_counts
from evrig.recordings.data import Events
from evrig.recordings.errors import EvrigError
from evrig.recordings.rois import Mask
from evrig.recordings.sensor_maps import SensorMaps

LEAST_STEPS = 3  # between events, for each polarity
NEIGHBOURHOOD_PX = 7
DIM_SHARE = 0.75  # where a neighbourhood makes fewer events than this share of the usual, it is not well lit
UNFOLLOWED = "no pixel followed the ramps; look at the slide and the light path, or widen ramp_uw_mm2"
Level = Callable[[NDArray[np.int64]], NDArray[np.float64]]  # ln(light) as a pixel sees it, at camera times


def ramp_equation(chunks: Iterable[Events], level: Level, shape: tuple[int, int]) -> NDArray[np.float64]:
    """OFF steps, ON steps, the change of level and the seconds from each pixel's first event to its last.

    At an event a pixel's reference is its level, so the change is ON steps x ON threshold less OFF steps x OFF
    threshold, whatever lay between the reference and the level when the ramp began.
    """
    counts = np.zeros((2, *shape), np.int32)
    first_us, last_us = np.zeros((2, *shape), np.int64)
    first_on, seen = np.zeros((2, *shape), bool)
    for events in chunks:
        events = events.in_time_order()
        add_counts(counts, events)
        last_us[events.y, events.x] = events.t_us  # of repeated places, the last is assigned
        new = events[np.flatnonzero(~seen[events.y, events.x])[::-1]]
        first_us[new.y, new.x], first_on[new.y, new.x], seen[new.y, new.x] = new.t_us, new.on, True
    change = np.where(seen, level(last_us) - level(first_us), 0)
    return np.stack(
        [counts[0] - (seen & ~first_on), counts[1] - first_on, change, (last_us - first_us) / 1e6]
    )


def lit_pixels(rising: NDArray[Any], falling: NDArray[Any], active: Mask) -> Mask:
    """Those that are read, and whose neighbourhood followed the ramps about as well as the best do."""
    steps = rising[1] - rising[0] + falling[0] - falling[1]
    around = ndimage.median_filter(steps, NEIGHBOURHOOD_PX // 2)
    around = ndimage.uniform_filter(around, NEIGHBOURHOOD_PX)
    lit = around > max(DIM_SHARE * np.quantile(around[active], 0.9), LEAST_STEPS)
    lit = ndimage.binary_erosion(lit, iterations=NEIGHBOURHOOD_PX // 2, border_value=1)
    if not lit.any():
        raise EvrigError(UNFOLLOWED)
    return lit


def solve_maps(
    rising: NDArray[Any], falling: NDArray[Any], leak_per_s: float, lit: Mask, hot: Mask
) -> SensorMaps:
    """From the summed equations of the rising and of the falling ramps.

    Leak would make ON look low and OFF high, so it enters the level.
    """
    (off_up, on_up, rise, up_s), (off_down, on_down, fall, down_s) = rising, falling
    rise, fall = rise + leak_per_s * up_s, fall + leak_per_s * down_s
    with np.errstate(divide="ignore", invalid="ignore"):
        determinant = on_up * off_down - on_down * off_up
        on = (rise * off_down - fall * off_up) / determinant
        off = (rise * on_down - fall * on_up) / determinant
    answered = np.minimum(on_up - off_up, off_down - on_down) >= LEAST_STEPS
    measured = lit & answered & ~hot & (on > 0) & (off > 0)
    if not measured.any():
        raise EvrigError(UNFOLLOWED)
    on, off = (
        np.where(measured, plane, np.median(plane[measured])).astype(np.float32) for plane in (on, off)
    )
    silent = rising[:2].sum(axis=0) + falling[:2].sum(axis=0) == 0
    return SensorMaps(on, off, hot, lit & silent & ~hot, measured)
