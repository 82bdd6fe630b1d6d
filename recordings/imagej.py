"""ImageJ's ROIs, through roifile.

ImageJ gives areas by pixel corners, half a pixel from our coordinates, but lines by pixel centres, as we do.
"""

import logging
import struct
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite

from evrig.recordings.errors import BadInput

logging.getLogger("roifile").addHandler(logging.NullHandler())  # what matters of it raises BadInput

Points = NDArray[np.float64]
SUFFIXES = (".roi", ".zip")
AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE)
MAX_BYTES = 200_000_000
DAMAGE = (
    ValueError,
    TypeError,
    IndexError,
    OverflowError,
    RuntimeError,
    EOFError,
    struct.error,
    zlib.error,
    zipfile.BadZipFile,
)


def read_rois(path: Path) -> list[ImagejRoi]:
    try:
        if path.suffix.lower() == ".roi":
            _require_small(path.stat().st_size)
            return [_parse(path.read_bytes())]
        with zipfile.ZipFile(path) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if entry.filename.lower().endswith(".roi") and not entry.filename.startswith("__MACOSX")
            ]
            _require_small(sum(entry.file_size for entry in entries))
            return [_parse(archive.read(entry)) for entry in entries]
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except DAMAGE as error:
        raise BadInput(f"{path} cannot be read as ImageJ ROIs: {error}") from None


def _parse(data: bytes) -> ImagejRoi:
    roi = ImagejRoi.frombytes(data)
    if roi.roitype > ROI_TYPE.POINT:
        raise ValueError(f"ROI {roi.name!r} is of an unknown kind")
    return roi


def _require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it holds over {MAX_BYTES // 10**6} MB")


def paths(roi: ImagejRoi) -> list[Points]:
    """In ImageJ's coordinates. A composite ROI has several."""
    try:
        found = [np.array(points, float) for points in roi.coordinates(multi=True)]
    except DAMAGE as error:
        raise BadInput(f"the shape of ROI {roi.name!r} cannot be read: {error}") from None
    if not all(len(points) and np.isfinite(points).all() for points in found):
        raise BadInput(f"ROI {roi.name!r} has damaged coordinates")
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        return [_spline(points, closed=roi.roitype in AREAS) for points in found]
    return found


def _spline(knots: Points, closed: bool) -> Points:
    from scipy.interpolate import CubicSpline

    knots = np.vstack([knots, knots[:1]]) if closed else knots
    if len(knots) < 3:
        return knots
    steps = np.maximum(np.sqrt(np.hypot(*np.diff(knots, axis=0).T)), 1e-3)
    along = np.concatenate([[0], np.cumsum(steps)])
    curve = CubicSpline(along, knots, bc_type="periodic" if closed else "natural")
    return curve(np.linspace(0, along[-1], 10 * len(knots)))


def pixels_inside(roi: ImagejRoi, shape: tuple[int, int]) -> NDArray[np.intp]:
    """Flat indices of the image's pixels whose centres lie in the area."""
    top, left = max(roi.top - 1, 0), max(roi.left - 1, 0)
    y = np.arange(top, min(roi.bottom + 1, shape[0]), dtype=float) + 0.5
    x = np.arange(left, min(roi.right + 1, shape[1]), dtype=float) + 0.5
    if roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL) and not roi.composite:
        inside = _in_rounded_box(roi, x, y[:, None])
    else:
        inside = _in_paths(paths(roi), x, y)
    rows, columns = np.nonzero(inside)
    return (rows + top) * shape[1] + columns + left


def _in_rounded_box(roi: ImagejRoi, x: Points, y: Points) -> NDArray[np.bool_]:
    """An oval is a rectangle whose corners are rounded as far as they go."""
    reach = []
    for place, low, high in ((x, roi.left, roi.right), (y, roi.top, roi.bottom)):
        half = (high - low) / 2
        radius = half if roi.roitype == ROI_TYPE.OVAL else min(roi.rounded_rect_arc_size / 2, half)
        reach.append(np.maximum(np.abs(place - low - half) - (half - radius), 0) / max(radius, 1e-9))
    return reach[0] ** 2 + reach[1] ** 2 <= 1


def _in_paths(outlines: list[Points], x: Points, y: Points) -> NDArray[np.bool_]:
    """By the even-odd rule, so an outline inside another is a hole."""
    crossings = np.zeros((len(y), len(x) + 1), np.uint8)
    for start in outlines:
        end = np.roll(start, -1, axis=0)
        first, stop = np.sort(np.searchsorted(y, [start[:, 1], end[:, 1]], side="right"), axis=0)
        edge = np.repeat(np.arange(len(start)), stop - first)
        row = first[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
        (x0, y0), (x1, y1) = start[edge].T, end[edge].T
        at_x = x0 + (y[row] - y0) * (x1 - x0) / (y1 - y0)
        np.add.at(crossings, (row, np.searchsorted(x, at_x, side="right")), 1)
    return np.cumsum(crossings, axis=1, dtype=np.uint8)[:, :-1] % 2 == 1


def area_roi(outlines: Sequence[ArrayLike], name: str) -> ImagejRoi:
    """Several outlines make one composite ROI, with holes or in pieces."""
    corners = [np.asarray(outline, float) + 0.5 for outline in outlines]
    roi = ImagejRoi.frompoints(np.vstack(corners), name=name)
    if len(corners) == 1:
        roi.roitype = ROI_TYPE.POLYGON
        return roi
    move_to, line_to, close = 0, 1, 4
    steps: list[float] = []
    for points in corners:
        verbs = np.where(np.arange(len(points)), line_to, move_to)
        steps += [*np.column_stack([verbs, points]).ravel(), close]
    box = {side: getattr(roi, side) for side in ("left", "top", "right", "bottom")}
    path = np.array(steps, np.float32)
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, name=name, multi_coordinates=path, shape_roi_size=len(path), **box
    )


def line_roi(points: ArrayLike, name: str) -> ImagejRoi:
    roi = ImagejRoi.frompoints(np.asarray(points, float), name=name)
    roi.roitype = ROI_TYPE.POLYLINE
    return roi


def write_rois(path: Path, rois: Sequence[ImagejRoi]) -> None:
    if path.suffix.lower() == ".zip":
        roiwrite(path, rois, mode="w")
    elif path.suffix.lower() == ".roi" and len(rois) == 1:
        path.write_bytes(rois[0].tobytes())
    else:
        raise BadInput(f"{len(rois)} ROIs need a .zip file; a .roi file holds one")
