"""The data term's kernels. Levels are in thresholds, and times in knots.

A row says how much a pixel's level changed between two times: from one event to the next, or from an event to the
moment at which a silence is most in doubt. Successive events share the noise of the event between them, so a
pixel's rows have a tridiagonal covariance. A pixel's own terms (leak, ON against OFF threshold, how early noise
fires it, and its gains) are integrated out.
"""

import math
from typing import Any

import numba
import numpy as np

LEAK, BIAS, EARLY, HASTE, GAINS = range(5)  # columns of a pixel's terms; there is a gain for each course
FROM, TO, TARGET, VARIANCE, SHARED = range(
    5
)  # columns of the rows; SHARED is the covariance with the row before
kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def sample(courses: Any, times: Any) -> Any:
    """The courses [course, knot] at these times, as [time, course]."""
    values = np.empty((len(times), len(courses)))
    for i, time in enumerate(times):
        knot = int(time)
        for r in range(len(courses)):
            values[i, r] = courses[r, knot] + (time - knot) * (courses[r, knot + 1] - courses[r, knot])
    return values


def spread(times: Any, values: Any, knots: int) -> Any:
    """The adjoint of `sample`, for one course."""
    knot, late = times.astype(int), times % 1
    return np.bincount(knot, values * (1 - late), knots) + np.bincount(knot + 1, values * late, knots)


@kernel
def closest_calls(starts: Any, times: Any, signs: Any, courses: Any, terms: Any) -> Any:
    """The level's extremes between each event and the next, as [event, low or high, (knot, change)].

    The final approach to the next event is left out, since that event speaks for it.
    """
    knots = courses.shape[1]
    calls, level = np.zeros((len(times), 2, 2)), np.empty(knots)
    for u in range(len(starts) - 1):
        for knot in range(knots):
            level[knot] = terms[u, LEAK] * knot
        for r in range(len(courses)):
            for knot in range(knots):
                level[knot] += terms[u, GAINS + r] * courses[r, knot]
        for i in range(starts[u], starts[u + 1]):
            first = int(times[i])
            last = int(times[i + 1]) if i + 1 < starts[u + 1] else knots - 1
            if last <= first:
                continue
            origin = level[first] + (times[i] - first) * (level[first + 1] - level[first])
            low = high = first + 1
            for knot in range(first + 2, last + 1):
                low = knot if level[knot] < level[low] else low
                high = knot if level[knot] > level[high] else high
            ending = signs[i + 1] if i + 1 < starts[u + 1] else 0
            if ending >= 0 or low < last - 1:
                calls[i, 0, 0], calls[i, 0, 1] = low, level[low] - origin
            if ending <= 0 or high < last - 1:
                calls[i, 1, 0], calls[i, 1, 1] = high, level[high] - origin
    return calls


@kernel
def factor(rows: Any) -> Any:
    """The covariance C as L D L': [row, (multiplier, 1 / D, diagonal of 1 / C, its entry towards the row before)]."""
    parts = np.zeros((len(rows) + 1, 4))
    for i in range(len(rows)):
        parts[i, 0] = rows[i, SHARED] * parts[i - 1, 1]
        parts[i, 1] = 1 / (rows[i, VARIANCE] - parts[i, 0] * rows[i, SHARED])
    for i in range(len(rows) - 1, -1, -1):
        parts[i + 1, 3] = -parts[i + 1, 0] * parts[i + 1, 2]
        parts[i, 2] = parts[i, 1] - parts[i + 1, 0] * parts[i + 1, 3]
    return parts


@kernel
def whiten(parts: Any, values: Any) -> Any:
    """For values [row, column]."""
    white = values.copy()
    for i in range(1, len(values)):
        for k in range(values.shape[1]):
            white[i, k] -= parts[i, 0] * white[i - 1, k]
    for i in range(len(values)):
        scale = math.sqrt(parts[i, 1])
        for k in range(values.shape[1]):
            white[i, k] *= scale
    return white


@kernel
def moments(starts: Any, white: Any) -> Any:
    """For each pixel, the products of the columns with each other."""
    columns = white.shape[1]
    sums = np.zeros((len(starts) - 1, columns, columns))
    for u in range(len(starts) - 1):
        for i in range(starts[u], starts[u + 1]):
            for j in range(columns):
                for k in range(columns):
                    sums[u, j, k] += white[i, j] * white[i, k]
    return sums


@kernel
def solve(parts: Any, values: Any) -> Any:
    """1 / C times the values."""
    solved, carried = np.empty(len(values)), 0.0
    for i in range(len(values)):
        carried = solved[i] = values[i] - parts[i, 0] * carried
    carried = 0.0
    for i in range(len(values) - 1, -1, -1):
        carried = solved[i] = solved[i] * parts[i, 1] - parts[i + 1, 0] * carried
    return solved


@kernel
def pull(
    starts: Any, rows: Any, parts: Any, white: Any, spreads: Any, gains: Any, courses: Any, offsets: Any
) -> Any:
    """A' W (A courses + offsets), where A takes courses to rows and W is the precision of the rows.

    `white` is [term, row], and `spreads` are the posterior covariances of each pixel's terms. Also returns the
    rows before A' is applied.
    """
    count = len(white)
    pulled, products = np.zeros_like(courses), np.zeros((len(starts) - 1, count))
    values = np.empty(len(rows))
    for u in range(len(starts) - 1):
        first, stop, carried = starts[u], starts[u + 1], 0.0
        for i in range(first, stop):
            a, b = int(rows[i, FROM]), int(rows[i, TO])
            late_a, late_b, change = rows[i, FROM] - a, rows[i, TO] - b, offsets[i]
            for r in range(len(courses)):
                x = courses[r]
                change += gains[u, r] * (
                    x[b] + late_b * (x[b + 1] - x[b]) - x[a] - late_a * (x[a + 1] - x[a])
                )
            carried = change - parts[i, 0] * carried
            values[i] = carried * math.sqrt(parts[i, 1])
        own = values[first:stop]
        for k in range(count):
            column, total = white[k, first:stop], 0.0
            for i in range(len(own)):
                total += column[i] * own[i]
            products[u, k] = total
        for k in range(count):
            column, weight = white[k, first:stop], 0.0
            for j in range(count):
                weight += spreads[u, k, j] * products[u, j]
            for i in range(len(own)):
                own[i] -= weight * column[i]
        carried = 0.0
        for i in range(stop - 1, first - 1, -1):
            carried = values[i] * math.sqrt(parts[i, 1]) - parts[i + 1, 0] * carried
            a, b = int(rows[i, FROM]), int(rows[i, TO])
            late_a, late_b = rows[i, FROM] - a, rows[i, TO] - b
            for r in range(len(courses)):
                force = gains[u, r] * carried
                pulled[r, b] += force - force * late_b
                pulled[r, b + 1] += force * late_b
                pulled[r, a] -= force - force * late_a
                pulled[r, a + 1] -= force * late_a
            values[i] = carried
    return pulled, values
