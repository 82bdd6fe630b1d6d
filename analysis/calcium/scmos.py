"""The sCMOS's own ΔF/F₀, and where its pixels lie on the event sensor."""

from collections.abc import Iterator, Sequence
from typing import Any

import numba
import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.cells import blob_diameter_px
from evrig.analysis.calcium.trains import Array, Pixels
from evrig.analysis.kernels.affine import Matrix, scale_of, warp_image
from evrig.analysis.kernels.alignment import align, refine, stored_map
from evrig.analysis.kernels.frames import dark_counts
from evrig.analysis.kernels.roi_traces import frame_means
from evrig.recordings.data import grey
from evrig.recordings.recording import Recording

LEAST_FRAMES = 10
DARK_SHARE = 0.02  # of the brightest: below it, ΔF/F₀ is only noise
LEAST_MATCH, GOOD_MATCH = 0.5, 0.8  # correlations of the two s.d. projections


def usable_frames(recording: Recording, settled_s: float) -> tuple[Array, Array]:
    """The frames exposed while events counted: their numbers, and rows of start and stop in seconds."""
    times = recording.frame_times
    starts_s = (times.t_us - recording.span_us[0]) / 1e6
    gaps_s = np.diff(starts_s, append=2 * starts_s[-1] - starts_s[-2]) if len(times) > 1 else starts_s * 0
    lengths_s = np.where(times.exposure_us > 0, np.minimum(times.exposure_us / 1e6, gaps_s), gaps_s)
    kept = (starts_s >= settled_s) & (starts_s + lengths_s <= recording.duration_s + 1e-3) & (lengths_s > 0)
    kept &= not recording.metadata.tags.get("frames_misplaced")
    return np.flatnonzero(kept), np.column_stack([starts_s, starts_s + lengths_s])[kept]


class Scmos:
    """Each pixel's slope is removed, and F₀ is its mean."""

    def __init__(self, recording: Recording, numbers: Array, bins_s: Array) -> None:
        self._recording, self._numbers, self.bins_s = recording, numbers, bins_s
        self._since_s = bins_s.mean(axis=1) - bins_s.mean()
        sums: Any = None
        for since_s, image in zip(self._since_s, self._images(), strict=True):
            sums = np.zeros((4, *image.shape)) if sums is None else sums
            _add(sums, image, since_s)
        mean, moment, square = sums[:3] / len(numbers)
        self._slope = moment / np.mean(self._since_s**2)
        self.mean = mean - dark_counts(recording)
        self._lit = self.mean > max(DARK_SHARE * np.quantile(self.mean, 0.999), 0)
        if recording.metadata.frames:  # a pixel that saturates would shrink the reference
            self._lit &= sums[3] < recording.metadata.frames.full_scale
        self._per_count = self._lit / np.where(self._lit, self.mean, 1)
        self.sd = np.sqrt(np.maximum(square - mean**2 - self._slope * moment, 0)) * self._per_count

    def _images(self, numbers: Array | None = None) -> Iterator[Array]:
        numbers = self._numbers if numbers is None else numbers
        times_us, wanted = self._recording.frame_times.t_us, set(numbers.tolist())
        first = int(np.searchsorted(times_us, times_us[numbers[0]]))
        frames = self._recording.frames(times_us[numbers[0]], times_us[numbers[-1]] + 1)
        return (grey(frame.image) for number, frame in enumerate(frames, first) if number in wanted)

    def frame(self, index: int) -> Array:
        image = next(self._images(self._numbers[index : index + 1])) - dark_counts(self._recording)
        return (image - self.mean - self._slope * self._since_s[index]) * self._per_count

    def traces(self, rois: Sequence[Pixels], width: int, to_events: Matrix) -> Array:
        """[ROI, frame]. NaN for an ROI that lies mostly off the frame, in its darkness, or saturated."""
        weights = frame_means(rois, width, np.linalg.inv(to_events).astype(float), self._lit)
        weights.data *= self._per_count.flat[weights.indices]
        used = np.unique(weights.indices)
        weights = weights[:, used]
        traces = np.array([weights @ image.ravel()[used] for image in self._images()]).T
        traces -= traces.mean(axis=1, keepdims=True) + np.outer(
            weights @ self._slope.flat[used], self._since_s
        )
        traces[np.diff(weights.indptr) == 0] = np.nan
        return traces


@numba.njit(cache=True, nogil=True)
def _add(sums: Any, image: Any, since_s: float) -> None:
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value = np.float64(image[y, x])
            sums[0, y, x] += value
            sums[1, y, x] += value * since_s
            sums[2, y, x] += value * value
            sums[3, y, x] = max(sums[3, y, x], value)


def register(recording: Recording, frames_sd: Array, events_sd: Array) -> tuple[Matrix, str, float] | None:
    """The map from frame to event pixels, where it came from, and how well the two projections then agree."""
    frames, events = recording.metadata.frames, recording.metadata.events
    source, target = (
        np.maximum(image - np.median(image), 0).astype("f4") for image in (frames_sd, events_sd)
    )
    stored = stored_map(recording)
    calibrated = None if stored is None else (stored, "register-cameras", _match(source, target, stored))
    if calibrated and calibrated[2] >= GOOD_MATCH:
        return calibrated
    if frames_sd.shape == events_sd.shape and (match := _match(source, target, np.eye(3))) >= GOOD_MATCH:
        return np.eye(3), "the same pixels", match
    if frames and events and frames.um_per_px and events.um_per_px:
        scales = np.array([frames.um_per_px / events.um_per_px])
    else:
        zoom = min(320 / max(source.shape), 1)
        guess = blob_diameter_px(target) / blob_diameter_px(ndimage.zoom(source, zoom, order=1)) * zoom
        scales = guess * np.geomspace(0.75, 1.33, 9)
    matrix, _ = max((align(source, target, scale) for scale in scales), key=lambda found: found[1])
    # The magnification is not quite as stated.
    smooth = ndimage.gaussian_filter(source, 1.5 / scale_of(matrix))
    matrix, _ = refine(smooth, target, matrix, smooth > smooth.max() / 10)
    # A camera may have been knocked since the calibration, but only a clearly better match says so.
    if (match := _match(source, target, matrix)) >= max(
        LEAST_MATCH, calibrated[2] + 0.2 if calibrated else 0
    ):
        return matrix, "the recording's own images", match
    return calibrated


def _match(source: Array, target: Array, matrix: Matrix) -> float:
    seen = warp_image(np.ones_like(source), matrix, target.shape) > 0.99
    pair = warp_image(source, matrix, target.shape)[seen], target[seen]
    return (
        float(np.asarray(np.corrcoef(pair))[0, 1]) if seen.any() and all(np.ptp(each) for each in pair) else 0
    )
