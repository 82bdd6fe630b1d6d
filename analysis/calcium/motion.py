"""The specimen's small rigid shifts, from events alone.

A shift s changes ln I by -s·∇L + (s·∇)²L / 2. The first part gives the movie's two leading components, but not
their scale or direction. The second part is a derivative of the first, and that fixes both.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import svds

from evrig.analysis.calcium.movies import blur, coarse_movie, spread_out
from evrig.analysis.calcium.reconstruction import even_bins
from evrig.analysis.calcium.trains import Array, Trains

RATE_HZ = 20
CROP_PX, SIDE = 200, 2
FINE, COARSE = 0.8, 4  # the band of texture that is used, as Gaussians in squares of SIDE pixels
MOST_SAMPLES, LEAST_SAMPLES = 600, 60
LEAST_FIT = 0.1  # share of the second-order patterns that a shift must explain


@dataclass(frozen=True)
class Motion:
    times_s: Array
    shifts_px: Array  # rows of x, y, about the mean position
    fit: float

    def at(self, times_s: Array) -> Array:
        return np.array([np.interp(times_s, self.times_s, along) for along in self.shifts_px.T])

    def artefacts(self, bins_s: Array) -> Array:
        """[course, bin]: what motion adds to any pixel is nearly a sum of these."""
        within = np.linspace(bins_s[:, 0], bins_s[:, 1], 5)
        x, y = self.at(within.ravel()).reshape(2, *within.shape)
        late = [x[-1] - x[0], y[-1] - y[0]]  # accumulation lags behind the light
        return np.array([*np.mean([x, y, x * x, x * y, y * y], axis=1), *late])

    def removed_from(self, traces: Array, bins_s: Array) -> Array:
        """The artefacts are fitted to each trace's changes, with little weight on its transients."""
        courses = self.artefacts(bins_s)
        design, corrected = np.diff(courses).T, traces.copy()
        for trace in corrected:
            if not np.isfinite(trace).all():
                continue
            changes, weights = np.diff(trace), np.ones(len(design))
            for _ in range(6):
                shares = np.linalg.lstsq(design * weights[:, None], changes * weights)[0]
                misses = np.abs(changes - design @ shares)
                weights = 1 / np.hypot(1, misses / (2 * np.median(misses) + 1e-12))
            trace -= shares @ (courses - courses.mean(axis=1, keepdims=True))
        return corrected


def find_motion(trains: Trains) -> Motion | None:
    """None where the events show none."""
    bins_s = even_bins(trains.duration_s, RATE_HZ)
    if len(bins_s) < LEAST_SAMPLES or min(trains.shape) < 12 * SIDE:
        return None
    box = _busiest(trains)
    movie = _texture(trains, spread_out(bins_s, MOST_SAMPLES), box)
    movie -= movie.mean(axis=2, keepdims=True)
    spread = movie.std(axis=2)
    if not spread.any():
        return None
    # Motion shows everywhere and a cell in one place, so every pixel gets about the same say.
    weights = 1 / (spread + spread.mean() / 4)
    flat = (movie * weights[..., None]).reshape(-1, movie.shape[2])
    patterns, sizes, courses = svds(flat, 2, v0=np.random.default_rng(0).random(min(flat.shape), np.float32))
    order = np.argsort(-sizes)
    patterns, courses = patterns[:, order] / np.maximum(sizes[order], 1e-12), courses[order]
    # Along one line only, the second component is the square of the first.
    if not courses[1].any() or abs(np.corrcoef(courses[0] ** 2, courses[1])[0, 1]) > 0.7:
        patterns, courses = patterns[:, :1], courses[:1]
    to_shift, fit = _directions(movie, weights, courses)
    if fit < LEAST_FIT:
        return None
    reading = patterns.T * weights.ravel()
    parts = np.array_split(bins_s, -(-len(bins_s) // 2000))
    whole = np.hstack([reading @ _texture(trains, part, box).reshape(-1, len(part)) for part in parts])
    return Motion(bins_s.mean(axis=1), SIDE * (whole.T - whole.mean(axis=1)) @ to_shift, fit)


def _busiest(trains: Trains) -> tuple[slice, slice]:
    counts = ndimage.uniform_filter(np.sqrt(trains.counts.reshape(trains.shape)), CROP_PX, mode="constant")
    middle = np.unravel_index(counts.argmax(), trains.shape)
    top, left = np.maximum(
        np.minimum(np.subtract(middle, CROP_PX // 2), np.subtract(trains.shape, CROP_PX)), 0
    )
    return slice(top, top + CROP_PX), slice(left, left + CROP_PX)


def _texture(trains: Trains, bins_s: Array, box: tuple[slice, slice]) -> Array:
    movie = coarse_movie(trains, bins_s, SIDE, box)
    return blur(movie, FINE) - blur(movie, COARSE)


def _directions(movie: Array, weights: Array, courses: Array) -> tuple[Array, float]:
    """The shift (x, y) for a unit of each course, and the share of the second-order patterns that it explains."""
    count = len(courses)
    courses = courses.astype(float)
    pairs = [(a, b) for b in range(count) for a in range(b + 1)]
    design = np.array([*courses, *(courses[a] * courses[b] for a, b in pairs), np.ones(courses.shape[1])])
    patterns = np.moveaxis(movie @ np.linalg.pinv(design), -1, 0)
    slopes = [np.array([ndimage.correlate1d(pattern, [1, -8, 0, 8, -1], axis) / 12 for axis in (1, 0)])
              for pattern in patterns[:count]]  # fmt: skip
    rows = np.zeros((len(pairs), count, 2, *weights.shape))
    for row, (a, b) in zip(rows, pairs, strict=True):
        row[b] = -slopes[a] / 2
        row[a] = -slopes[b] / 2
    matrix = np.moveaxis(rows * weights, 0, 2).reshape(2 * count, -1).T
    second_order = (patterns[count:-1] * weights).ravel()
    solution = np.linalg.lstsq(matrix, second_order)[0]
    fit = np.sum((matrix @ solution) ** 2) / max(second_order @ second_order, 1e-30)
    return solution.reshape(count, 2), float(fit)
