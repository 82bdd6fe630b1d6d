"""Traces cut at each pulse, and what follows from them: averages, tests and crosstalk."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from evrig.analysis.stimulation.traces import Array, Traces

PIXEL_LAG_S = 0.03  # how long dim event pixels may trail the light
NOISE_LAG_S = 0.1
RESTING_S = 0.3  # after a pulse, for which samples may add to its baseline
Chosen = NDArray[np.bool_]


@dataclass(frozen=True)
class Trials:
    """One camera's ΔF/F₀ around each pulse, less its level just before."""

    time_s: Array  # from the onset
    dff: Array  # [pulse, ROI, sample]; NaN where nothing was recorded
    during: Chosen  # the samples that see the pulse
    after: Chosen  # those between its end and the next
    noise: Array  # of one sample, for each ROI
    least_dff: float  # a smaller change is not measured
    from_frames: bool

    @classmethod
    def cut(
        cls, parts: Sequence[tuple[Traces, Array]], pulse_s: float, period_s: float, baseline_s: float
    ) -> "Trials":
        """`parts` holds each recording's traces and onsets."""
        traces = next(traces for traces, _ in parts if traces.dff.size)
        step_s, half_s = traces.step_s, traces.exposure_s / 2
        lag_s = 0 if half_s else min(PIXEL_LAG_S, (period_s - pulse_s) / 2)
        before = max(int(min(baseline_s, period_s - pulse_s - lag_s) / step_s + 0.01), 1)
        offsets = np.arange(-before, max(round(period_s / step_s), 1))
        time_s = offsets * step_s + (half_s or step_s)
        rows = []
        for traces, onsets_s in parts:
            padded = np.pad(traces.dff, ((0, 0), (0, 1)), constant_values=np.nan)
            places = np.rint(onsets_s / step_s).astype(int)[:, None] + offsets
            rows.append(padded[:, np.clip(places, -1, padded.shape[1] - 1)].swapaxes(0, 1))
        dff = np.concatenate(rows)
        dff -= mean(dff[..., :before], axis=-1)[..., None]
        during = (offsets >= 0) & (offsets * step_s < pulse_s + lag_s - 1e-4 * step_s)
        noise = _noise([traces for traces, _ in parts])
        return cls(time_s, dff, during, (offsets >= 0) & ~during, noise, traces.least_dff, half_s > 0)

    @cached_property
    def whole(self) -> Chosen:
        """The pulses that were recorded from their baseline to their end."""
        return np.asarray(np.isfinite(self.dff[:, 0, self.during]).all(axis=1))

    def average(self, chosen: Chosen) -> tuple[Array, Array]:
        """The mean and its standard error, by [ROI, sample]."""
        return mean(self.dff[chosen & self.whole], axis=0), standard_error(self.dff[chosen & self.whole])

    def peak(self, chosen: Chosen, lit: Sequence[int]) -> int:
        """The sample at which the lit ROIs are brightest. All are read there: their own peaks would be noise's."""
        course = self.average(chosen)[0][list(lit)].mean(axis=0)
        return int(np.where(self.during & np.isfinite(course), course, -np.inf).argmax())

    def rises(self, chosen: Chosen, lit: Sequence[int]) -> Array:
        """[pulse, ROI] at the lit ROIs' peak, by least squares on their course, so that every sample counts."""
        dff = self.dff[chosen & self.whole]
        # Where a ROI is back at rest after the pulse, those samples steady its baseline.
        resting = self.after & (self.time_s <= self.time_s[self.during][-1] + RESTING_S + 1e-9)
        level = np.nan_to_num(mean(dff[..., resting], axis=-1))
        is_back = np.abs(level.mean(axis=0)) < 3 * self.noise * np.sqrt(2 / len(dff))
        weight = resting.sum() / (resting.sum() + np.argmax(self.during))
        dff = dff[..., self.during] - (weight * is_back * level)[..., None]
        course = dff[:, list(lit)].mean(axis=(0, 1))
        shape = np.maximum(course / course.max(), 0) if course.max() > 0 else np.ones(len(course))
        return np.asarray(dff @ shape / (shape @ shape))


def mean(values: Array, axis: int) -> Array:
    """Of those that are not NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=axis)


def standard_error(values: Array) -> Array:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanstd(values, axis=0, ddof=1) / np.sqrt(np.isfinite(values).sum(axis=0))


def _noise(parts: Sequence[Traces]) -> Array:
    """From the smallest quarter of the changes over 100 ms, which no pulse or response touches."""
    traces = max(parts, key=lambda traces: traces.dff.size)
    lag = max(round(NOISE_LAG_S / traces.step_s), 1)
    changes = np.abs(traces.dff[:, lag:] - traces.dff[:, :-lag])
    changes = changes[:, np.isfinite(changes).all(axis=0)]
    spread = np.quantile(changes, 0.25, axis=1) / 0.45 if changes.size else 0
    return np.maximum(spread, traces.least_noise)


def p_of_rise(responses: Array, shams: Array) -> Array:
    """One-sided, for each ROI, from [trial, ROI]: Welch's t-test against two shams or more, else against zero."""
    groups = [responses, shams] if len(shams) >= 2 else [responses]
    variances = [standard_error(group) ** 2 for group in groups]
    rise = responses.mean(axis=0) - (shams.mean(axis=0) if len(shams) >= 2 else 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = sum(each**2 / (len(group) - 1) for each, group in zip(variances, groups, strict=True))
        return np.asarray(stdtr(sum(variances) ** 2 / spread, -rise / np.sqrt(sum(variances))))
