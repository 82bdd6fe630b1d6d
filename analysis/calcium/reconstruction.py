"""What every method gives, and the plain one: accumulation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evrig.analysis.calcium.trains import Array, Pixels, Trains
from evrig.recordings.registry import Registry

if TYPE_CHECKING:
    from evrig.analysis.calcium import Calcium

VALUES_AT_ONCE = 2**22
METHODS = Registry(
    "calcium method",
    "evrig.calcium_methods",
    {
        "likelihood": "evrig.analysis.calcium.likelihood:Likelihood",
        "inf": "evrig.analysis.calcium.inf:Inf",
        "accumulate": "evrig.analysis.calcium.reconstruction:Accumulation",
        "evinr": "evrig.analysis.calcium.evinr:EvInr",
        "evflownet": "evrig.analysis.calcium.evflownet:EvFlowNet",
    },
)


@dataclass(frozen=True)
class Job:
    trains: Trains
    rois: Sequence[Pixels]  # without masked pixels
    params: "Calcium"
    progress: Callable[[float], None]


class Reconstruction(ABC):
    """Making one fits it. Bins are rows of start and stop in seconds, in order, and do not overlap."""

    def __init__(self, job: Job) -> None:
        self.trains, self.rois = job.trains, job.rois
        self.numbers: dict[str, float] = {}
        self.losses: list[float] = []

    @abstractmethod
    def levels(self, pixels: Pixels, bins_s: Array) -> Array:
        """ln I less each pixel's own constant, as [pixel, bin]."""

    def trace(self, roi: int, bins_s: Array) -> Array:
        return mean_dff(lambda part: self.levels(self.rois[roi][part], bins_s), len(self.rois[roi]), bins_s)

    def traces(self, bins_s: Array) -> Array:
        """ΔF/F₀ as [ROI, bin]. NaN for an ROI whose pixels are all masked."""
        return np.array([self.trace(roi, bins_s) for roi in range(len(self.rois))]).reshape(-1, len(bins_s))

    def level_sds(self, bins_s: Array) -> Array | None:
        """Of each ROI's ln I, as [ROI, bin], from a method that knows them."""
        return None

    def rescale(self, factor: float) -> None:
        """For thresholds that turn out to be `factor` times those stated."""
        self.trains.steps[:] *= factor


class Accumulation(Reconstruction):
    def levels(self, pixels: Pixels, bins_s: Array) -> Array:
        return self.trains.levels(pixels, bins_s)


def even_bins(duration_s: float, rate_hz: float) -> Array:
    """A last bin that is less than half full is left out."""
    edges_s = np.minimum(np.arange(max(round(duration_s * rate_hz), 1) + 1) / rate_hz, duration_s)
    return np.column_stack([edges_s[:-1], edges_s[1:]])


def without_line(rows: Array, times: Array | None = None) -> Array:
    """Each less its least-squares line. Without times, the samples are evenly spaced."""
    times = np.arange(rows.shape[1]) if times is None else times
    since = times - times.mean()
    return rows - rows.mean(axis=1, keepdims=True) - np.outer(rows @ since / (since @ since), since)


def correlation(own: Array, other: Array) -> Array:
    """The sum of own[t + lag] other[t], for each lag. Negative lags index from the end."""
    size = 1 << (2 * len(own)).bit_length()
    return np.fft.irfft(np.fft.rfft(own, size) * np.fft.rfft(other, size).conj())


def light(levels: Array) -> Array:
    return np.exp(np.clip(levels, -20, 20))


def dff(levels: Array) -> Array:
    """F₀ is each pixel's mean over time."""
    brightness = light(levels)
    return brightness / brightness.mean(axis=-1, keepdims=True) - 1


def mean_dff(levels: Callable[[slice], Array], pixels: int, bins_s: Array) -> Array:
    """Over pixels, a block of them at a time."""
    if not pixels:
        return np.full(len(bins_s), np.nan)
    block = max(VALUES_AT_ONCE // len(bins_s), 1)
    parts = (dff(levels(slice(first, first + block))).sum(axis=0) for first in range(0, pixels, block))
    return sum(parts, np.zeros(len(bins_s))) / pixels


def bin_means(knots_s: Array, values: Array, bins_s: Array) -> Array:
    """Of the broken line through `values` [row, knot], which is level beyond its ends."""
    widths_s = np.diff(knots_s)
    areas = np.cumsum(widths_s * (values[:, 1:] + values[:, :-1]) / 2, axis=1, dtype=float)
    areas = np.column_stack([np.zeros(len(values)), areas])
    inside_s = np.clip(bins_s, knots_s[0], knots_s[-1])
    before = np.clip(np.searchsorted(knots_s, inside_s) - 1, 0, len(knots_s) - 2)
    since_s = inside_s - knots_s[before]
    there = values[:, before] + (values[:, before + 1] - values[:, before]) * since_s / widths_s[before]
    until = areas[:, before] + since_s * (values[:, before] + there) / 2 + (bins_s - inside_s) * there
    return ((until[..., 1] - until[..., 0]) / (bins_s[:, 1] - bins_s[:, 0])).astype(np.float32)
