"""Shapes that the user draws, and the files that they become. Nothing here imports Qt."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name, now
from evrig.recordings.roi_files import Masks, write_imagej


@dataclass(frozen=True, eq=False)
class Shape:
    points: NDArray[np.float64]  # rows of x, y; a closed shape repeats its first

    @property
    def closed(self) -> bool:
        return len(self.points) > 3 and bool(np.abs(self.points[0] - self.points[-1]).max() < 1e-3)

    @property
    def corner(self) -> NDArray[np.float64]:
        """Where its number goes."""
        return np.asarray(self.points[np.argmax(self.points @ [1, -1])] if self.closed else self.points[0])

    def pixels(self, shape: tuple[int, int]) -> NDArray[np.intp]:
        """As flat indices."""
        from skimage.draw import polygon

        return np.sort(np.ravel_multi_index(polygon(self.points[:, 1], self.points[:, 0], shape), shape))

    def distance(self, point: NDArray[np.float64]) -> float:
        """Zero inside a closed shape."""
        from skimage.measure import points_in_poly

        if self.closed and points_in_poly([point], self.points)[0]:
            return 0
        starts, steps = self.points[:-1], np.diff(self.points, axis=0)
        along = ((point - starts) * steps).sum(axis=1) / np.maximum(np.square(steps).sum(axis=1), 1e-12)
        return float(np.hypot(*(starts + along.clip(0, 1)[:, None] * steps - point).T).min())


def one_line(outlines: list[ArrayLike]) -> NDArray[np.float64]:
    """The x and the y of them all, with NaN between them."""
    gap = np.full((1, 2), np.nan)
    return np.vstack([gap[:0], *(part for points in outlines for part in (points, gap))]).T


def save_shapes(shapes: list[Shape], name: str) -> Path:
    """As ImageJ ROIs, in a file that stays, since results refer to it."""
    path = data_folder() / "shapes" / f"{now():%Y%m%d-%H%M%S-%f}-{file_name(name)}.zip"
    path.parent.mkdir(parents=True, exist_ok=True)
    areas, lines = ([shape.points for shape in shapes if shape.closed == closed] for closed in (True, False))
    write_imagej(path, areas, lines)
    return path


class Targets:
    """The ROIs that the DMD will light, numbered from 1, in the event camera's pixels."""

    def __init__(self, sensor_shape: tuple[int, int] = (1, 1)) -> None:
        self.sensor_shape = sensor_shape
        self.shapes: list[Shape] = []
        self._pixels: dict[Shape, Any] = {}

    def outline(self, rois: Masks) -> list[Shape]:
        """Shapes for ROIs that were found or imported. These keep their exact pixels."""
        shapes = [Shape(max(rois.outlines(index), key=len)) for index in range(len(rois))]
        self._pixels |= dict(zip(shapes, rois.pixels, strict=True))
        self.shapes = []
        return shapes

    def become(self, shapes: list[Shape]) -> dict[int, int]:
        """Returns the new number of each ROI that stays."""
        self._pixels |= {
            shape: shape.pixels(self.sensor_shape) for shape in shapes if shape not in self._pixels
        }
        if not all(len(self._pixels[shape]) for shape in shapes):
            raise BadInput("That shape holds no pixel of the event camera, so it was taken back.")
        before, self.shapes = self.shapes, shapes
        kept = {old: shapes.index(shape) + 1 for old, shape in enumerate(before, 1) if shape in shapes}
        one_was_moved = len(shapes) == len(before) == len(kept) + 1
        return {number: number for number in range(1, len(shapes) + 1)} if one_was_moved else kept

    def save(self) -> Path:
        """Named by its content and never replaced, because earlier runs name theirs."""
        pixels = [self._pixels[shape] for shape in self.shapes]
        content = b"|".join([str(self.sensor_shape).encode(), *(roi.tobytes() for roi in pixels)])
        path = data_folder() / "targets" / f"{hashlib.sha256(content).hexdigest()[:12]}.zip"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_imagej(path, Masks(self.sensor_shape, pixels, list(range(1, len(pixels) + 1))))
        return path
