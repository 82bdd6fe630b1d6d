"""Each ROI's ΔF/F₀ in one recording, from either camera, in Timeline time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.affine import Matrix, shift, warp_image
from evrig.analysis.kernels.binning import bin_count, count_image, label_counts
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.roi_traces import frame_means
from evrig.analysis.kernels.thresholds import thresholds_of
from evrig.analysis.stimulation.stimuli import Stimuli
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Mask

Array = NDArray[np.float64]
MAX_VALUES = 50_000_000
QUIET_S = 0.1


@dataclass(frozen=True)
class Traces:
    """Evenly spaced samples. A frame that was dropped is NaN."""

    time_s: Array  # of an exposure's middle, or a bin's end
    step_s: float
    exposure_s: float
    dff: Array  # [ROI, sample]
    least_noise: Array  # what counting allows, for each ROI
    least_dff: float = 0  # a smaller change is not measured


def frame_traces(
    recording: Recording, stimuli: Stimuli, to_frames: Matrix
) -> tuple[Traces | None, NDArray[Any]]:
    """With the mean frame, in event pixels. Pixels that ever saturate are left out; None if most of a ROI's do."""
    setup, sync, clock = recording.metadata.frames, recording.metadata.sync, recording.metadata.clock
    assert setup and sync and clock
    rois, shape = stimuli.rois.masks(), (setup.region.height, setup.region.width)
    to_region = shift(-setup.region.x, -setup.region.y) @ to_frames
    total, usable = np.zeros(shape), np.ones(shape, bool)
    for image in recording.images():
        total += image
        usable &= image < setup.full_scale
    mean = warp_image(total / recording.frame_count - setup.dark_counts, np.linalg.inv(to_region), rois.shape)
    means = frame_means(rois.pixels, rois.shape[1], to_region, usable)
    if not np.diff(means.indptr).all():
        return None, mean
    numbers = np.rint((recording.frame_times.t_us - clock.start_us) / (1e6 + clock.drift_ppm) / sync.period_s)
    counts, used = np.full((len(rois), int(numbers[-1]) + 1), np.nan), np.unique(means.indices)
    means = means[:, used]
    for number, image in zip(numbers.astype(int), recording.images(), strict=True):
        counts[:, number] = means @ image.ravel()[used] - setup.dark_counts
    time_s = sync.period_s * np.arange(counts.shape[1]) + setup.exposure_s / 2
    baseline = _baseline(time_s, counts, stimuli, max(QUIET_S, sync.period_s))
    whole_field = np.array([[stimuli.whole_field_counts[number]] for number in rois.numbers])
    dff = (counts - baseline) / np.maximum(whole_field if stimuli.dark else baseline, 1)
    return Traces(time_s, sync.period_s, setup.exposure_s, dff, np.zeros(len(rois))), mean


def unusable_pixels(recording: Recording) -> Mask:
    faulty = thresholds_of(recording, None).faulty
    hot = hot_pixels(count_image(recording.events(), recording.shape).sum(axis=0), recording.duration_s)
    return hot if faulty is None else hot | faulty


def roi_counts(recording: Recording, rois: Masks, masked: Mask, rate_hz: float) -> tuple[Array, Array]:
    """The bins' ends, and the events in them by [ROI, polarity, bin]."""
    clock, (start_us, stop_us), bin_us = recording.metadata.clock, recording.span_us, round(1e6 / rate_hz)
    assert clock
    bins = bin_count(start_us, stop_us, bin_us)
    if len(rois) * bins > MAX_VALUES:
        raise BadInput(f"{len(rois)} ROIs in {bins} bins are more than {MAX_VALUES} values; lower rate_hz")
    counts = np.zeros((len(rois), 2, bins))
    for layer in _without_overlap(rois):
        labels = np.zeros(rois.shape, np.int32)
        for label, index in enumerate(layer, 1):
            labels.flat[rois.pixels[index]] = label
        found = label_counts(recording.events(start_us, stop_us), labels * ~masked, start_us, bin_us, bins)
        counts[layer[: len(found)]] = found
    return bin_us * np.arange(1, bins + 1) / (1e6 + clock.drift_ppm), counts


def event_traces(
    recording: Recording, stimuli: Stimuli, masked: Mask, rate_hz: float, contrast: float | None
) -> Traces:
    """The naive reconstruction: a running sum of events, less the leak's drift."""
    rois, steps = (
        stimuli.rois.masks(),
        np.median(thresholds_of(recording, contrast).steps, axis=(1, 2)) * [-1, 1],
    )
    time_s, counts = roi_counts(recording, rois, masked, rate_hz)
    areas = np.array([max(np.count_nonzero(~masked.flat[pixels]), 1) for pixels in rois.pixels])
    level = np.cumsum(steps @ counts, axis=1) / areas[:, None]
    dff = np.expm1(level - _baseline(time_s, level, stimuli, QUIET_S))
    return Traces(time_s, time_s[0], 0, dff, np.sqrt(1 + areas / 50) * steps[1] / areas, np.expm1(steps[1]))


def _without_overlap(rois: Masks) -> Sequence[list[int]]:
    layers: list[tuple[list[int], Mask]] = []
    for index, pixels in enumerate(rois.pixels):
        layer = next((layer for layer in layers if not layer[1].flat[pixels].any()), None)
        if layer is None:
            layers.append(layer := ([], np.zeros(rois.shape, bool)))
        layer[0].append(index)
        layer[1].flat[pixels] = True
    return [members for members, _ in layers]


def _baseline(time_s: Array, values: Array, stimuli: Stimuli, quiet_s: float) -> Array:
    """For each ROI, the line through the samples just before the pulses; without pulses, through all."""
    onsets_s = np.array([pulse.onset_s for pulse in stimuli.pulses] + [np.inf])
    coming = np.searchsorted(onsets_s, time_s)
    gap_s = stimuli.period_s - stimuli.pulse_s
    quiet = (coming == 0) | (onsets_s[coming] - time_s < min(quiet_s, gap_s))
    seen = np.isfinite(values).all(axis=0)
    quiet = quiet & seen if (quiet & seen).any() else seen
    # A slope from the first moments alone would be mostly noise.
    degree = int(np.ptp(time_s[quiet]) > time_s[-1] / 2)
    return np.polynomial.polynomial.polyval(
        time_s, np.polynomial.polynomial.polyfit(time_s[quiet], values[:, quiet].T, degree)
    ).astype(float)
