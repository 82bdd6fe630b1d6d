"""A camera's pictures as the bytes that the window draws. Nothing here imports Qt, so it runs off its thread."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.meters import sharpness

EVENT_LEVELS = 16
DIMMEST_COUNTS = 150  # a dark frame stays dark, and does not dazzle with its noise
SATURATED = 255
Levels = tuple[float, float]


def auto_levels(frame: NDArray[Any]) -> Levels:
    """Up to nearly the brightest, so that one small object in a dark field is not burnt out."""
    low, high = np.quantile(frame[::3, ::3], [0.01, 0.9998])
    return float(low), float(max(high, low + DIMMEST_COUNTS * (frame.dtype == np.uint16)))


def shades(
    frame: NDArray[Any], levels: Levels | None = None, full_scale: float = np.inf
) -> NDArray[np.uint8]:
    """Greys up to 254, and SATURATED."""
    low, high = levels or auto_levels(frame)
    grey = frame - np.float32(low)
    grey *= np.float32((SATURATED - 1) / max(high - low, 1e-9))
    shaded = np.clip(grey, 0, SATURATED - 1, out=grey).astype(np.uint8)
    shaded[frame >= full_scale] = SATURATED
    return shaded


def stretched(counts: NDArray[Any]) -> NDArray[np.uint8]:
    """Event counts of any bin width, with a tenth of the active pixels at the brightest of EVENT_LEVELS."""
    full = np.quantile(counts[counts > 0], 0.9) if counts.any() else 1
    return np.ceil(np.minimum(counts / full, 1) * (EVENT_LEVELS - 1)).astype(np.uint8)


@dataclass(frozen=True)
class FrameReading:
    shades: NDArray[np.uint8]
    levels: Levels
    histogram: tuple[NDArray[Any], NDArray[Any]]  # camera counts, and how many pixels have them
    focus: float
    is_saturated: bool


def read_frame(shared: NDArray[np.uint16], levels: Levels | None, full_scale: int) -> FrameReading:
    frame = shared.copy()  # the next one may arrive meanwhile
    levels, sample = levels or auto_levels(frame), frame[::3, ::3].ravel()
    shift = max(int(sample.max()).bit_length() - 7, 0)
    pixels = np.bincount(sample >> shift)
    return FrameReading(
        shades(frame, levels, full_scale),
        levels,
        (np.arange(len(pixels)) << shift, pixels),
        sharpness(frame),
        bool(np.count_nonzero(sample >= full_scale) > 2),
    )
