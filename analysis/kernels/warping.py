"""Move events along a path, draw them between pixels, and measure how sharp the drawing is.

Drawing and reading use the cubic B-spline. Bilinear weights would make events that sit on pixel centres look
sharpest, which is a false optimum at zero motion.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from evrig.recordings.data import Events

Floats = NDArray[np.float32]
MARGIN = 2  # cells that the spline reaches; a point nearer to the border is left out
BLOCK = 256  # points whose weights are worked out together, in a loop that vectorizes


@dataclass(frozen=True)
class Trajectory:
    """How far the whole picture has moved, linear between knots and still outside them."""

    t_us: NDArray[Any]
    xy_px: NDArray[Any]  # a row for each knot

    def at(self, t_us: ArrayLike) -> NDArray[np.float64]:
        return np.stack([np.interp(np.asarray(t_us), self.t_us, axis) for axis in self.xy_px.T], axis=-1)

    def zero_at(self, t_us: float) -> "Trajectory":
        return Trajectory(self.t_us, self.xy_px - self.at(t_us))

    @property
    def length_px(self) -> float:
        return float(np.hypot(*np.diff(self.xy_px, axis=0).T).sum())


def warp(events: Events, path: Trajectory) -> tuple[Floats, Floats]:
    """x and y of what caused each event, at the moment when the path is zero."""
    moved_px = path.at(events.t_us).astype(np.float32)
    return events.x - moved_px[:, 0], events.y - moved_px[:, 1]


def warped_image(
    events: Events, path: Trajectory, shape: tuple[int, int], scale: int = 1, signed: bool = False
) -> Floats:
    """The image of warped events, in events per sensor pixel, on a grid `scale` times finer than `shape`."""
    x, y = (scale * axis + (scale - 1) / 2 + 2 * MARGIN for axis in warp(events, path))
    weights = np.where(events.on | (not signed), scale**2, -(scale**2))
    image = splat(weights, x, y, (scale * shape[0] + 4 * MARGIN, scale * shape[1] + 4 * MARGIN))
    return image[2 * MARGIN : -2 * MARGIN, 2 * MARGIN : -2 * MARGIN]


def contrast(
    weights: ArrayLike, x: Floats, y: Floats, cell_px: float = 1
) -> tuple[float, NDArray[Any], NDArray[Any]]:
    """The sum of squares of the points' image, and its slopes in each x and y. No point leaves the canvas."""
    u, v = ((axis - cell_px * np.floor(axis.min() / cell_px)) / cell_px + MARGIN for axis in (x, y))
    image = splat(weights, u, v, (int(v.max()) + 2 * MARGIN, int(u.max()) + 2 * MARGIN))
    _, along_x, along_y = sample_with_slopes(image, u, v)
    gain = np.asarray(weights, np.float32) * np.float32(2 / cell_px)
    return float(np.square(image).sum(dtype=float)), gain * along_x, gain * along_y


def splat(weights: ArrayLike, x: ArrayLike, y: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Spread each weight around its point. It is the adjoint of `sample`."""
    image = np.zeros(shape, np.float32)
    _splat(image, *_floats(weights, x, y))
    return image


def sample(coefficients: ArrayLike, x: ArrayLike, y: ArrayLike) -> Floats:
    """The spline's value at each point."""
    return _sample(*_floats(coefficients, x, y), False)[0]


def sample_with_slopes(coefficients: ArrayLike, x: ArrayLike, y: ArrayLike) -> Floats:
    """Three rows: the value, and its slopes in x and in y."""
    return _sample(*_floats(coefficients, x, y), True)


def _floats(*arrays: ArrayLike) -> list[Floats]:
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


@numba.njit(forceinline=True, fastmath=True)
def _spline_weights(part: Any) -> Any:
    """Of the cells at -1, 0, 1 and 2, for a point `part` of a cell past 0."""
    sixth, half, two_thirds = np.float32(1 / 6), np.float32(0.5), np.float32(2 / 3)
    rest = np.float32(1) - part
    return (
        sixth * rest * rest * rest,
        two_thirds - part * part * (half + half * rest),
        two_thirds - rest * rest * (half + half * part),
        sixth * part * part * part,
    )


@numba.njit(forceinline=True, fastmath=True)
def _spline_slopes(part: Any) -> Any:
    half, three_halves, two = np.float32(0.5), np.float32(1.5), np.float32(2)
    rest = np.float32(1) - part
    return (
        -half * rest * rest,
        part * (three_halves * part - two),
        rest * (two - three_halves * rest),
        half * part * part,
    )


@numba.njit(inline="always")
def _fill_taps(x: Any, y: Any, height: int, width: int, weigh: Any, firsts: Any, taps: Any) -> None:
    """Each point's first cell, and rows of BLOCK: its four weights across, then down."""
    one = np.float32(1)
    for n in range(len(x)):
        inside = (
            (x[n] >= one) & (x[n] < np.float32(width - 2)) & (y[n] >= one) & (y[n] < np.float32(height - 2))
        )
        u, v = x[n] if inside else one, y[n] if inside else one
        column, row = np.int32(u), np.int32(v)
        firsts[n] = (row - np.int32(1)) * np.int32(width) + column - np.int32(1)
        taps[n], taps[BLOCK + n], taps[2 * BLOCK + n], taps[3 * BLOCK + n] = weigh(u - np.float32(column))
        (a, b, c, d), kept = weigh(v - np.float32(row)), np.float32(inside)
        taps[4 * BLOCK + n], taps[5 * BLOCK + n] = a * kept, b * kept
        taps[6 * BLOCK + n], taps[7 * BLOCK + n] = c * kept, d * kept


@numba.njit(forceinline=True)
def _four(values: Any, first: Any, step: Any) -> Any:
    first, step = np.uint64(first), np.uint64(step)
    return (
        values[first],
        values[first + step],
        values[first + step + step],
        values[first + step + step + step],
    )


@numba.njit(forceinline=True, fastmath=True)
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@numba.njit(forceinline=True, fastmath=True)
def _rows(cells: Any, first: Any, width: int, across: Any) -> Any:
    return (
        _dot(_four(cells, first, 1), across),
        _dot(_four(cells, first + width, 1), across),
        _dot(_four(cells, first + 2 * width, 1), across),
        _dot(_four(cells, first + 3 * width, 1), across),
    )


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _splat(image: Any, weights: Any, x: Any, y: Any) -> None:
    (height, width), cells = image.shape, image.reshape(-1)
    firsts, taps = np.empty(BLOCK, np.uint32), np.empty(8 * BLOCK, np.float32)
    for start in range(0, len(x) * (min(height, width) > 3), BLOCK):
        some = weights[start : start + BLOCK]
        _fill_taps(
            x[start : start + BLOCK], y[start : start + BLOCK], height, width, _spline_weights, firsts, taps
        )
        for n in range(len(some)):
            across, down = _four(taps, n, BLOCK), _four(taps, 4 * BLOCK + n, BLOCK)
            for i in range(4):
                first, share = np.uint64(firsts[n] + i * width), some[n] * down[i]
                for j in range(4):
                    cells[first + np.uint64(j)] += share * across[j]


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _sample(image: Any, x: Any, y: Any, with_slopes: bool) -> Any:
    (height, width), cells = image.shape, image.reshape(-1)
    firsts, taps, slopes = (
        np.empty(BLOCK, np.uint32),
        np.empty(8 * BLOCK, np.float32),
        np.empty(8 * BLOCK, np.float32),
    )
    found = np.zeros((3 if with_slopes else 1, len(x)), np.float32)
    for start in range(0, len(x) * (min(height, width) > 3), BLOCK):
        xs, ys, values = x[start : start + BLOCK], y[start : start + BLOCK], found[0, start:]
        _fill_taps(xs, ys, height, width, _spline_weights, firsts, taps)
        if not with_slopes:
            for n in range(len(xs)):
                rows = _rows(cells, firsts[n], width, _four(taps, n, BLOCK))
                values[n] = _dot(rows, _four(taps, 4 * BLOCK + n, BLOCK))
            continue
        _fill_taps(xs, ys, height, width, _spline_slopes, firsts, slopes)
        along_x, along_y = found[1, start:], found[2, start:]
        for n in range(len(xs)):
            rows, down = (
                _rows(cells, firsts[n], width, _four(taps, n, BLOCK)),
                _four(taps, 4 * BLOCK + n, BLOCK),
            )
            along_x[n] = _dot(_rows(cells, firsts[n], width, _four(slopes, n, BLOCK)), down)
            values[n], along_y[n] = _dot(rows, down), _dot(rows, _four(slopes, 4 * BLOCK + n, BLOCK))
    return found
