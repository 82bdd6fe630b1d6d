"""How unlikely a picture makes the frames."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor

from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import Likelihood, l2
from evrig.analysis.superres.measurement import Measurement, exposed_places
from evrig.analysis.superres.operators import Exposure
from evrig.analysis.superres.preconditioner import Curvature

MODEL_ERROR = 0.003  # of the mean


class FrameTerm:
    """`term(intensity)` is a differentiable number, for an image on the canvas in units of `term.unit`."""

    def __init__(
        self, data: Measurement, path: Trajectory, canvas: Canvas, likelihood: Likelihood = l2
    ) -> None:
        self._canvas, self._likelihood = canvas, likelihood
        images = np.array([frame.image for frame in data.frames], np.float32)
        self.unit = float(np.nanmean(np.abs(images)))
        self.known, self.seen = tensor(np.isfinite(images)), tensor(np.nan_to_num(images) / self.unit)
        # Of the brighter pixels, since a dark surround would make the frames seem far too good.
        bright = np.where(images >= np.nanmean(images) - 1e-6 * self.unit, images, np.nan) / self.unit
        self.sd = float(
            np.hypot(_noise_sd(images / self.unit, np.isfinite(bright)), MODEL_ERROR * np.nanmean(bright))
        )
        self._exposures = [
            Exposure(canvas, frame.image.shape, exposed_places(path, frame), data.frame_pixels)
            for frame in data.frames
        ]

    def __call__(self, intensity: Tensor, floor: Tensor | float = 0.0) -> Tensor:
        return (
            self._likelihood(self.predict(intensity) * (1 + floor) - floor, self.seen, self.sd) * self.known
        ).sum()

    def predict(self, intensity: Tensor) -> Tensor:
        return torch.stack([exposure(intensity) for exposure in self._exposures])

    def spread(self, values: Tensor) -> NDArray[Any]:
        """The adjoint of `predict`: each known pixel's value, laid along its way over the canvas."""
        intensity = tensor(np.zeros(self._canvas.shape)).requires_grad_()
        return array(torch.autograd.grad((self.predict(intensity) * values * self.known).sum(), intensity)[0])

    def unexplained(self, intensity: Tensor) -> float:
        """The typical miss beyond the noise, over the frames' own typical contrast."""
        known = self.known > 0
        misses, seen = (self.predict(intensity) - self.seen)[known], self.seen[known]
        return float(
            (misses.abs() - 3 * self.sd).relu().mean() / ((seen - seen.mean()).abs().mean() + self.sd)
        )

    def agreement(self, intensity: Tensor) -> float:
        """The correlation of the frames' detail with the picture's. NaN where blur has left only noise."""
        known = array(self.known)

        def detail(images: Tensor) -> NDArray[Any]:
            values = array(images) * known
            fine, broad = (
                ndimage.gaussian_filter(values, (0, sd, sd))
                / (ndimage.gaussian_filter(known, (0, sd, sd)) + 1e-6)
                for sd in (1, 5)
            )
            return (fine - broad)[known > 0]

        seen, predicted = detail(self.seen), detail(self.predict(intensity))
        if seen.std() < 0.5 * self.sd or not predicted.std():
            return np.nan
        return float(np.corrcoef(seen, predicted)[0, 1])

    def variance_of_gain(self) -> float:
        """With which the frames fix a factor on the picture's contrast."""
        return self.sd**2 / float(((self.seen - 1).square() * self.known).sum() + self.sd**2)

    def curvature(self) -> Curvature:
        """In what is collected, without the narrow gaps of its spectrum."""
        shape = self._canvas.shape
        passed = np.mean(
            [np.abs(fft.rfft2(exposure.kernel, shape)) ** 2 for exposure in self._exposures], axis=0
        )
        weights = self.spread(self.known).clip(0) / self.sd**2
        return Curvature(weights, ndimage.gaussian_filter(passed, 1, mode=("wrap", "mirror")))


def _noise_sd(images: NDArray[Any], where: NDArray[Any]) -> float:
    """From the finest checkerboard, which a blurred picture hardly holds."""
    finest = np.abs(np.diff(np.diff(images, 2, axis=1), 2, axis=2))[where[:, 1:-1, 1:-1]] / 6
    return 1.4826 * float(np.nanmedian(finest)) if np.isfinite(finest).any() else 0.0
