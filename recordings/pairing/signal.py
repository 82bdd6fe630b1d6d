"""Where a stack's clock lies on the event camera's, from what both cameras saw.

From one frame to the next, the mean of log brightness changes as ON less OFF events do, and the mean size of
the change follows the count of all events. Both are correlated at every offset.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording

BINS_PER_FRAME = 20
MAX_BINS = 4_000_000
MIN_FRAMES = 12
MIN_CORRELATION = 0.5
MIN_LEAD = 3.0  # standard errors of Fisher's z, over the best other offset
MAX_DRIFT = 300e-6
Array = NDArray[np.float64]


class Match(NamedTuple):
    offset_us: float
    drift_ppm: float
    correlation: float
    lag_us: float  # how late the frames may be placed, since events trail the light

    def to_us(self, own_us: NDArray[np.int64]) -> NDArray[np.int64]:
        return round(self.offset_us) + np.rint(own_us * (1 + self.drift_ppm / 1e6)).astype(np.int64)


def match_signal(events: Recording, stack: Recording, own_us: NDArray[np.int64], exposure_us: float) -> Match:
    """`own_us` are the frames' times from the first. Raises BadInput unless one offset clearly fits best."""
    if len(own_us) < MIN_FRAMES or not events.counts.events:
        raise BadInput(f"a common signal needs events, and {MIN_FRAMES} frames or more")
    period_us, (start_us, stop_us) = float(np.median(np.diff(own_us))), events.span_us
    bin_us = max(round(period_us / BINS_PER_FRAME), int(stop_us - start_us + own_us[-1]) // MAX_BINS + 1)
    period = max(round(period_us / bin_us), 1)
    of_events = _event_changes(events, bin_us, period, min(max(round(exposure_us / bin_us), 1), period))
    if of_events.shape[1] < (MIN_FRAMES - 1) * period:
        raise BadInput(f"the events last less than {MIN_FRAMES} frames")
    at = np.rint(own_us[:-1] / bin_us).astype(int)
    of_frames = _frame_changes(stack)
    curves = [_correlations(ours, theirs, at) for ours, theirs in zip(of_events, of_frames, strict=True)]
    kind = int(np.argmax([_evidence(*curve).max() for curve in curves]))
    correlation, overlap = curves[kind]
    evidence = _evidence(correlation, overlap)
    best = int(evidence.argmax())
    if correlation[best] < MIN_CORRELATION:
        raise BadInput(f"they share no clear signal (the best correlation is {correlation[best]:.2f})")
    around = np.pad(correlation, 1)
    peaks = np.flatnonzero((correlation > around[:-2]) & (correlation >= around[2:]))
    rivals = peaks[np.abs(peaks - best) > period]
    z = np.arctanh(correlation.clip(-0.995, 0.995))
    if ((z[best] - z[rivals]) * np.sqrt(overlap[best] - 3) < MIN_LEAD).any():
        raise BadInput("their common signal fits at several offsets, as a repeating or weak one does")
    lag = best - at[-1]
    offset, drift = _refined(of_events[kind], of_frames[kind], at, lag, period)
    # A pixel loses a threshold at each reversal, so the slower the signal, the further its events trail.
    low = np.flatnonzero(around < correlation[best] / 2) - 1
    width = low[low > best].min() - low[low < best].max()
    return Match(start_us + offset * bin_us, drift * 1e6, float(correlation[best]), float(width * bin_us / 4))


def _evidence(correlation: Array, overlap: Array) -> Array:
    return np.arctanh(correlation.clip(-0.9999, 0.9999)) * np.sqrt(np.maximum(overlap - 3, 0))


def _event_changes(events: Recording, bin_us: int, period: int, exposure: int) -> Array:
    """[signed or all, bin]: what an exposure from that bin on and the next one would differ by."""
    start_us, stop_us = events.span_us
    counts = np.zeros((-(-(stop_us - start_us) // bin_us), 2))
    for chunk in events.events(start_us, stop_us):
        places = (chunk.t_us - start_us) // bin_us * 2 + chunk.on
        found = np.bincount(places - places.min())
        counts.reshape(-1)[places.min() :][: len(found)] += found
    off, on = counts.T
    rates = np.array([on - off, on + off])
    rates -= rates.mean(axis=1, keepdims=True)
    exposed = np.pad((rates.cumsum(axis=1) - rates / 2).cumsum(axis=1), [(0, 0), (1, 0)])
    levels = exposed[:, exposure:] - exposed[:, :-exposure]
    return levels[:, period:] - levels[:, :-period]


def _frame_changes(stack: Recording) -> Array:
    changes, before = [], None
    for image in stack.images():
        step = max(min(image.shape) // 128, 1)  # blocks average the photon noise away
        rows, columns = image.shape[0] // step, image.shape[1] // step
        blocks = image[: rows * step, : columns * step].reshape(rows, step, columns, step).mean(axis=(1, 3))
        level = np.log(np.maximum(np.nan_to_num(blocks), 0) + 1e-3 * np.abs(np.nanmean(blocks)) + 1e-12)
        if before is not None:
            changes.append(((level - before).mean(), np.abs(level - before).mean()))
        before = level
    return np.array(changes).T


def _correlations(dense: Array, samples: Array, at: NDArray[np.int64]) -> tuple[Array, Array]:
    """Pearson's r, and the samples that it rests on, where `at[-1]` falls on bin 0, 1, ... of `dense`."""
    dense, samples = ((values - values.mean()) / (values.std() or 1) for values in (dense, samples))
    offsets = len(dense) + int(at[-1])
    padded = 1 << offsets.bit_length()

    def sums(of_dense: Array, of_samples: Array) -> Array:
        spectra = (np.fft.rfft(values, padded) for values in (of_dense, np.bincount(at, of_samples)[::-1]))
        return np.fft.irfft(np.multiply(*spectra), padded)[:offsets]

    ones = np.ones_like(dense)
    overlap = np.rint(sums(ones, samples**0))
    count = np.maximum(overlap, 1)
    mean_d, mean_s = sums(dense, samples**0) / count, sums(ones, samples) / count
    spread_d, spread_s = (
        sums(dense**2, samples**0) / count - mean_d**2,
        sums(ones, samples**2) / count - mean_s**2,
    )
    usable = (overlap >= max(overlap.max() / 2, 4)) & (np.minimum(spread_d, spread_s) > 1e-6)
    covariance = sums(dense, samples) / count - mean_d * mean_s
    return np.where(usable, covariance / np.sqrt(np.where(usable, spread_d * spread_s, 1)), 0), overlap


def _refined(
    dense: Array, samples: Array, at: NDArray[np.int64], lag: int, period: int
) -> tuple[float, float]:
    """Offset in bins, and drift, which is sought only where it could add up to a bin."""
    inside = (at + lag >= 0) & (at + lag < len(dense))
    at, samples = at[inside], samples[inside]
    middle, steps = at.mean(), min(int(MAX_DRIFT * np.ptp(at)), 20)

    def fit(candidate: tuple[float, float]) -> float:
        places = at + candidate[0] + candidate[1] * (at - middle)
        below = np.clip(places.astype(int), 0, len(dense) - 2)
        values = dense[below] + (places - below).clip(0, 1) * (dense[below + 1] - dense[below])
        return float((values - values.mean()) @ samples / (values.std() or 1))

    shifts = lag + np.linspace(-1, 1, 41) * max(period / 4, MAX_DRIFT * np.ptp(at) / 2)
    drifts = np.linspace(-MAX_DRIFT, MAX_DRIFT, 2 * steps + 1) if steps else [0.0]
    shift, drift = max(((shift, drift) for shift in shifts for drift in drifts), key=fit)
    return float(shift - drift * middle), float(drift)
