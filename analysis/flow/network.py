"""Find vessels' centre lines in a picture of where the light changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import skeletonize

from evrig.analysis.flow.lines import MAX_COLUMNS, MAX_LINES, Points, arc_px, resampled
from evrig.recordings.rois import Mask

SMOOTHING_UM = 1.2
SURROUNDINGS_UM = 7.0  # a vessel's edge lies at a share of the most activity within this distance
EDGE_SHARE = 0.3
NOISE_SIGMAS = 6
SHORTEST_UM, SHORTEST_PX = 12.0, 12
LONGEST_PX = 200
EIGHT = np.ones((3, 3), int)


def centre_lines(activity: NDArray[Any], um_per_px: float) -> list[Points]:
    """One for each stretch between forks, the busiest first."""
    sigma_px = float(np.clip(SMOOTHING_UM / um_per_px, 1, 8))
    smooth = ndimage.gaussian_filter(activity.astype(np.float32), sigma_px)
    low, floor = np.quantile(smooth, [0.08, 0.4])  # from below: vessels may fill half the field
    smooth -= floor
    busiest = ndimage.maximum_filter(smooth, 2 * round(sigma_px * SURROUNDINGS_UM / SMOOTHING_UM) + 1)
    least = max(NOISE_SIGMAS * (floor - low), 0.004 * smooth.max())
    vessels = smooth > np.maximum(EDGE_SHARE * busiest, least)
    vessels = ndimage.median_filter(vessels, 3)
    radius_px = ndimage.distance_transform_edt(vessels)
    shortest_px = max(SHORTEST_UM / um_per_px, SHORTEST_PX)
    lines = []
    for pixels in _stretches(_without_spurs(skeletonize(vessels), radius_px)):
        trim = round(1.5 * np.median(radius_px[*pixels.T]))  # a skeleton bends towards forks and corners
        pixels = pixels[trim : len(pixels) - trim]
        if len(pixels) > 2 and arc_px(points := _centred(pixels, smooth, sigma_px))[-1] >= shortest_px:
            points = resampled(points)
            lines += np.array_split(points, -(-len(points) // LONGEST_PX))
    lines.sort(key=lambda points: -ndimage.map_coordinates(smooth, points.T[::-1], order=1).sum())
    fits = np.cumsum([len(points) for points in lines]) <= MAX_COLUMNS
    return lines[: min(int(fits.sum()), MAX_LINES)]


def _neighbours(skeleton: Mask) -> NDArray[Any]:
    return (ndimage.convolve(skeleton.astype(np.int8), EIGHT, mode="constant") - 1) * skeleton


def _without_spurs(skeleton: Mask, radius_px: NDArray[Any]) -> Mask:
    """A twig that ends within a vessel's width or two would cut it in two."""
    neighbours, pruned = _neighbours(skeleton), skeleton.copy()
    for pixels in _stretches(skeleton):
        if (neighbours[*pixels.T] == 1).any() and len(pixels) < 2.5 * radius_px[*pixels.T].max():
            pruned[*pixels.T] = False
    return skeletonize(pruned)


def _stretches(skeleton: Mask) -> list[NDArray[np.intp]]:
    """Rows of y, x in order, from fork to fork."""
    labels, _ = ndimage.label(skeleton & (_neighbours(skeleton) <= 2), EIGHT)
    stretches = []
    for rows, columns in ndimage.value_indices(labels, ignore_value=0).values():
        left = set(zip(rows.tolist(), columns.tolist(), strict=True))
        path = [left.pop()]
        for _ in range(2):  # to one end, then from the start to the other
            while step := next((near for near in _around(*path[-1]) if near in left), None):
                left.remove(step)
                path.append(step)
            path.reverse()
        stretches.append(np.array(path))
    return stretches


def _around(y: int, x: int) -> list[tuple[int, int]]:
    return [(y + down, x + right) for down in (0, -1, 1) for right in (0, -1, 1)]


def _centred(pixels: NDArray[np.intp], smooth: NDArray[Any], sigma_px: float) -> Points:
    """On the ridge, and smooth: a staircase of pixels is up to 8 % too long, and speeds would be too."""
    points = _smoothed(pixels[:, ::-1].astype(float), 2 * sigma_px)
    normals = np.gradient(points, axis=0)[:, ::-1] * [1, -1]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    offsets = np.linspace(-2.5, 2.5, 11) * sigma_px
    across = points[:, None] + offsets[:, None] * normals[:, None]
    weights = ndimage.map_coordinates(smooth, across.T[::-1], order=1).T.clip(0) ** 2 + 1e-12
    return _smoothed(points + normals * (weights @ offsets / weights.sum(axis=1))[:, None], 1.5 * sigma_px)


def _smoothed(points: Points, sigma_px: float) -> Points:
    reach = int(4 * sigma_px + 1)
    padded = np.pad(points, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, sigma_px, axis=0)[reach:-reach]
