"""Pixels that fire far more than their neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.rois import Mask

MIN_RATE_HZ = 5.0
MIN_EVENTS = 8
TIMES_NEIGHBOURS = 5.0


def hot_pixels(counts: NDArray[Any], duration_s: float) -> Mask:
    """From events of both polarities for each pixel.

    A pixel is set against its second busiest neighbour within 5 x 5. Against the median, a thin dendrite or vessel
    would count as hot; against the busiest, two hot pixels would hide each other.
    """
    y, x = np.nonzero(counts >= max(MIN_EVENTS, MIN_RATE_HZ * duration_s))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 2), (5, 5))[y, x].reshape(-1, 25)
    second = np.partition(np.delete(windows, 12, axis=1), -2, axis=1)[:, -2]
    hot = np.zeros(counts.shape, bool)
    hot[y, x] = counts[y, x] > TIMES_NEIGHBOURS * np.maximum(second, 1)
    return hot
