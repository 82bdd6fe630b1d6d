"""Cluster one window's events of one polarity. A moving bead makes two such fronts, ON and OFF."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events

LEAST_EVENTS = 4  # around a cell that belongs to a cluster
NOISE_SIGMAS = 5
WIDEST = 1.2  # a cluster's spread about its moving centre, in diameters
TIME, X, Y, VX, VY, EVENTS = range(6)
Fronts = NDArray[np.float64]  # rows of those; milliseconds and pixels


class Clusterer:
    """Density clustering as in DBSCAN, on cells of a quarter bead, so that the cost follows the events."""

    def __init__(self, shape: tuple[int, int], diameter_px: float) -> None:
        self._shape, self._diameter_px = shape, diameter_px
        self._cell_px = max(round(diameter_px / 4), 1)
        cells = [side // self._cell_px + 5 for side in shape]
        self._counts, self._labels = np.zeros((2, *cells), np.int32)

    def labels(self, events: Events) -> NDArray[np.int32]:
        """Of each event, from 1. Noise has 0."""
        chance = 9 * len(events) / self._counts.size
        least = max(LEAST_EVENTS, chance + NOISE_SIGMAS * np.sqrt(chance) + 1)
        return _label(events.x, events.y, self._cell_px, float(least), self._counts, self._labels)

    def fronts(self, events: Events, start_us: int) -> Fronts:
        """Those that have a bead's size and lie wholly on the sensor."""
        time_ms = (events.t_us - start_us) / 1000
        return _fronts(self.labels(events), time_ms, events.x, events.y, *self._shape, self._diameter_px)


@numba.njit(cache=True, nogil=True)
def _label(x: Any, y: Any, cell_px: int, least: float, counts: Any, labels: Any) -> Any:
    """`counts` and `labels` come zero and are left so."""
    width = counts.shape[1]
    counts, labels = counts.reshape(-1), labels.reshape(-1)
    cells = np.empty(len(x), np.int64)
    for i in range(len(x)):
        cells[i] = (y[i] // cell_px + 2) * width + x[i] // cell_px + 2
        counts[cells[i]] += 1
    around = np.array([down * width + right for down in (-1, 0, 1) for right in (-1, 0, 1)])
    for cell in cells:
        if not labels[cell]:
            total = 0
            for step in around:
                total += counts[cell + step]
            labels[cell] = -1 if total >= least else -2  # dense or sparse
    near = np.array(
        [down * width + right for down in range(-2, 3) for right in range(-2, 3) if abs(down * right) < 2]
    )
    waiting, count = np.empty(len(x), np.int64), 0
    for seed in cells:
        if labels[seed] == -1:
            count += 1
            labels[seed], waiting[0], left = count, seed, 1
            while left:
                left -= 1
                cell = waiting[left]
                for step in near:
                    if labels[cell + step] == -1:
                        labels[cell + step], waiting[left] = count, cell + step
                        left += 1
    found = np.empty(len(x), np.int32)
    for i, cell in enumerate(cells):
        found[i] = max(labels[cell], 0)
    for cell in cells:
        counts[cell] = labels[cell] = 0
    return found


@numba.njit(cache=True, nogil=True)
def _fronts(labels: Any, time_ms: Any, x: Any, y: Any, height: int, width: int, diameter_px: float) -> Any:
    sums = np.zeros((labels.max() + 1 if len(labels) else 1, 9))
    for i, label in enumerate(labels):
        t, u, v = time_ms[i], np.float64(x[i]), np.float64(y[i])
        cut = not (0 < u < width - 1 and 0 < v < height - 1)
        for place, value in enumerate((1.0, t, u, v, t * t, t * u, t * v, u * u + v * v, 1.0 * cut)):
            sums[label, place] += value
    fronts, count = np.empty((len(sums), 6)), 0
    for label in range(1, len(sums)):
        events = sums[label, 0]
        _, t, u, v, tt, tu, tv, squares, cut = sums[label] / events
        time_spread, spread = tt - t * t + 1e-3, squares - u * u - v * v
        vx, vy = (tu - t * u) / time_spread, (tv - t * v) / time_spread
        compact = spread - (vx * vx + vy * vy) * time_spread < (WIDEST * diameter_px) ** 2
        if events >= LEAST_EVENTS and not cut and spread > 0.3 and compact:  # one pixel alone is a hot one
            for place, value in enumerate((t, u, v, vx, vy, events)):
                fronts[count, place] = value
            count += 1
    return fronts[:count]
