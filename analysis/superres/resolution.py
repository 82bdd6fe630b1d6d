"""Resolution by Fourier ring correlation, between pictures from two halves of the pixels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from evrig.analysis.superres.fitting import Estimate, Model
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.stages import first_picture, picture

SIDE_PX = 64
RING_WIDTH = 2
SECTOR_DEG = 25
LEAST_CORRELATION = 0.5


@dataclass(frozen=True)
class Rings:
    cycles_per_px: NDArray[Any]  # per sensor pixel, whose Nyquist limit is 0.5
    correlation: NDArray[Any]

    @property
    def period_px(self) -> float:
        """Where the correlation, past its peak, first falls below the mark. NaN if it never reaches it."""
        peak = int(np.argmax(self.correlation))
        if self.correlation[peak] < LEAST_CORRELATION:
            return np.nan
        below = peak + np.flatnonzero(self.correlation[peak:] < LEAST_CORRELATION)
        if not len(below):
            return float(1 / self.cycles_per_px[-1])
        pair = [below[0], below[0] - 1]
        return float(1 / np.interp(LEAST_CORRELATION, self.correlation[pair], self.cycles_per_px[pair]))


def ring_correlation(
    first: NDArray[Any], second: NDArray[Any], scale: int, along_deg: float | None = None
) -> Rings:
    """Over whole rings, or over their sectors about one direction."""
    window = np.outer(*map(np.hanning, first.shape))
    a, b = (fft.fft2((image - np.average(image, weights=window)) * window) for image in (first, second))
    count = min(first.shape) // (2 * RING_WIDTH)
    places = 1j * fft.fftfreq(first.shape[0])[:, None] + fft.fftfreq(first.shape[1])
    radii = np.abs(places)
    if along_deg is not None:
        radii *= np.abs(np.cos(np.angle(places) - np.radians(along_deg))) > np.cos(np.radians(SECTOR_DEG))
    rings, numbers = np.rint(2 * count * radii).astype(int), np.arange(1, count + 1)
    shared, *powers = (
        ndimage.sum_labels((u * v.conj()).real, rings, numbers) for u, v in ((a, b), (a, a), (b, b))
    )
    return Rings(scale * numbers / (2 * count), shared / np.sqrt(powers[0] * powers[1] + 1e-30))


def measure_resolution(data: Measurement, found: Estimate, model: Model, along_deg: float | None) -> Rings:
    """In the busiest part of the field. The halves share the path and the thresholds, and nothing else."""
    region, scale = data.busiest((SIDE_PX, SIDE_PX)), found.canvas.scale
    half = np.random.default_rng(0).random((region.height, region.width)) < 0.5
    model, images = replace(model, contrast=found.contrast), []
    for kept in (half, ~half):
        part = data.cut(region, kept)
        part = replace(part, frames=[frame for frame in part.frames if np.isfinite(frame.image).any()])
        estimate = picture(part, first_picture(part, found, model), model, scale)
        images.append(np.exp(estimate.log_image[estimate.canvas.window(0, 0, part.shape)]))
    return ring_correlation(images[0], images[1], scale, along_deg)
