"""Quick readings from live pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sharpness(frame: NDArray[Any]) -> float:
    """Highest in focus: the share of the picture's variance that lies in steps of two pixels, in per cent."""
    rows = frame[::4, ::2].astype(np.float32)
    return float(50 * np.square(np.diff(rows)).mean() / max(rows.var(), 1e-9))


def region_means(image: NDArray[Any], regions: Sequence[NDArray[np.intp]]) -> NDArray[np.float64]:
    """Each region is a list of flat pixel indices."""
    return np.array([image.ravel()[pixels].sum() / max(len(pixels), 1) for pixels in regions])
