"""Lay the frames of a separate camera on the events' pixels, by matching one to what the events show."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, optimize
from skimage.measure import block_reduce

from evrig.analysis.kernels.affine import Matrix, map_points, scale_of, shift, warp_image
from evrig.analysis.superres.measurement import FramePixels
from evrig.recordings.data import Frame

SEARCH_SIDE = 96
TURNS = 120
FIT_POINTS = 20_000
STRONG = 0.1  # in ln units
MARGIN_PX = 20
LEAST_MATCH = 0.7


def register(frame: NDArray[Any], target: NDArray[Any], scale: float) -> Matrix | None:
    """The map from the frame's pixels to the target's, at any turn or mirrored. `scale` need only be near."""
    frame = np.nan_to_num(frame, nan=np.nanmax(frame))
    frame, target = (
        np.log(image.clip(0) + 0.1 * np.quantile(image, 0.995) + 1e-9) for image in (frame, target)
    )
    rows, columns = _textured(target)
    target = target[rows, columns]
    shrink = max(max(target.shape) / SEARCH_SIDE, scale * max(frame.shape) / (2 * SEARCH_SIDE), 1)
    matrix, match = _search(frame, target, scale, shrink), 0.0
    for blur_px in np.geomspace(1.5 * shrink, 1, 3):
        matrix, match = _refine(_band(frame, blur_px / scale), _band(target, blur_px), matrix, blur_px)
    return shift(columns.start, rows.start) @ matrix if match >= LEAST_MATCH else None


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


def _search(frame: NDArray[Any], target: NDArray[Any], scale: float, shrink: float) -> Matrix:
    """Every turn is tried on small copies, and correlation finds the shift."""

    def small(image: NDArray[Any], step: float) -> tuple[NDArray[Any], Matrix]:
        matrix = np.diag([1 / step, 1 / step, 1])
        shape = tuple(int((side - 1) / step) + 1 for side in image.shape)
        return _band(warp_image(image - image.mean(), matrix, shape), 0.7), matrix

    (frame, from_frame), (target, from_target) = small(frame, shrink / scale), small(target, shrink)
    side = fft.next_fast_len(int(np.hypot(*frame.shape)) + 8, True)
    side = max(side, *target.shape)
    spectrum = fft.rfft2(target, (side, side))
    centre = shift(-(frame.shape[1] - 1) / 2, -(frame.shape[0] - 1) / 2)
    best_peak, best = -np.inf, np.eye(3)
    for mirror in (1, -1):
        for angle in np.linspace(0, 2 * np.pi, TURNS, endpoint=False):
            cos, sin = np.cos(angle), np.sin(angle)
            turn = np.array([[mirror * cos, -sin, 0], [mirror * sin, cos, 0], [0, 0, 1]]) @ centre
            turned = warp_image(frame, shift(side / 2, side / 2) @ turn, (side, side))
            match = fft.irfft2(spectrum * fft.rfft2(turned).conj(), (side, side))
            if match.max() > best_peak:
                # The correlation wraps around; the two middles are taken to lie near each other.
                middle = np.array(target.shape) / 2
                y, x = (np.array(divmod(int(match.argmax()), side)) - middle) % side + middle - side / 2
                best_peak, best = match.max(), shift(x, y) @ turn
    return np.linalg.inv(from_target).astype(float) @ best @ from_frame


def _refine(
    frame: NDArray[Any], target: NDArray[Any], matrix: Matrix, blur_px: float
) -> tuple[Matrix, float]:
    """Least squares on the target's steepest points. Returns the correlation too."""
    steep = np.hypot(*np.gradient(target))
    edge = min(round(4 * blur_px), min(target.shape) // 4)
    y, x = np.indices(target.shape)[:, edge:-edge, edge:-edge].reshape(2, -1)
    back = np.linalg.inv(matrix)
    u, v = map_points(back, np.column_stack([x, y])).T
    inside = (u > edge) & (u < frame.shape[1] - edge) & (v > edge) & (v < frame.shape[0] - edge)
    chosen = np.flatnonzero(inside)[np.argsort(-steep[y, x][inside])][: 5 * FIT_POINTS]
    chosen = chosen[:: len(chosen) // FIT_POINTS + 1]
    if len(chosen) < 50:
        return matrix, 0.0
    wanted = target[y[chosen], x[chosen]].astype(float)
    wanted /= np.linalg.norm(wanted) + 1e-12
    size, spline = max(target.shape), ndimage.spline_filter(frame)
    points = np.column_stack([x[chosen], y[chosen], np.ones(len(chosen))])

    def changed(change: NDArray[Any]) -> Matrix:
        return back + np.vstack([change.reshape(2, 3) / [size, size, 1], np.zeros(3)])

    def misses(change: NDArray[Any]) -> NDArray[Any]:
        found = ndimage.map_coordinates(spline, (changed(change) @ points.T)[1::-1], prefilter=False)
        return found / (np.linalg.norm(found) + 1e-12) - wanted

    fit = optimize.least_squares(misses, np.zeros(6), max_nfev=12, xtol=1e-3, ftol=1e-4)
    return np.linalg.inv(changed(fit.x)).astype(float), 1 - float(fit.cost)
