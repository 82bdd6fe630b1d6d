"""Kymographs of events, frames and line scans, as one kind of stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.flow.lines import MAX_COLUMNS, Sampler
from evrig.analysis.flow.velocimetry import MIN_COLUMNS
from evrig.analysis.kernels.frames import frame_times_s
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording

SHORTEST_ROW_US, LONGEST_ROW_US = 200, 2000
MAX_ROWS = 100_000_000
BLOCK_ROWS = 1000


@dataclass(frozen=True)
class Kymographs:
    blocks: Iterator[NDArray[Any]]  # [row, column], with the lines side by side
    spans: list[slice]  # each line's columns
    gains: NDArray[np.float32]  # of each column
    rows: int
    row_s: float
    first_s: float  # when the first row begins
    um_per_px: float
    of_events: bool  # rows then hold changes of brightness
    fastest_mm_s: float = 0  # of frames, in which flow up to this speed must not pass for a slower one


def event_row_us(events: Events) -> int:
    """A whole number of the camera's ticks, or rows would beat against its readout."""
    steps_us = np.diff(np.unique(events.t_us[:200_000]))
    tick_us = min(int(steps_us.min()), LONGEST_ROW_US) if len(steps_us) > 1 else 1
    return tick_us * -(-SHORTEST_ROW_US // tick_us)


def of_events(
    chunks: Iterable[Events], sampler: Sampler, row_us: int, um_per_px: float, span_us: tuple[int, int]
) -> Kymographs:
    """Of events that lie within the span. Time counts from its start."""
    start_us, stop_us = span_us
    rows = -(-(stop_us - start_us) // row_us)
    if rows > MAX_ROWS:
        raise BadInput(
            f"the recording lasts {(stop_us - start_us) / 1e6:.0f} s, over {MAX_ROWS} rows; cut it"
        )

    def blocks() -> Iterator[NDArray[Any]]:
        done, block = 0, np.zeros((BLOCK_ROWS, sampler.columns), np.int16)
        for events in chunks:
            events = events.in_time_order()
            while True:
                cut = int(np.searchsorted(events.t_us, start_us + (done + BLOCK_ROWS) * row_us))
                sampler.add_events(block, events[:cut], start_us + done * row_us, row_us)
                if not len(events := events[cut:]):
                    break
                yield block
                done, block = done + BLOCK_ROWS, np.zeros_like(block)
        for first in range(done, rows, BLOCK_ROWS):
            yield block[: rows - first]
            block = np.zeros_like(block)

    return Kymographs(blocks(), sampler.spans, sampler.gains, rows, row_us / 1e6, 0, um_per_px, True)


def of_frames(recording: Recording, sampler: Sampler, um_per_px: float, fastest_mm_s: float) -> Kymographs:
    """A dropped frame keeps its place, filled with the mean of those before, so that streaks stay straight."""
    times_s = frame_times_s(recording)
    steps = np.maximum(np.rint(np.diff(times_s) / np.median(np.diff(times_s))), 1)
    if steps.sum() > 2 * len(steps):
        raise BadInput(f"over half of the frames of {recording.path} are missing from their even spacing")
    row_s = float((times_s[-1] - times_s[0]) / steps.sum())

    def blocks() -> Iterator[NDArray[Any]]:
        total = np.zeros(sampler.columns)
        for count, (frame, step) in enumerate(zip(recording.frames(), [*steps, 1], strict=True), 1):
            total += (row := sampler.row_of(frame.image))
            yield np.vstack([row, *[total / count] * int(step - 1)], dtype=np.float32)

    rows, first_s = int(steps.sum()) + 1, float(times_s[0] - row_s / 2)
    return Kymographs(
        blocks(), sampler.spans, sampler.gains, rows, row_s, first_s, um_per_px, False, fastest_mm_s
    )


def of_line_scan(recording: Recording, line_ms: float, um_per_px: float, fastest_mm_s: float) -> Kymographs:
    """Time runs down the rows, and on from page to page."""
    if not MIN_COLUMNS <= recording.width <= MAX_COLUMNS:
        raise BadInput(
            f"{recording.path} is {recording.width} px wide; a line scan has {MIN_COLUMNS} to {MAX_COLUMNS} px "
            "across, and time running down"
        )
    blocks = (np.nan_to_num(image, posinf=0, neginf=0) for image in recording.images())
    rows, gains = recording.height * recording.frame_count, np.ones(recording.width, np.float32)
    return Kymographs(
        blocks, [slice(0, recording.width)], gains, rows, line_ms / 1000, 0, um_per_px, False, fastest_mm_s
    )
