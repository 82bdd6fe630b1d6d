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


@numba.njit(inline="always", fastmath=True)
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


@numba.njit(inline="always", fastmath=True)
def _spline_slopes(part: Any) -> Any:
    half, three_halves, two = np.float32(0.5), np.float32(1.5), np.float32(2)
    rest = np.float32(1) - part
    return (
        -half * rest * rest,
        part * (three_halves * part - two),
        rest * (two - three_halves * rest),
        half * part * part,
    )


@numba.njit(inline="always", fastmath=True)
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@numba.njit(inline="always")
def _four(cells: Any, first: Any) -> Any:
    return cells[first], cells[first + np.uint64(1)], cells[first + np.uint64(2)], cells[first + np.uint64(3)]


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _splat(image: Any, weights: Any, x: Any, y: Any) -> None:
    height, width = image.shape
    cells = image.reshape(-1)
    for n in range(len(x)):
        if 1 <= x[n] < width - 2 and 1 <= y[n] < height - 2:
            column, row = int(x[n]), int(y[n])
            across, down = _spline_weights(x[n] - np.float32(column)), _spline_weights(y[n] - np.float32(row))
            for i in range(4):
                first, share = np.uint64((row + i - 1) * width + column - 1), weights[n] * down[i]
                for j in range(4):
                    cells[first + np.uint64(j)] += share * across[j]


@numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _sample(image: Any, x: Any, y: Any, with_slopes: bool) -> Any:
    height, width = image.shape
    cells = image.reshape(-1)
    found = np.zeros((3 if with_slopes else 1, len(x)), np.float32)
    for n in range(len(x)):
        if 1 <= x[n] < width - 2 and 1 <= y[n] < height - 2:
            column, row = int(x[n]), int(y[n])
            right, lower = x[n] - np.float32(column), y[n] - np.float32(row)
            first, step = np.uint64((row - 1) * width + column - 1), np.uint64(width)
            a, b = _four(cells, first), _four(cells, first + step)
            c, d = _four(cells, first + step + step), _four(cells, first + step + step + step)
            across, down = _spline_weights(right), _spline_weights(lower)
            rows = _dot(a, across), _dot(b, across), _dot(c, across), _dot(d, across)
            found[0, n] = _dot(rows, down)
            if with_slopes:
                slopes = _spline_slopes(right)
                found[1, n] = _dot((_dot(a, slopes), _dot(b, slopes), _dot(c, slopes), _dot(d, slopes)), down)
                found[2, n] = _dot(rows, _spline_slopes(lower))
    return found
