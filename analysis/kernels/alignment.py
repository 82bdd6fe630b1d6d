"""Lay one camera's picture on another's, from the pictures alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize

from evrig.analysis.kernels.affine import Matrix, map_points, shift, warp_image

COARSE_SIDE = 96
ANGLE_STEP_DEG = 4
FINE_POINTS = 6000


def align(source: NDArray[Any], target: NDArray[Any], scale: float) -> tuple[Matrix, float]:
    """The turn, mirroring and shift that map source pixels to the target's, and the correlation that they reach.

    `scale` is known: target pixels for each source pixel. Both pictures are bright where there is something.
    """
    lit = np.argwhere(source > source.max() / 5)[:, ::-1]
    if not len(lit) or not target.any():
        return np.eye(3), 0.0
    low, high = np.quantile(lit, [0.005, 0.995], axis=0)
    side_px = float(np.hypot(*(high - low))) + 24
    zoom = min(COARSE_SIDE / side_px, 1)
    to_small = _zoom(zoom) @ shift(*(side_px - low - high) / 2)
    small = warp_image(source, to_small, (round(side_px * zoom),) * 2)
    to_field = _zoom(zoom / scale)
    field = warp_image(target, to_field, tuple(max(round(side * zoom / scale), 1) for side in target.shape))
    guesses = [np.linalg.inv(to_field) @ guess @ to_small for guess in _coarse(small, field)]

    near = np.argwhere(ndimage.maximum_filter(source > source.max() / 5, 15))
    near = near[np.random.default_rng(0).choice(len(near), min(FINE_POINTS, len(near)), replace=False)]
    fits = [_refined(guess, near[:, ::-1], source[*near.T], target, scale / zoom) for guess in guesses]
    return max(fits, key=lambda fit: fit[1])


def _zoom(factor: float) -> Matrix:
    return np.diag([factor, factor, 1.0])


def _turn(angle: float, x: float, y: float) -> Matrix:
    cos, sin = np.cos(angle), np.sin(angle)
    return shift(x, y) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ shift(-x, -y)


def _coarse(small: NDArray[Any], field: NDArray[Any]) -> list[Matrix]:
    """The best few of all turns, each with its best shift."""
    size = [fft.next_fast_len(side + len(small), real=True) for side in field.shape]
    spectrum, middle = fft.rfft2(field - ndimage.gaussian_filter(field, 6), size), (len(small) - 1) / 2
    mirror = shift(2 * middle, 0) @ np.diag([-1.0, 1, 1])
    found = []
    for flip in (np.eye(3), mirror):
        for angle in np.radians(np.arange(0, 360, ANGLE_STEP_DEG)):
            turn = _turn(angle, middle, middle) @ flip
            match = fft.irfft2(spectrum * fft.rfft2(warp_image(small, turn, small.shape), size).conj(), size)
            place = np.array(np.unravel_index(match.argmax(), match.shape))
            y, x = np.where(place < field.shape, place, place - size)
            found.append((match.max(), shift(x, y) @ turn))
    return [matrix for _, matrix in sorted(found, key=lambda pair: -pair[0])[:4]]


def _refined(
    guess: Matrix, points: NDArray[Any], values: NDArray[Any], target: NDArray[Any], step_px: float
) -> tuple[Matrix, float]:
    middle, radius_px = points.mean(axis=0), float(np.hypot(*points.std(axis=0))) + 1
    values = values - values.mean()

    def moved(by: NDArray[Any]) -> Matrix:
        return shift(by[0], by[1]) @ guess @ _turn(by[2] / radius_px, *middle)

    def mismatch(by: NDArray[Any]) -> float:
        seen = ndimage.map_coordinates(target, map_points(moved(by), points).T[::-1], order=1)
        return -float(values @ seen / (np.linalg.norm(values) * seen.std() * len(seen) ** 0.5 + 1e-30))

    simplex = np.vstack([np.zeros(3), step_px * np.eye(3)])
    options = {"initial_simplex": simplex, "xatol": 0.05, "fatol": 1e-4}
    best = optimize.minimize(mismatch, simplex[0], method="Nelder-Mead", options=options)
    return moved(best.x), -float(best.fun)
