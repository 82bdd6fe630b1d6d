"""Fit each pixel's threshold crossings, and its silences, at their own times (docs/calcium.md)."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from evrig.analysis.calcium.likelihood.noise import noise_resets
from evrig.analysis.calcium.likelihood.patch import Patch, fit_patch
from evrig.analysis.calcium.reconstruction import Job, Reconstruction, bin_means, mean_dff
from evrig.analysis.calcium.trains import Array, Pixels

LEAST_KNOTS_HZ = 20
MAX_PATCH_PIXELS = 1200


class Likelihood(Reconstruction):
    """Each ROI is fitted by itself. Outside the ROIs, the movie is the plain accumulation."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        duration_s = job.trains.duration_s
        knots = max(round(duration_s * max(2 * job.params.rate_hz, LEAST_KNOTS_HZ)), 8) + 1
        self._knots_s = np.linspace(job.trains.settled_s, duration_s, knots)
        parts = [(roi, part) for roi, whole in enumerate(job.rois) for part in self._split(whole)]
        self._patches: list[list[Patch]] = [[] for _ in job.rois]
        resets = noise_resets(job.trains, [pixels for _, pixels in parts], np.diff(self._knots_s[:2])[0])
        pool = ThreadPoolExecutor(psutil.cpu_count(logical=False))
        try:
            with threadpool_limits(1):
                fitted = pool.map(
                    partial(fit_patch, job.trains, self._knots_s, resets), [pixels for _, pixels in parts]
                )
                for done, ((roi, _), patch) in enumerate(zip(parts, fitted, strict=True), 1):
                    self._patches[roi].append(patch)
                    job.progress(done / len(parts))
        finally:
            pool.shutdown(cancel_futures=True)
        sensors = [patch.sensor for patches in self._patches for patch in patches if patch.sensor]
        for name in sensors[0] if sensors else ():
            self.numbers[name] = float(np.median([sensor[name] for sensor in sensors]))

    def _split(self, pixels: Pixels) -> list[Pixels]:
        """A large ROI is halved across its longer side, again and again."""
        if len(pixels) <= MAX_PATCH_PIXELS:
            return [pixels] if len(pixels) else []
        along = max(np.divmod(pixels, self.trains.shape[1]), key=np.ptp)
        halves = np.array_split(pixels[np.argsort(along, kind="stable")], 2)
        return [part for half in halves for part in self._split(np.sort(half))]

    def levels(self, pixels: Pixels, bins_s: Array) -> Array:
        levels = self.trains.levels(pixels, bins_s)
        rows = np.full(self.trains.masked.size, -1, np.int32)
        rows[pixels] = np.arange(len(pixels))
        for patch in (patch for patches in self._patches for patch in patches):
            if (asked := rows[patch.pixels] >= 0).any():
                courses = bin_means(self._knots_s, patch.courses, bins_s)
                levels[rows[patch.pixels[asked]]] = patch.gains[asked] @ courses
        return levels

    def trace(self, roi: int, bins_s: Array) -> Array:
        if not self._patches[roi]:
            return np.full(len(bins_s), np.nan)
        traces = [self._patch_trace(patch, bins_s) for patch in self._patches[roi]]
        return np.average(traces, axis=0, weights=[len(patch.pixels) for patch in self._patches[roi]])

    def _patch_trace(self, patch: Patch, bins_s: Array) -> Array:
        courses = bin_means(self._knots_s, patch.courses, bins_s)
        return mean_dff(lambda part: patch.gains[part] @ courses, len(patch.pixels), bins_s)

    def rescale(self, factor: float) -> None:
        super().rescale(factor)
        for patch in (patch for patches in self._patches for patch in patches):
            patch.gains[:] *= factor
            patch.sd[:] *= factor

    def level_sds(self, bins_s: Array) -> Array:
        sds = np.full((len(self.rois), len(bins_s)), np.nan)
        for row, patches in zip(sds, self._patches, strict=True):
            if patches:
                each = bin_means(self._knots_s, np.array([patch.sd for patch in patches]), bins_s)
                row[:] = np.sqrt((each**2).sum(axis=0)) / len(patches)
        return sds
