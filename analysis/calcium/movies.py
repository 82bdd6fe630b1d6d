"""Whole-field views: a coarse accumulated movie, the s.d. projection, and the ΔF/F₀ movie."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from evrig.analysis.calcium.reconstruction import Reconstruction, light
from evrig.analysis.calcium.trains import Array, Trains

BLUR_PX = 1.5
MOST_SAMPLES = 300  # bins that a projection is taken over
VALUES_AT_ONCE = 2**25


def spread_out(bins_s: Array, most: int) -> Array:
    return bins_s[:: -(-len(bins_s) // most)]


def coarse_movie(trains: Trains, bins_s: Array, side: int, box: tuple[slice, slice] | None = None) -> Array:
    """Accumulated ln I, averaged over squares of `side` pixels, as [y, x, bin]."""
    pixels = np.arange(trains.masked.size).reshape(trains.shape)[box or ...]
    y, x = np.indices(pixels.shape) // side
    squares = (y * (x.max() + 1) + x).ravel()
    movie = trains.levels(pixels.ravel(), bins_s, squares)
    movie /= np.maximum(np.bincount(squares, ~trains.masked.flat[pixels.ravel()]), 1)[:, None].astype("f4")
    return movie.reshape(y.max() + 1, x.max() + 1, -1)


class DffMovie:
    """A method's ΔF/F₀ at every pixel. Masked pixels hold zero."""

    def __init__(self, method: Reconstruction, bins_s: Array) -> None:
        self._method, self._bins_s = method, bins_s
        masked, samples_s = method.trains.masked, spread_out(bins_s, MOST_SAMPLES)
        height, width = masked.shape
        self._resting, self.sd = np.empty((2, height, width), np.float32)
        weights = ndimage.gaussian_filter((~masked).astype(np.float32), BLUR_PX, truncate=3)
        rows, margin = max(VALUES_AT_ONCE // (2 * width * len(samples_s)), 16), round(3 * BLUR_PX + 0.5)
        for top in range(0, height, rows):
            first, stop = max(top - margin, 0), min(top + rows + margin, height)
            band = light(method.levels(np.arange(first * width, stop * width), samples_s))
            band = band.reshape(stop - first, width, -1)
            self._resting[first:stop] = band.mean(axis=2)
            band *= (~masked[first:stop] / self._resting[first:stop])[..., None]
            own = slice(top - first, top - first + rows)
            self.sd[top : top + rows] = blur(band, BLUR_PX)[own].std(axis=2)
        self.sd /= np.maximum(weights, 1e-3)

    def frames(self, bins_s: Array) -> Array:
        """[bin, y, x]"""
        masked = self._method.trains.masked
        brightness = light(self._method.levels(np.arange(masked.size), bins_s)).T.reshape(-1, *masked.shape)
        return ((brightness / self._resting - 1) * ~masked).astype(np.float32)

    def write(self, path: Path, simulated: bool) -> None:
        block = max(VALUES_AT_ONCE // self.sd.size, 1)

        def pages() -> Iterator[Array]:
            for first in range(0, len(self._bins_s), block):
                yield from self.frames(self._bins_s[first : first + block])

        shape = len(self._bins_s), *self.sd.shape
        facts = {"axes": "TYX", "finterval": float(np.diff(self._bins_s[0])[0]), "simulated": simulated}
        large = 4 * np.prod(shape, dtype=float) > 4e9
        tifffile.imwrite(
            path, pages(), shape=shape, dtype="f4", photometric="minisblack", metadata=facts,
            imagej=not large, bigtiff=large,
        )  # fmt: skip


def blur(movie: Array, sigma: float) -> Array:
    """A Gaussian over the first two axes of [y, x, bin], as two matrix products, which is the quickest way."""
    down, across = (
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0, truncate=3)
        for size in movie.shape[:2]
    )
    blurred = _banded(down, movie.reshape(len(movie), -1)).reshape(movie.shape)
    return _banded(across, blurred)


def _banded(matrix: Array, values: Array) -> Array:
    product = np.empty(values.shape, np.float32)
    for first in range(0, len(matrix), 16):
        rows = matrix[first : first + 16]
        used = slice(*(np.flatnonzero(rows.any(axis=0))[[0, -1]] + [0, 1]))
        np.matmul(rows[:, used], values[..., used, :], out=product[..., first : first + 16, :])
    return product
