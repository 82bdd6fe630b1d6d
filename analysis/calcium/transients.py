"""Onset, amplitude and decay of each transient or spike in a trace."""

from typing import NamedTuple

import numpy as np
from skimage.morphology import h_maxima

from evrig.analysis.calcium.trains import Array

LEAST_AMPLITUDE = 0.04
TIMES_NOISE = 5
ONSET_SHARE = 0.2


class Transient(NamedTuple):
    onset_s: float
    peak_s: float
    amplitude_dff: float
    decay_s: float  # NaN where the next one, or the end, comes before it has halved, or no exponential fits


def find_transients(times_s: Array, trace: Array, noise: float, rise_bins: int) -> list[Transient]:
    """A transient rises clear of the noise, most of the way within `rise_bins`, and then falls."""
    least = max(LEAST_AMPLITUDE, TIMES_NOISE * noise)
    peaks = (np.flatnonzero(h_maxima(trace, least / 4)[1:-1]) + 1).tolist()
    feet = []
    for after, peak in zip([0, *peaks], peaks, strict=False):
        first = max(after, peak - 2 * rise_bins)
        feet.append(first + int(trace[first:peak].argmin()))
    kept = [
        (foot, peak) for foot, peak in zip(feet, peaks, strict=True) if trace[peak] - trace[foot] >= least
    ]
    found = []
    for (foot, peak), (until, _) in zip(kept, [*kept[1:], (len(trace) - 1, 0)], strict=False):
        amplitude = trace[peak] - trace[foot]
        level = trace[foot] + ONSET_SHARE * amplitude
        below = foot + np.flatnonzero(trace[foot:peak] <= level)[-1]
        onset_s = np.interp(level, trace[below : below + 2], times_s[below : below + 2])
        falling = slice(peak, until + 1)
        decay_s = _decay_s(times_s[falling], trace[falling], amplitude)
        found.append(Transient(float(onset_s), _vertex_s(times_s, trace, peak), float(amplitude), decay_s))
    return found


def _vertex_s(times_s: Array, trace: Array, peak: int) -> float:
    before, top, after = trace[peak - 1 : peak + 2]
    late = (after - before) / (2 * max(2 * top - before - after, 1e-12))
    return float(times_s[peak] + late * (times_s[peak] - times_s[peak - 1]))


def _decay_s(times_s: Array, fall: Array, amplitude: float) -> float:
    """The time constant of the best exponential, from just past the rounded peak."""
    halved = np.flatnonzero(fall <= fall[0] - amplitude / 2)
    if not len(halved) or len(fall) < 5:
        return np.nan
    used = slice(halved[0] // 4, max(6 * halved[0], 5))
    since_s, values = times_s[used] - times_s[used][0], fall[used] - fall[used].mean()
    decays_s = (times_s[halved[0]] - times_s[0]) * np.geomspace(0.3, 5, 80)
    shapes = np.exp(-since_s / decays_s[:, None])
    shapes -= shapes.mean(axis=1, keepdims=True)
    best = np.argmax(shapes @ values / np.linalg.norm(shapes, axis=1))
    return float(decays_s[best]) if 0 < best < len(decays_s) - 1 else np.nan
