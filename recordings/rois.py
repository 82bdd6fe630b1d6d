"""Regions of interest. Pixel (x, y) has its centre at those whole coordinates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Circle(NamedTuple):
    x: float
    y: float
    radius: float

    def mask(self, shape: tuple[int, ...]) -> Mask:
        y, x = np.ogrid[: shape[0], : shape[1]]
        return (x - self.x) ** 2 + (y - self.y) ** 2 <= self.radius**2

    def outline(self) -> NDArray[np.float64]:
        """Closed, as rows of x, y."""
        angle = np.linspace(0, 2 * np.pi, 65)
        return np.column_stack([self.x + self.radius * np.cos(angle), self.y + self.radius * np.sin(angle)])
