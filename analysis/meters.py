"""Quick readings from live pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sharpness(frame: NDArray[Any]) -> float:
    """Highest in focus. Noise adds alike to steps of one and of three pixels, so their difference is free of it."""
    rows = frame[::6].astype(np.float32)
    near, far = (np.square(rows[:, step:] - rows[:, :-step]).mean() for step in (1, 3))
    return max(float(50 * (far - near) / max(rows.var(), 1e-9)), 0)


def region_means(image: NDArray[Any], regions: Sequence[NDArray[np.intp]]) -> NDArray[np.float64]:
    """Each region is a list of flat pixel indices."""
    return np.array([image.ravel()[pixels].sum() / max(len(pixels), 1) for pixels in regions])
