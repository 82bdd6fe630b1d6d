"""Count the red cells that pass the middle of a line."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SITE_UM = 2.0
DRIFT_S = 0.3
HYSTERESIS = 0.8  # of the level's s.d.


def site_level(kymograph: NDArray[Any], um_per_px: float, of_events: bool) -> NDArray[np.float64]:
    """The brightness there, on any scale."""
    columns = min(max(round(SITE_UM / um_per_px), 1), kymograph.shape[1])
    values = kymograph[:, (kymograph.shape[1] - columns) // 2 :][:, :columns].sum(axis=1, dtype=float)
    return np.cumsum(values - values.mean()) if of_events else values


def cell_rows(level: NDArray[np.float64], row_s: float) -> NDArray[np.int64]:
    """The darkest row of each fall that a rise follows. In events, that is OFF and then ON."""
    level = level - ndimage.uniform_filter1d(level, max(round(DRIFT_S / row_s), 15))
    return _troughs(level, HYSTERESIS * level.std() + 1e-9)


@numba.njit(cache=True, nogil=True)
def _troughs(level: Any, swing: float) -> Any:
    troughs = np.empty(len(level) // 2 + 1, np.int64)
    count, extreme, falling = 0, 0, False
    for row in range(len(level)):
        beyond = level[extreme] - level[row] if falling else level[row] - level[extreme]
        if beyond > 0:
            extreme = row
        elif beyond < -swing:
            troughs[count] = extreme
            count += falling
            extreme, falling = row, not falling
    return troughs[:count]
