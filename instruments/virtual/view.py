"""How a camera's or a projector's pixels lie on the specimen."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from evrig.instruments.settings import DeviceSettings
from evrig.instruments.virtual.specimens import Grid
from evrig.recordings.metadata import Region

Matrix = NDArray[np.float64]  # 3 x 3, acting on (x, y, 1)


class VirtualSettings(DeviceSettings):
    simulated: ClassVar[bool] = True
    timeout_s: PositiveFloat = 300  # a call may have to simulate much, or compile
    open_timeout_s: PositiveFloat = 300


class Mounting(VirtualSettings):
    rotation_deg: float = 0
    mirrored: bool = False
    offset_um: tuple[float, float] = (0, 0)

    def view(self, shape: tuple[int, int], um_per_px: float) -> "View":
        return View(shape, um_per_px, self.rotation_deg, self.mirrored, self.offset_um)


@dataclass(frozen=True)
class View:
    shape: tuple[int, int]
    um_per_px: float
    rotation_deg: float = 0
    mirrored: bool = False
    centre_um: tuple[float, float] = (0, 0)  # where its middle lies, from the optical axis

    @cached_property
    def to_um(self) -> Matrix:
        cos, sin = np.cos(np.radians(self.rotation_deg)), np.sin(np.radians(self.rotation_deg))
        linear = self.um_per_px * np.array([[cos, -sin], [sin, cos]]) * [-1 if self.mirrored else 1, 1]
        shift = np.array(self.centre_um) - linear @ (np.array(self.shape[::-1]) - 1) / 2
        return np.vstack([np.column_stack([linear, shift]), [0, 0, 1]])

    @lru_cache(64)  # noqa: B019 (views are small values)
    def to(self, other: "View") -> Matrix:
        """From pixels of this view to those of the other."""
        return np.linalg.inv(other.to_um).astype(float) @ self.to_um

    @lru_cache(64)  # noqa: B019
    def covered_by(self, *others: "View") -> Region:
        """The smallest rectangle of this view's pixels that holds the others. It may be empty."""
        corners = np.hstack([other.to(self)[:2] @ other._corners() for other in others])
        low = np.clip(np.floor(corners.min(axis=1)), 0, self.shape[::-1]).astype(int)
        high = np.clip(np.ceil(corners.max(axis=1)) + 1, 0, self.shape[::-1]).astype(int)
        return Region(*low.tolist(), *(high - low).tolist())

    def _corners(self) -> Matrix:
        height, width = self.shape
        return np.array([[-1, width, -1, width], [-1, -1, height, height], [1, 1, 1, 1]], float)

    def sees(self, image: Grid, source: "View", region: Region | None = None) -> Grid:
        """`image`, which lies on `source`, averaged over each of this view's pixels."""
        region = region or Region(0, 0, *self.shape[::-1])
        samples = max(round(self.um_per_px / source.um_per_px), 1)
        seen = np.empty((region.height, region.width), np.float32)
        _resample(np.ascontiguousarray(image, np.float32), self.to(source), region.x, region.y, samples, seen)
        return seen


@numba.njit(cache=True, nogil=True, fastmath=True)
def _resample(image: Any, matrix: Any, left: int, top: int, samples: int, seen: Any) -> None:
    """Bilinear, at `samples` x `samples` points in each pixel. Only the middle loop cannot be vectorized."""
    (height, width), columns, flat, f32 = image.shape, seen.shape[1], image.ravel(), np.float32
    seen[:] = 0
    if min(height, width) < 2:
        return
    corners, (across, down, weights) = (
        np.empty(columns, np.uint32),
        [np.empty(columns, f32) for _ in range(3)],
    )
    upper_left, upper_right, lower_left, lower_right = [np.empty(columns, f32) for _ in range(4)]
    right, below = flat[1:], flat[width:]
    right_below, weight = below[1:], f32(1 / samples**2)
    for row in range(seen.shape[0]):
        for point in range(samples**2):
            x = left + (point % samples + 0.5) / samples - 0.5
            y = top + row + (point // samples + 0.5) / samples - 0.5
            u0, du = f32(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]), f32(matrix[0, 0])
            v0, dv = f32(matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]), f32(matrix[1, 0])
            for k in range(columns):
                u, v = u0 + du * f32(np.int32(k)), v0 + dv * f32(np.int32(k))
                inside = (u >= 0) & (u < f32(width - 1)) & (v >= 0) & (v < f32(height - 1))
                u, v = u if inside else f32(0), v if inside else f32(0)
                corners[k] = np.int32(v) * np.int32(width) + np.int32(u)
                across[k], down[k] = u - f32(np.int32(u)), v - f32(np.int32(v))
                weights[k] = weight if inside else f32(0)
            for k in range(columns):
                corner = corners[k]
                upper_left[k], upper_right[k] = flat[corner], right[corner]
                lower_left[k], lower_right[k] = below[corner], right_below[corner]
            sums = seen[row]
            for k in range(columns):
                upper = upper_left[k] + across[k] * (upper_right[k] - upper_left[k])
                lower = lower_left[k] + across[k] * (lower_right[k] - lower_left[k])
                sums[k] += weights[k] * (upper + down[k] * (lower - upper))
