"""Affine maps between pixel grids. Points are rows of x, y; pixel centres lie at whole coordinates."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from evrig.recordings.errors import BadInput

Matrix = NDArray[np.float64]  # 3 x 3, acting on (x, y, 1). Compose with @, and invert with np.linalg.inv.
FLATTEST = 1e-6  # the points' narrowest extent over their widest


class AffineFit(NamedTuple):
    matrix: Matrix
    misses_px: NDArray[np.float64]  # of each point, in the target's pixels

    @property
    def residual_px(self) -> float:
        """The root mean square of the misses."""
        return float(np.sqrt(np.mean(self.misses_px**2)))


def fit_affine(source_xy: ArrayLike, target_xy: ArrayLike) -> AffineFit:
    """The least-squares map from source to target points. It may mirror."""
    source, target = (np.asarray(points, float).reshape(-1, 2) for points in (source_xy, target_xy))
    if len(source) != len(target) or not np.isfinite([source, target]).all():
        raise BadInput("an affine map needs finite points, in pairs")
    if len(source) < 3 or _on_a_line(source) or _on_a_line(target):
        raise BadInput("an affine map needs three points or more that do not lie on one line")
    rows = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target, rcond=None)[0].T
    matrix = np.vstack([rows, [0, 0, 1]])
    return AffineFit(matrix, np.linalg.norm(map_points(matrix, source) - target, axis=1))


def _on_a_line(points: NDArray[np.float64]) -> bool:
    widest, narrowest = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return bool(narrowest <= FLATTEST * widest)


def map_points(matrix: ArrayLike, points_xy: ArrayLike) -> NDArray[np.float64]:
    rows = np.asarray(matrix, float)
    return np.asarray(points_xy, float) @ rows[:2, :2].T + rows[:2, 2]


def shift(x: float, y: float) -> Matrix:
    """`shift(-region.x, -region.y) @ matrix` maps into a cropped image."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def scale_of(matrix: ArrayLike) -> float:
    """Target pixels for each source pixel, as the geometric mean of both directions."""
    return float(np.sqrt(abs(np.linalg.det(np.asarray(matrix, float)[:2, :2]))))


def warp_image(image: NDArray[Any], matrix: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """`image` on a target grid of `shape`, where `matrix` maps its pixels to the target's. Zero outside.

    Bilinear, and smoothed first where the target is the coarser.
    """
    image = np.asarray(image, np.float32)
    if (shrink := 1 / scale_of(matrix)) > 1.25:
        image = ndimage.gaussian_filter(image, np.sqrt((shrink**2 - 1) / 12))
    return _warp(image, matrix, shape, order=1)


def warp_labels(labels: NDArray[Any], matrix: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """Like `warp_image`, for labels or a mask: each target pixel takes the nearest source pixel's value."""
    return _warp(labels, matrix, shape, order=0)


def _warp(image: NDArray[Any], matrix: ArrayLike, shape: tuple[int, ...], order: int) -> NDArray[Any]:
    back_yx = np.linalg.inv(np.asarray(matrix, float))[np.ix_([1, 0, 2], [1, 0, 2])]
    return ndimage.affine_transform(image, back_yx, output_shape=shape, order=order, mode="grid-constant")
