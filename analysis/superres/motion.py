"""The path of the whole field from events alone: a start by correlation, then contrast maximization."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize, sparse

from evrig.analysis.kernels.binning import count_image
from evrig.analysis.kernels.warping import Trajectory, contrast, warp
from evrig.recordings.data import Events

FEWEST_IN_SLICE = 200
MOST_SLICES = 2048
REACH_PX = 8  # from one slice to the next
KNOT_PX = 1.0
MOST_KNOTS = 1500
TIME_SHARE = 0.3  # of the knots are spread by time, so that a pause gets some; the rest follow the events
CORNER = 0.2  # of the events between two knots
ROUGHNESS = 1.0
EVENTS_PER_KNOT = 1500  # more add nothing but time


def estimate_path(events: Events, shape: tuple[int, int], span_us: tuple[int, int]) -> Trajectory:
    return next(likely_paths(events, shape, span_us))


def likely_paths(events: Events, shape: tuple[int, int], span_us: tuple[int, int]) -> Iterator[Trajectory]:
    """The one with the most contrast, and then other starts, since on fringes or a grating it may be a period off.

    Slices must be about a pixel of travel long. The speed is unknown, so each halving competes.
    """
    starts: list[Trajectory] = []
    best_score, best = -1.0, Trajectory(np.array(span_us, float), np.zeros((2, 2)))
    slices = 2
    while slices <= min(len(events) / FEWEST_IN_SLICE, MOST_SLICES):
        steps_px = _slice_steps(events, shape, slices)
        starts.append(start := _with_knots(events, steps_px, span_us))
        path, score = _sharpen(_some(events, start), start, cell_px=1.5, iterations=6)
        if score > best_score:
            best_score, best = score, path
        elif slices >= 16 and np.median(np.hypot(*steps_px.T)) < 1.2:
            break
        slices *= 2
    for cell_px in (1.5, 0.8) if best_score > 0 else ():
        best, _ = _sharpen(_some(events, best), best, cell_px, iterations=25)
    yield best
    yield from reversed(starts)


def coherence(events: Events, path: Trajectory) -> float:
    """The contrast along the path over that with polarities dealt anew. Noise gives about 1."""
    events = _some(events, path)
    x, y = warp(events, path)
    dealt = Events(events.t_us, events.x, events.y, np.random.default_rng(0).permutation(events.on))
    true, chance = (sum(contrast(w, x, y)[0] for w in _weights(some, path)) for some in (events, dealt))
    return true / chance if chance else 0.0


def bends(knots_us: NDArray[Any], t_us: NDArray[Any]) -> Any:
    """The matrix that takes knots to the change in their step per event, in pixels.

    Events come in proportion to the speed, so this stays small through starts and stops and holds a pause still.
    """
    counts = np.diff(np.searchsorted(t_us, knots_us)) + 1.0
    norms = np.hypot(counts[1:], counts[:-1])
    earlier, later = counts[:-1] / norms, counts[1:] / norms
    return sparse.diags([later, -later - earlier, earlier], [0, 1, 2], (len(norms), len(knots_us))).tocsr()


def between_knots(knots_us: NDArray[Any], t_us: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The knot before each time, and how far it is towards the next."""
    places = np.interp(t_us, knots_us, np.arange(len(knots_us)))
    before = np.minimum(places.astype(np.int64), len(knots_us) - 2)
    return before, (places - before).astype(np.float32)


def _some(events: Events, path: Trajectory) -> Events:
    """Evenly thinned."""
    return events[:: max(len(events) // (EVENTS_PER_KNOT * max(len(path.t_us), 40)), 1)]


def _slice_steps(events: Events, shape: tuple[int, int], slices: int) -> NDArray[Any]:
    """How far each slice of equally many events lies from the one before."""
    size = [fft.next_fast_len(side + REACH_PX, real=True) for side in shape]
    squares = fft.fftfreq(size[0])[:, None] ** 2 + fft.rfftfreq(size[1]) ** 2
    band = (np.exp(-squares / 0.25**2) * squares / (squares + 0.03**2)).astype(np.float32)
    near = np.arange(-REACH_PX - 1, REACH_PX + 2)
    prefer_short = 1 / (1 + (near[:, None] ** 2 + near**2) / REACH_PX**2)  # among a grating's equal peaks

    def spectrum(first: int, stop: int) -> NDArray[Any]:
        off, on = count_image([events[first:stop]], shape)
        return fft.rfft2((on - off).astype(np.float32), size)

    edges = np.linspace(0, len(events), slices + 1).astype(int)
    steps_px = []
    for earlier, later in pairwise(spectrum(*ends) for ends in pairwise(edges)):
        match = fft.irfft2(later * earlier.conj() * band, size)[np.ix_(near % size[0], near % size[1])]
        row, column = np.add(divmod(np.argmax((match * prefer_short)[1:-1, 1:-1]), len(near) - 2), 1)
        across, down = match[row, column - 1 : column + 2], match[row - 1 : row + 2, column]
        steps_px.append([near[column] + _vertex(*across), near[row] + _vertex(*down)])
    return np.array(steps_px)


def _vertex(before: float, peak: float, after: float) -> float:
    return float(np.clip((after - before) / max(4 * peak - 2 * before - 2 * after, 1e-9), -0.5, 0.5))


def _with_knots(events: Events, steps_px: NDArray[Any], span_us: tuple[int, int]) -> Trajectory:
    """Within a slice, the field is taken to move in step with the count of events."""
    shares = np.concatenate([[0], (np.arange(len(steps_px) + 1) + 0.5) / (len(steps_px) + 1), [1]])
    places_px = np.cumsum(np.vstack([[0, 0], steps_px[0] / 2, steps_px, steps_px[-1] / 2]), axis=0)
    knots = int(np.clip(np.hypot(*steps_px.T).sum() / KNOT_PX / (1 - TIME_SHARE), 12, MOST_KNOTS))
    knots = min(knots, max(len(events) // FEWEST_IN_SLICE, 2))
    times_us = np.linspace(*span_us, 50 * knots)
    counted = np.searchsorted(events.t_us, times_us) / len(events)
    clock = TIME_SHARE * np.linspace(0, 1, len(times_us)) + (1 - TIME_SHARE) * counted
    knots_us = np.interp(np.linspace(0, clock[-1], knots + 1), clock, times_us)
    for _ in range(3):
        knots_us = _with_corners(knots_us, events.t_us)
    counted = np.searchsorted(events.t_us, knots_us) / len(events)
    return Trajectory(knots_us, Trajectory(shares, places_px).at(counted))


def _with_corners(knots_us: NDArray[Any], t_us: NDArray[Any]) -> NDArray[Any]:
    """A further knot wherever the event rate jumps between two, as it does when a stage starts or stops."""
    times_us = np.linspace(knots_us[:-1], knots_us[1:], 65, axis=1)
    counts = np.searchsorted(t_us, times_us)
    strays = np.abs(counts - np.linspace(counts[:, 0], counts[:, -1], 65, axis=1))
    least = np.maximum(CORNER * len(t_us) / len(knots_us), 2 * np.sqrt(counts[:, -1] - counts[:, 0]))
    corners_us = times_us[np.arange(len(strays)), strays.argmax(axis=1)]
    return np.union1d(knots_us, corners_us[strays.max(axis=1) > least])


def _weights(events: Events, path: Trajectory) -> NDArray[np.float32]:
    """Each event counts as its polarity times the direction of travel, so that a way back does not cancel."""
    headings = np.diff(path.xy_px, axis=0)
    headings /= np.maximum(np.hypot(*headings.T), 1e-6)[:, None]
    before, _ = between_knots(path.t_us, events.t_us)
    return (headings[before].T * np.where(events.on, 1, -1)).astype(np.float32, order="C")


def _sharpen(events: Events, path: Trajectory, cell_px: float, iterations: int) -> tuple[Trajectory, float]:
    """The path nearby with the most contrast, and its score."""
    before, part = between_knots(path.t_us, events.t_us)
    weights = _weights(events, path)
    knots, bending = len(path.t_us), bends(path.t_us, events.t_us)

    def cost(steps_px: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        xy_px = np.cumsum(steps_px.reshape(-1, 2), axis=0)
        x, y = warp(events, Trajectory(path.t_us, xy_px))
        total, *slopes = (a + b for a, b in zip(*(contrast(w, x, y, cell_px) for w in weights), strict=True))
        total += 1e-9
        pulls = [
            np.bincount(before, slope * (1 - part), knots) + np.bincount(before + 1, slope * part, knots)
            for slope in slopes
        ]
        bent = bending @ xy_px
        gradient = np.transpose(pulls) / total + 2 * ROUGHNESS / knots * (bending.T @ bent)
        value = -np.log(total) + ROUGHNESS / knots * np.square(bent).sum()
        return value, np.cumsum(gradient[::-1], axis=0)[::-1].ravel()

    start = np.diff(path.xy_px, axis=0, prepend=0).ravel()
    bounds = optimize.Bounds(start - REACH_PX, start + REACH_PX)
    found = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxfun": iterations})
    return Trajectory(path.t_us, np.cumsum(found.x.reshape(-1, 2), axis=0)), np.exp(-found.fun) / len(
        events
    ) ** 2
