"""Lay the frames of a separate camera on the events' pixels, by matching one to what the events show."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import block_reduce

from evrig.analysis.kernels.affine import Matrix, map_points, scale_of, shift, warp_labels
from evrig.analysis.kernels.alignment import Alignment, refine, search
from evrig.analysis.superres.measurement import FramePixels
from evrig.recordings.data import Frame

STRONG = 0.1  # in ln units
STEEP_POINTS = 100_000
MARGIN_PX = 20
LEAST_MATCH = 0.7


def register(
    frame: NDArray[Any], expected: NDArray[Any], scale: float, stored: Matrix | None = None
) -> Matrix | None:
    """The map from the frame's pixels to those of the frame that the events lead one to expect.

    A `stored` one is refined, since it is good to about a pixel and a tenth is needed. Without one that matches, every
    turn is tried, mirrored too. `scale` need only be near.
    """
    frame = np.nan_to_num(frame, nan=np.nanmax(frame))
    frame, expected = (
        np.log(image.clip(0) + 0.1 * np.quantile(image, 0.995) + 1e-9) for image in (frame, expected)
    )
    rows, columns = _textured(expected)
    expected, to_events = expected[rows, columns], shift(columns.start, rows.start)
    broad_px = max(max(expected.shape) / 64, 1.5)

    @cache
    def bands(blur_px: float) -> tuple[NDArray[Any], NDArray[Any]]:
        return _band(expected, blur_px), _band(frame, blur_px / scale)

    def refined(guesses: list[Matrix]) -> Alignment:
        for blur_px in np.geomspace(broad_px, 1, 3):
            best = max(
                (_refine(*bands(blur_px), guess, blur_px) for guess in guesses), key=lambda fit: fit.match
            )
            guesses = [best.matrix]
        return best

    found = None if stored is None else refined([np.linalg.inv(stored) @ to_events])
    if found is None or found.match < LEAST_MATCH:
        found = refined(search(*bands(broad_px), 1 / scale, np.ones(expected.shape, bool))[0])
    return to_events @ np.linalg.inv(found.matrix) if found.match >= LEAST_MATCH else None


def on_event_grid(
    frames: list[Frame], matrix: Matrix, shape: tuple[int, int]
) -> tuple[list[Frame], FramePixels]:
    """NaN where the frames do not reach. Pixels much finer than the event camera's are binned first."""
    binning = max(round(1 / scale_of(matrix)), 1)
    matrix = matrix @ shift((binning - 1) / 2, (binning - 1) / 2) @ np.diag([binning, binning, 1])
    centres = np.moveaxis(np.indices(shape)[::-1], 0, -1)
    nearest = np.rint(map_points(np.linalg.inv(matrix), centres))
    offsets_px = np.moveaxis(map_points(matrix, nearest) - centres, -1, 0)

    def picked(image: NDArray[Any]) -> NDArray[Any]:
        image = block_reduce(image, binning, np.mean, cval=np.nan)
        return ndimage.map_coordinates(image, np.moveaxis(nearest, -1, 0)[::-1], order=0, cval=np.nan)

    return [replace(f, image=picked(f.image)) for f in frames], FramePixels(offsets_px, scale_of(matrix))


def _band(image: NDArray[Any], blur_px: float) -> NDArray[Any]:
    """Strong edges are flattened, or else the outline of a round sample would match at any turn."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), blur_px)
    return np.tanh((smooth - ndimage.uniform_filter(smooth, 2 * round(4 * blur_px) + 1)) / STRONG)


def _textured(image: NDArray[Any]) -> list[slice]:
    """The rows and columns that hold nearly all the detail, with a margin."""
    energy = _band(image, 1.5) ** 4 + 1e-12
    shares = (np.cumsum(energy.sum(axis)) / energy.sum() for axis in (1, 0))
    ends = (np.searchsorted(share, [0.005, 0.995]) for share in shares)
    return [slice(max(first - MARGIN_PX, 0), last + MARGIN_PX) for first, last in ends]


def _refine(expected: NDArray[Any], frame: NDArray[Any], to_frame: Matrix, blur_px: float) -> Alignment:
    """On the steepest points that are clear of both pictures' borders."""
    edge = min(round(4 * blur_px), min(expected.shape) // 4)
    clear = [
        np.pad(np.ones(np.subtract(image.shape, 2 * edge).clip(0), bool), edge) for image in (expected, frame)
    ]
    part = clear[0] & warp_labels(clear[1], np.linalg.inv(to_frame), expected.shape)
    steep = np.hypot(*np.gradient(expected)) * part
    return refine(
        expected, frame, to_frame, steep > np.quantile(steep, max(1 - STEEP_POINTS / steep.size, 0))
    )
