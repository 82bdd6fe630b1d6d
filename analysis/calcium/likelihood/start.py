"""Where a patch's fit starts: how many courses its pixels share, and a first guess at them."""

import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.trains import Array, Pixels, Trains

MAX_COURSES = 6
LEAST_SHARE = 0.02  # of the first course's power
BLOCKS = 40
LAG_KNOTS = 4


def first_guess(trains: Trains, pixels: Pixels, knots_s: Array) -> tuple[Array, Array]:
    """Courses [course, knot] in thresholds, and gains [pixel, course] whose mean square is 1.

    A pattern counts only if the black and the white squares of a chessboard agree on it, which noise does not.
    """
    y, x = np.divmod(pixels, trains.shape[1])
    side = max(round(np.sqrt(len(pixels) / BLOCKS)), 2)
    _, blocks = np.unique(y // side * trains.shape[1] + x // side, return_inverse=True)
    sizes, knots = np.bincount(blocks), len(knots_s)
    bins_s = knots_s[:, None] + np.array([-0.5, 0.5]) * (knots_s[1] - knots_s[0])
    halves = np.zeros((2 * len(sizes), knots))
    sums = trains.levels(pixels, bins_s, 2 * blocks + (x + y) % 2)
    halves[: len(sums)] = sums / trains.steps[:, pixels].mean()
    black, white = halves.reshape(-1, 2, knots).transpose(1, 0, 2) / np.sqrt(sizes)[:, None]
    rises = [half[:, LAG_KNOTS:] - half[:, :-LAG_KNOTS] for half in (black, white)]
    shared = rises[0] @ rises[1].T
    patterns = _patterns(shared + shared.T, np.sqrt(sizes / sizes.sum()))
    patterns = patterns * np.where(patterns.sum(axis=0) < 0, -1, 1)
    courses = ndimage.gaussian_filter1d(patterns.T @ (black + white), 0.7, axis=1) / np.sqrt(len(pixels))
    return courses, (patterns * np.sqrt(len(pixels) / sizes)[:, None])[blocks]


def _patterns(shared: Array, even: Array) -> Array:
    """Orthonormal columns. Motion may outweigh the ROI's mean, which is what is wanted, so that is always spanned."""
    powers, patterns = np.linalg.eigh(shared)
    noise = -3 * powers[len(powers) // 10]  # it makes powers of either sign
    count = min(np.sum(powers > max(LEAST_SHARE * powers[-1], noise)), MAX_COURSES)
    if not count:
        return even[:, None]
    patterns = patterns[:, ::-1][:, :count]
    rest = even - patterns @ (even @ patterns)
    if count == 1 and rest @ shared @ rest <= LEAST_SHARE / 10 * (even @ shared @ even):
        return patterns
    away = np.eye(len(even)) - np.outer(even, even)
    others = np.linalg.eigh(away @ shared @ away)[1][:, ::-1]
    return np.column_stack([even, others[:, : max(count - 1, 1)]])
