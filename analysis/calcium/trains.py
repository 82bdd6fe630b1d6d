"""Each pixel's events in time order, at four bytes an event, and their accumulation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evrig.analysis.kernels.binning import count_image, label_counts
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.stated import settled_span_us
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

MAX_EVENTS = 1_000_000_000
LONGEST_SETTLING_MS = 1000
SWITCH_ON_EVENTS = 3  # more ON than OFF, for each pixel that fires
Pixels = NDArray[np.intp]  # flat indices
Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Trains:
    """Pixel u's events are `codes[starts[u]:starts[u + 1]]`, each 2 x tick + ON. Masked pixels have none."""

    shape: tuple[int, int]
    duration_s: float
    tick_s: float
    settled_s: float  # earlier events came from switching the light on, and are left out
    starts: NDArray[np.int64]
    codes: NDArray[np.uint32]
    masked: Mask
    steps: NDArray[np.float32]  # [OFF or ON, pixel]: the change of ln I that makes an event, both positive

    @classmethod
    def read(cls, recording: Recording, steps: Array, known_hot: Mask | None = None) -> Self:
        start_us, stop_us = recording.span_us
        settling_ms = _settling_ms(recording)  # it finds none under modulated light
        settled_us = start_us + 1000 * settling_ms if settling_ms else settled_span_us(recording)[0]
        counts = count_image(recording.events(settled_us, stop_us), recording.shape).sum(axis=0)
        masked = hot_pixels(counts, recording.duration_s) | (False if known_hot is None else known_hot)
        starts = np.concatenate([[0], np.cumsum(counts * ~masked, dtype=np.int64)])
        if starts[-1] > MAX_EVENTS:
            raise BadInput(f"{recording.path} has {starts[-1]} events, and {MAX_EVENTS} is the most; cut it")
        tick_us = (stop_us - start_us) // 2**31 + 1
        codes, ends = np.empty(starts[-1], np.uint32), starts[:-1].copy()
        for events in recording.events(settled_us, stop_us):
            _file(codes, ends, masked, start_us, tick_us, *events.in_time_order().columns())
        steps = np.broadcast_to(steps, (2, *recording.shape)).reshape(2, -1).astype(np.float32)
        times_s = recording.duration_s, tick_us / 1e6, (settled_us - start_us) / 1e6
        return cls(recording.shape, *times_s, starts, codes, masked, steps)

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def unmasked(self, pixels: Pixels) -> Pixels:
        return pixels[~self.masked.flat[pixels]]

    def of(self, pixels: Pixels) -> tuple[Array, Array, Array]:
        """These pixels' events, one pixel after another: where each starts, times in seconds, and signs."""
        counts = self.counts[pixels]
        starts = np.concatenate([[0], np.cumsum(counts)])
        codes = self.codes[np.repeat(self.starts[pixels] - starts[:-1], counts) + np.arange(starts[-1])]
        return starts, (codes >> 1) * self.tick_s, 2.0 * (codes & 1) - 1

    def increments(self, edges_s: Array) -> Any:
        """The change of ln I that the events between successive edges add up to, as a sparse [pixel, bin]."""
        bins = np.searchsorted(edges_s[1:-1], (self.codes >> 1) * self.tick_s, "right").astype(np.int32)
        off, on = np.repeat(self.steps, self.counts, axis=1)
        parts = np.where(self.codes & 1, on, -off), bins, self.starts.astype(np.int32)
        increments = sparse.csr_array(parts, (self.masked.size, len(edges_s) - 1))
        increments.sum_duplicates()
        return increments

    def levels(self, pixels: Pixels, bins_s: Array, groups: Array | None = None) -> NDArray[np.float32]:
        """Accumulated ln I less its least-squares line, averaged over each bin (rows of start and stop).

        The result is [pixel, bin]; with `groups`, which names a row for each pixel, the rows hold sums.
        """
        groups = np.arange(len(pixels)) if groups is None else groups
        sums = np.zeros((int(groups.max(initial=-1)) + 1, len(bins_s)), np.float32)
        lower, upper = np.ascontiguousarray(np.transpose(bins_s), float) / self.tick_s
        pixels, groups = (np.ascontiguousarray(each, np.intp) for each in (pixels, groups))
        ticks = self.duration_s / self.tick_s
        _add_levels(sums, groups, pixels, self.starts, self.codes, self.steps, lower, upper, ticks)
        return sums


def _settling_ms(recording: Recording) -> int:
    """How long the pixels take to climb out of darkness, if the light came on as the recording began."""
    start_us, bins = recording.span_us[0], int(min(LONGEST_SETTLING_MS, recording.duration_s * 500))
    if bins < 10:
        return 0
    early = list(recording.events(start_us, start_us + 1000 * bins))
    off, on = count_image(early, recording.shape)
    climbed = on - off >= SWITCH_ON_EVENTS
    if not climbed.sum() > np.count_nonzero(on + off) / 10:
        return 0
    off, on = label_counts(early, climbed, start_us, 1000, bins)[0]
    if (on - off)[: bins // 10].sum() < 0.7 * np.abs(on - off).sum():
        return 0
    # The burst dies away exponentially. It is over when 5 ms bring events to under a hundredth of its pixels.
    rate = np.convolve(on - off, np.ones(5))[4:]
    calm = np.flatnonzero((rate < climbed.sum() / 100) & (np.arange(bins) > rate.argmax()))
    return int(min(2 * calm[0], bins)) if len(calm) else bins


@numba.njit(cache=True, nogil=True)
def _file(
    codes: Any, ends: Any, masked: Any, start_us: int, tick_us: int, t_us: Any, x: Any, y: Any, on: Any
) -> None:
    for i in range(len(t_us)):
        if not masked[y[i], x[i]]:
            pixel = np.int64(y[i]) * masked.shape[1] + np.int64(x[i])
            codes[ends[pixel]] = 2 * ((t_us[i] - start_us) // tick_us) + on[i]
            ends[pixel] += 1


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_levels(
    sums: Any,
    groups: Any,
    pixels: Any,
    starts: Any,
    codes: Any,
    steps: Any,
    lower: Any,
    upper: Any,
    ticks: float,
) -> None:
    """Each event adds a step, noted as its difference from bin to bin, so the cost follows the events."""
    bins = len(lower)
    lines = np.zeros((len(sums), 2))
    per_tick = bins / max(upper[-1] - lower[0], 1)
    for place, pixel in enumerate(pixels):
        row, mean, slope = sums[groups[place]], 0.0, 0.0
        for code in codes[starts[pixel] : starts[pixel + 1]]:
            tick, step = float(code >> 1), steps[1, pixel] if code & 1 else -steps[0, pixel]
            share = tick / ticks
            mean += step * (1 - share)
            slope += step * 6 * share * (1 - share)
            now = min(max(int((tick - lower[0]) * per_tick), 0), bins)  # right at once where bins are even
            while now > 0 and upper[now - 1] > tick:
                now -= 1
            while now < bins and upper[now] <= tick:
                now += 1
            if now < bins:
                part = step * min((upper[now] - tick) / (upper[now] - lower[now]), 1)
                row[now] += part
                if now + 1 < bins:
                    row[now + 1] += step - part
        lines[groups[place], 0] += mean
        lines[groups[place], 1] += slope
    middles = (lower + upper) / (2 * ticks) - 0.5
    for group in range(len(sums)):
        level = 0.0
        for now in range(bins):
            level += sums[group, now]
            sums[group, now] = level - lines[group, 0] - lines[group, 1] * middles[now]
