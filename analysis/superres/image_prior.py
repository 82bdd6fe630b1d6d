"""The prior on the log picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import laplacian, sparsity, total_variation
from evrig.analysis.superres.preconditioner import Curvature

TV_SHARE = 0.25  # beside the L1 norm of the Laplacian
LEAST_SLOPE = 0.1  # thresholds per sensor pixel


def local_slopes(log_image: NDArray[Any], scale: int, contrast: float) -> NDArray[Any]:
    """The size of the gradient around each cell."""
    slopes = ndimage.uniform_filter(np.hypot(*np.gradient(log_image)), 4 * scale + 1)
    return ndimage.uniform_filter(slopes, 4 * scale + 1) + LEAST_SLOPE * contrast / scale


class ImagePrior:
    """TV, and L1 of the Laplacian, both in units of the slopes that are expected, so that texture is spared."""

    def __init__(self, canvas: Canvas, slopes: NDArray[Any], smoothing: float) -> None:
        self._canvas, self._slopes = canvas, tensor(slopes)
        self._weights = smoothing / canvas.scale**2 / self._slopes

    def __call__(self, log_image: Tensor) -> Tensor:
        first = total_variation(log_image, self._slopes, self._weights)
        return TV_SHARE * first + sparsity(laplacian(log_image), self._slopes, self._weights)

    def curvature(self) -> Curvature:
        across, down = self._canvas.frequencies()
        squares = 4 * np.sin(np.pi * across) ** 2 + 4 * np.sin(np.pi * down) ** 2 + 1e-3
        return Curvature(array(self._weights / self._slopes), (TV_SHARE + squares) * squares)
