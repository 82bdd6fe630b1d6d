"""Which pixels make each column of a line's kymograph."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from evrig.analysis.flow.velocimetry import MIN_COLUMNS
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask

MAX_LINES = 500
MAX_COLUMNS = 20_000  # of all lines together
SHARED = -1  # a pixel on several lines
Points = NDArray[np.float64]  # rows of x, y


def arc_px(points: Points) -> NDArray[np.float64]:
    """How far along the line each point lies."""
    return np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def resampled(points: Points) -> Points:
    """One point for each pixel of arc length."""
    arc = arc_px(points)
    steps = np.arange(int(arc[-1] + 1e-6) + 1)
    return np.column_stack([np.interp(steps, arc, axis) for axis in points.T])


def corners(points: Points) -> Points:
    """The few points that a person would click to draw the line. scikit-image's way takes a second to import."""
    strays_px = np.linalg.norm(points - np.linspace(points[0], points[-1], len(points)), axis=1)
    if strays_px[corner := int(strays_px.argmax())] < 0.2:
        return points[[0, -1]]
    return np.vstack([corners(points[: corner + 1]), corners(points[corner:])[1:]])


def is_inside(points: Points, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.asarray(((points >= -0.5) & (points <= np.array(shape[::-1]) - 0.5)).all(axis=1))


def placed(lines: Sequence[Points], shape: tuple[int, int]) -> list[Points]:
    """Users' lines, resampled, without any ends that lie off the image."""
    length_px = sum(arc_px(points)[-1] for points in lines)
    if len(lines) > MAX_LINES or length_px > MAX_COLUMNS:
        raise BadInput(
            f"{len(lines)} lines of {length_px:.0f} px in all are past the limit, {MAX_LINES} or {MAX_COLUMNS} px"
        )
    kept = []
    for number, points in enumerate(map(resampled, lines), 1):
        inside = np.flatnonzero(is_inside(points, shape))
        if len(inside) < MIN_COLUMNS:
            raise BadInput(
                f"line {number} has {len(inside)} px inside the {shape[1]} x {shape[0]} image, "
                f"and a speed needs {MIN_COLUMNS}"
            )
        kept.append(points[inside[0] : inside[-1] + 1])
    return kept


class Sampler:
    """All lines' columns, side by side. A pixel counts for one column of a line, so their noise is independent."""

    def __init__(
        self, lines: Sequence[Points], shape: tuple[int, int], width_px: float, masked: Mask | None = None
    ) -> None:
        self._width = shape[1]
        edges = np.cumsum([0, *map(len, lines)])
        self.spans = [slice(int(start), int(stop)) for start, stop in pairwise(edges)]
        self.columns = int(edges[-1])
        members = [
            _members(points, shape, width_px) + np.array([[0], [span.start]])
            for points, span in zip(lines, self.spans, strict=True)
        ]
        pixels, columns = np.hstack([np.empty((2, 0), int), *members])
        if masked is not None:
            pixels, columns = pixels[~masked.flat[pixels]], columns[~masked.flat[pixels]]
        self.gains = (1 / np.maximum(np.bincount(columns, minlength=self.columns), 1)).astype(np.float32)
        ones = np.ones(len(pixels), np.float32)
        by_pixel = sparse.csr_array((ones, (pixels, columns)), (shape[0] * shape[1], self.columns))
        only = np.zeros(by_pixel.shape[0], np.int32)  # 2 x column + 1, or 0 for a pixel on no line
        only[pixels] = 2 * columns + 1
        only[np.diff(by_pixel.indptr) > 1] = SHARED
        self._lookup = only, by_pixel.indptr.astype(np.int32), by_pixel.indices.astype(np.int32)
        self._by_column = by_pixel.T.tocsr()

    def add_events(self, rows: NDArray[np.int16], events: Events, start_us: int, row_us: int) -> None:
        """ON less OFF counts, of events in time order. Times `gains`, they are those of one pixel."""
        if self.columns:
            _add_events(rows, self._lookup, self._width, start_us, row_us, *events.columns())

    def row_of(self, image: NDArray[Any]) -> NDArray[np.float32]:
        return self._by_column @ np.nan_to_num(image.astype(np.float32).reshape(-1), posinf=0, neginf=0)


def _members(points: Points, shape: tuple[int, int], width_px: float) -> NDArray[np.intp]:
    """Two rows: pixels, and the column of each."""
    reach = int(width_px / 2 + 2)
    around = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    near = (np.rint(points[:: max(reach // 2, 1)]).astype(int)[:, None] + around).reshape(-1, 2)
    near = np.vstack([near, np.rint(points[-1]).astype(int) + around])
    pixels = np.unique(near[is_inside(near, shape)] @ [1, shape[1]])
    places = np.column_stack(np.divmod(pixels, shape[1])[::-1])
    columns = KDTree(points).query(places + 1e-4)[1]  # the nudge breaks ties always one way
    (x, y), (along_x, along_y) = (places + 1e-4 - points[columns]).T, np.gradient(points, axis=0)[columns].T
    past_an_end = (np.abs(x * along_x + y * along_y) > 0.5) & np.isin(columns, (0, len(points) - 1))
    kept = (np.hypot(x, y) <= np.hypot(width_px / 2, 0.5)) & ~past_an_end
    return np.array([pixels[kept], columns[kept]])


@numba.njit(cache=True, nogil=True)
def _add_events(
    rows: Any, lookup: Any, width: int, start_us: int, row_us: int, t_us: Any, x: Any, y: Any, on: Any
) -> None:
    only, first, column = lookup
    stop = 0
    while stop < len(t_us):
        row, start = (t_us[stop] - start_us) // row_us, stop
        stop = max(np.searchsorted(t_us, start_us + (row + 1) * row_us), start + 1)
        if 0 <= row < len(rows):
            counts, xs, ys, ons = rows[row], x[start:stop], y[start:stop], on[start:stop]
            for i in range(len(xs)):
                pixel = np.uint32(ys[i] * width + xs[i])
                if only[pixel] != SHARED:  # nearly always, so that the branch is foreseen
                    counts[np.uint32(only[pixel] >> 1)] += (only[pixel] & 1) * (2 * ons[i] - 1)
                    continue
                for member in range(first[pixel], first[pixel + 1]):
                    counts[column[member]] += 2 * ons[i] - 1
