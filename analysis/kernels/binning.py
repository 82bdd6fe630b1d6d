"""Count events by pixel, by time, and by both."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask

MAX_BINS = 20_000_000
SPLIT_EVENTS = 2**19  # from here on, a second thread pays
Counts = NDArray[np.int32]


def bin_count(start_us: int, stop_us: int, bin_us: int) -> int:
    """Bins lie on a fixed grid from the start. The last may be partial."""
    bins = -(-(stop_us - start_us) // bin_us)
    if bins > MAX_BINS:
        raise BadInput(
            f"bins of {bin_us / 1000:g} ms would number {bins}, and {MAX_BINS} is the most; widen them"
        )
    return bins


def count_image(chunks: Iterable[Events], shape: tuple[int, int]) -> Counts:
    """Indexed [polarity, y, x], OFF first."""
    counts = np.zeros((2, *shape), np.int32)
    other = None
    with ThreadPoolExecutor(1) as helper:
        for events in chunks:
            if len(events) < SPLIT_EVENTS:
                add_counts(counts, events)
                continue
            other = np.zeros_like(counts) if other is None else other
            second_half = helper.submit(add_counts, other, events[len(events) // 2 :])
            add_counts(counts, events[: len(events) // 2])
            second_half.result()
    return counts if other is None else counts + other


def add_counts(counts: Counts, events: Events) -> None:
    if _add_counts(counts.reshape(-1), *counts.shape[1:], events.x, events.y, events.on.view(np.uint8)):
        raise BadInput(f"events lie outside the {counts.shape[2]} x {counts.shape[1]} pixels")


@numba.njit(cache=True, nogil=True)
def _add_counts(counts: Any, height: int, width: int, x: Any, y: Any, on: Any) -> bool:
    """Places are worked out a block at a time, in a loop that vectorizes, and only then added to."""
    places = np.empty(1024, np.uint32)
    columns, rows, plane = np.uint32(width), np.uint32(height), np.uint32(width * height)
    for start in range(0, len(x), len(places)):
        xs, ys, ons = x[start : start + 1024], y[start : start + 1024], on[start : start + 1024]
        outside: Any = False
        for i in range(len(xs)):
            places[i] = np.uint32(ons[i] != 0) * plane + np.uint32(ys[i]) * columns + np.uint32(xs[i])
            outside |= (np.uint32(xs[i]) >= columns) | (np.uint32(ys[i]) >= rows)
        if outside:
            return True
        for i in range(len(xs)):
            counts[places[i]] += 1
    return False


def label_counts(
    chunks: Iterable[Events], labels: NDArray[Any], start_us: int, bin_us: int, bins: int
) -> NDArray[np.int64]:
    """Events in each labelled region and time bin, indexed [label - 1, polarity, bin]. Label 0 is left out."""
    labels = np.ascontiguousarray(labels, np.int32)
    counts = np.zeros((max(int(labels.max()), 1), 2, bins), np.int64)
    for events in chunks:
        _add_label_counts(counts, labels, start_us, bin_us, *events.columns())
    return counts


@numba.njit(inline="always")
def _bin_of(since_us: int, bin_us: int, last: int) -> int:
    """Most events lie in the bin of the one before, which saves a division."""
    return last if 0 <= since_us - last * bin_us < bin_us else since_us // bin_us


@numba.njit(cache=True, nogil=True)
def _add_label_counts(
    counts: Any, labels: Any, start_us: int, bin_us: int, t_us: Any, x: Any, y: Any, on: Any
) -> None:
    now = 0
    for i in range(len(t_us)):
        now = _bin_of(t_us[i] - start_us, bin_us, now)
        label = labels[y[i], x[i]]
        if label > 0 and 0 <= now < counts.shape[2]:
            counts[label - 1, int(on[i]), now] += 1


def time_bins(chunks: Iterable[Events], start_us: int, bin_us: int, bins: int) -> Iterator[Events]:
    """The events of each bin in turn, empty bins too."""
    now, parts = 0, []
    for events in chunks:
        events = events.in_time_order().between(start_us, start_us + bins * bin_us)
        while len(events):
            cut = int(np.searchsorted(events.t_us, start_us + (now + 1) * bin_us))
            parts.append(events[:cut])
            events = events[cut:]
            if len(events):
                yield Events.join(parts)
                now, parts = now + 1, []
    for _ in range(now, bins):
        yield Events.join(parts)
        parts = []


class AccumulationSpread:
    """The s.d. over time of each pixel's accumulated ON less OFF count, sampled at the end of each bin.

    A pixel's level is constant between its events, so the cost follows the events and not the bins.
    """

    def __init__(self, shape: tuple[int, int], start_us: int, bin_us: int, bins: int) -> None:
        self._grid = start_us, bin_us, bins
        self._state = np.zeros(
            (*shape, 4)
        )  # level, the bin since which it holds, its sum, the sum of its squares

    def add(self, events: Events) -> None:
        _add_levels(self._state, *self._grid, *events.columns())

    def sd(self) -> NDArray[np.float32]:
        level, since, total, squares = np.moveaxis(self._state, -1, 0)
        bins = self._grid[2]
        mean = (total + level * (bins - since)) / bins
        return np.sqrt(np.maximum((squares + level**2 * (bins - since)) / bins - mean**2, 0)).astype(
            np.float32
        )


@numba.njit(cache=True, nogil=True)
def _add_levels(
    state: Any, start_us: int, bin_us: int, bins: int, t_us: Any, x: Any, y: Any, on: Any
) -> None:
    now = 0
    for i in range(len(t_us)):
        now = _bin_of(t_us[i] - start_us, bin_us, now)
        if 0 <= now < bins:
            row, column = y[i], x[i]
            level, held = state[row, column, 0], now - state[row, column, 1]
            state[row, column, 0] = level + 2 * on[i] - 1
            state[row, column, 1] = now
            state[row, column, 2] += level * held
            state[row, column, 3] += level * level * held


def without(events: Events, masked: Mask) -> Events:
    return events[~masked[events.y, events.x]]
