"""Follow every line through a stream of kymographs, a block at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.flow.aliasing import is_aliased
from evrig.analysis.flow.cells import cell_rows, site_level
from evrig.analysis.flow.kymographs import Kymographs
from evrig.analysis.flow.velocimetry import MARGIN_HOPS, streak_speeds
from evrig.analysis.kernels.streams import read_ahead
from evrig.recordings.errors import BadInput

BLOCK_HOPS = 100
MAX_BLOCK_VALUES = 150_000_000
LEAST_HOP_ROWS = 4
FLICKER_UM = 40  # over a longer line, what changes all along it at once is flicker and no cell
LONGEST_STEP_UM = 4.0  # from row to row; with more, cells slip past uncounted
COUNTING_CONFIDENCE = 0.45  # with less, noise passes for cells
SHOWN_ROW_S = 0.001
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trace:
    """One line, hop by hop."""

    time_s: Floats
    hop_s: float
    speed_mm_s: Floats  # NaN where no flow is seen
    confidence: Floats
    energy: Floats
    cells: Floats  # that pass the line's middle; NaN where they cannot be counted
    aliased: NDArray[np.bool_]  # where streaks were seen, but the frames are too slow to tell their speed
    excerpt: NDArray[np.float32]  # of the kymograph, [time, place]
    excerpt_s: tuple[float, float]

    @property
    def flowing(self) -> NDArray[np.bool_]:
        return np.isfinite(self.speed_mm_s)

    @property
    def mean_mm_s(self) -> float:
        return float(self.speed_mm_s[self.flowing].mean()) if self.flowing.any() else np.nan

    @property
    def flux_cells_s(self) -> float:
        """While it flows."""
        cells = self.cells[self.flowing & np.isfinite(self.cells)]
        return float(cells.mean() / self.hop_s) if 2 * len(cells) > self.flowing.sum() else np.nan

    def reversed(self) -> "Trace":
        return replace(self, speed_mm_s=-self.speed_mm_s, excerpt=self.excerpt[:, ::-1])


def hop_rows_of(window_ms: float, row_s: float) -> int:
    return max(round(window_ms / 2000 / row_s), LEAST_HOP_ROWS)


def trace_lines(
    source: Kymographs,
    window_ms: float,
    excerpt_s: tuple[float, float] = (0, 0),
    progress: Callable[[float], None] = lambda fraction: None,
) -> list[Trace]:
    if not source.spans:
        return []
    hop_rows = hop_rows_of(window_ms, source.row_s)
    if min((BLOCK_HOPS + 3 * MARGIN_HOPS) * hop_rows, source.rows) * len(source.gains) > MAX_BLOCK_VALUES:
        raise BadInput(
            f"{len(source.gains)} px of lines are too many for windows of {window_ms:g} ms; shorten either"
        )
    excerpt = _Excerpt(source, excerpt_s)
    parts = []
    with ThreadPoolExecutor(2) as pool:
        for block, first, own in read_ahead(_with_margins(source.blocks, hop_rows)):
            measure = partial(_measure, source, block, hop_rows)
            parts.append(np.array(list(pool.map(measure, source.spans)))[..., own])
            excerpt.take(block, first)
            progress((first + len(block)) / source.rows)
    by_line = np.concatenate(parts, axis=-1)[..., : max(round(source.rows / hop_rows), 1)]
    hop_s, mm_s = hop_rows * source.row_s, source.um_per_px / 1000 / source.row_s
    time_s = source.first_s + (np.arange(by_line.shape[-1]) + 0.5) * hop_s
    return [
        Trace(
            time_s,
            hop_s,
            speeds * mm_s,
            sure,
            energy,
            cells,
            aliased > 0,
            excerpt.rows[:, span],
            excerpt.span_s,
        )
        for (speeds, sure, energy, cells, aliased), span in zip(by_line, source.spans, strict=True)
    ]


def _measure(source: Kymographs, block: NDArray[Any], hop_rows: int, span: slice) -> Floats:
    kymograph = np.multiply(block[:, span], source.gains[span], dtype=np.float32)
    if kymograph.shape[1] * source.um_per_px >= FLICKER_UM:
        kymograph -= kymograph.mean(axis=1, keepdims=True)
    speeds = streak_speeds(kymograph, hop_rows)
    fastest_px = source.fastest_mm_s * 1000 * source.row_s / source.um_per_px
    aliased = is_aliased(kymograph, speeds.px_per_row, hop_rows, fastest_px, source.um_per_px)
    speeds.px_per_row[aliased], speeds.confidence[aliased] = np.nan, 0
    passing = cell_rows(site_level(kymograph, source.um_per_px, source.of_events), source.row_s)
    cells = np.bincount(passing // hop_rows, minlength=len(speeds.energy)).astype(float)
    found = np.isfinite(speeds.px_per_row)
    if found.any() and (
        np.median(np.abs(speeds.px_per_row[found])) * source.um_per_px > LONGEST_STEP_UM
        or np.median(speeds.confidence[found]) < COUNTING_CONFIDENCE
    ):
        cells[:] = np.nan
    return np.array([*speeds, cells, aliased])


def _with_margins(blocks: Iterator[NDArray[Any]], hop_rows: int) -> Iterator[tuple[NDArray[Any], int, slice]]:
    """Overlapping stretches: their rows, the number of the first, and the hops that each answers for."""
    held: list[NDArray[Any]] = []
    count = first = before = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while count >= (before + BLOCK_HOPS + 3 * MARGIN_HOPS) * hop_rows:  # so that the last is no sliver
            rows = np.concatenate(held) if len(held) > 1 else held[0]
            stop = before + BLOCK_HOPS
            yield rows[: (stop + MARGIN_HOPS) * hop_rows], first, slice(before, stop)
            dropped = (stop - MARGIN_HOPS) * hop_rows
            held, count, first, before = [rows[dropped:]], count - dropped, first + dropped, MARGIN_HOPS
    yield np.concatenate(held), first, slice(before, None)


class _Excerpt:
    """Some seconds of all kymographs, in rows of about 1 ms."""

    def __init__(self, source: Kymographs, wanted_s: tuple[float, float]) -> None:
        self._source = source
        self._summed = max(round(SHOWN_ROW_S / source.row_s), 1)
        start, stop = (round((time_s - source.first_s) / source.row_s) for time_s in wanted_s)
        self._start = min(max(start, 0), source.rows - 1)
        count = max((min(stop, source.rows) - self._start) // self._summed, 1)
        self.rows = np.zeros((count, len(source.gains)), np.float32)
        from_s = source.first_s + self._start * source.row_s
        self.span_s = from_s, from_s + count * self._summed * source.row_s

    def take(self, block: NDArray[Any], first: int) -> None:
        low = max(-(-(first - self._start) // self._summed), 0)
        high = min((first + len(block) - self._start) // self._summed, len(self.rows))
        if low < high:
            rows = block[self._start - first + low * self._summed :][: (high - low) * self._summed]
            sums = rows.reshape(high - low, self._summed, -1).sum(axis=1, dtype=np.float32)
            self.rows[low:high] = sums * self._source.gains
