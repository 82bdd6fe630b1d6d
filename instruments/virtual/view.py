"""How a camera's or a projector's pixels lie on the specimen."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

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
        from evrig.instruments.virtual.kernels import resample

        region = region or Region(0, 0, *self.shape[::-1])
        samples = max(round(self.um_per_px / source.um_per_px), 1)
        seen = np.empty((region.height, region.width), np.float32)
        resample(np.ascontiguousarray(image, np.float32), self.to(source), region.x, region.y, samples, seen)
        return seen
