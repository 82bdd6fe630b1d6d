"""The fine grid on which the picture is solved for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage
from torch import Tensor

from evrig.analysis.kernels.device import DEVICE
from evrig.analysis.kernels.warping import Trajectory

BORDER_PX = 4
MOST_SPARE_CELLS = 2_000_000


def tensor(array: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.as_tensor(np.ascontiguousarray(array), dtype=dtype, device=DEVICE)


def array(values: Tensor) -> NDArray[Any]:
    return values.detach().cpu().numpy()


@dataclass(frozen=True)
class Canvas:
    """`scale` cells to a sensor pixel. Its first cells make up pixel (`left`, `top`) when the path is zero."""

    left: int
    top: int
    shape: tuple[int, int]
    scale: int

    @classmethod
    def around(cls, sensor: tuple[int, int], path: Trajectory, scale: int) -> "Canvas":
        """All that passes the sensor, in a size that is quick to transform."""
        first = np.floor(-path.xy_px.max(axis=0)).astype(int) - BORDER_PX
        width, height = np.ceil(-path.xy_px.min(axis=0)).astype(int) + sensor[::-1] + BORDER_PX - first
        shape = scale * fft.next_fast_len(int(height), True), scale * fft.next_fast_len(int(width), True)
        return cls(int(first[0]), int(first[1]), shape, scale)

    def can_double(self, scale: int) -> bool:
        """Whether a result at this scale gains from being solved twice as fine, and is small enough for it."""
        return (
            scale <= 2 and self.shape[0] * self.shape[1] * (2 * scale / self.scale) ** 2 <= MOST_SPARE_CELLS
        )

    def window(self, left: int, top: int, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The cells of a rectangle of sensor pixels."""
        x, y = self.scale * (left - self.left), self.scale * (top - self.top)
        return slice(y, y + self.scale * shape[0]), slice(x, x + self.scale * shape[1])

    def frequencies(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Along x and y, in cycles per cell, as a real transform orders them."""
        return fft.rfftfreq(self.shape[1])[None, :], fft.fftfreq(self.shape[0])[:, None]

    def take(self, image: NDArray[Any], source: "Canvas", moved_px: ArrayLike = (0, 0)) -> NDArray[Any]:
        """An image of another canvas on this one, after it has moved by x and y."""
        zoom = source.scale / self.scale
        corner_px = np.array([self.top - source.top, self.left - source.left]) - np.asarray(moved_px)[::-1]
        offset = source.scale * corner_px + (zoom - 1) / 2
        return ndimage.affine_transform(image, [zoom, zoom], offset, self.shape, order=2, mode="nearest")
