"""Find cell bodies in a still image, where they are bright and round, and need not be active."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import peak_local_max

from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Circle, Mask

TIMES_TEXTURE = 8  # texture and noise rise to six times their own median height
AROUND_RADII = 7  # how far from a blob the texture is judged
FAINTEST_SHARE = 0.2  # of the brightest cell's contrast


def find_blobs(image: NDArray[Any], allowed: Mask, diameter_px: float, most: int) -> Masks:
    """The `most` brightest blobs that lie wholly in `allowed`, cut at half their height, numbered from the left."""
    radius = diameter_px / 2

    def blurred(sigma: float) -> NDArray[Any]:  # without a rim where the image ends
        weight = ndimage.gaussian_filter(allowed.astype(np.float32), sigma, truncate=3)
        return ndimage.gaussian_filter(image * allowed, sigma, output=np.float32, truncate=3) / np.maximum(
            weight, 1e-6
        )

    fine, blobs = blurred(radius / 6), blurred(radius / 2) - blurred(radius)
    inner = ndimage.distance_transform_edt(np.pad(allowed, 1))[1:-1, 1:-1] > radius
    if not inner.any():
        return Masks(image.shape, [], [])
    floor = FAINTEST_SHARE * blobs[inner].max()
    peaks = peak_local_max(blobs * inner, max(round(radius), 1), threshold_abs=floor, exclude_border=False)
    ground = ndimage.grey_opening(fine, int(4 * radius) | 1)
    heights, reach = fine - ground, round(AROUND_RADII * radius)

    def stands_out(y: int, x: int) -> bool:
        around = slice(max(y - reach, 0), y + reach + 1), slice(max(x - reach, 0), x + reach + 1)
        tissue = allowed[around] & (ground[around] >= ground[y, x] - abs(ground[y, x]) / 2)
        return bool(heights[y, x] > max(TIMES_TEXTURE * np.median(heights[around][tissue]), 1))

    free, found = allowed.copy(), []
    for y, x in islice((peak for peak in peaks if stands_out(*peak)), most):
        near = Circle(x, y, 1.6 * radius).mask(image.shape)
        half = (fine[y, x] + np.quantile(fine[near & allowed], 0.2)) / 2
        pieces, _ = ndimage.label(near & free & (fine > half))
        if pieces[y, x]:
            body = ndimage.binary_fill_holes(pieces == pieces[y, x]) & free
            free &= ~body
            found.append((x, np.flatnonzero(body)))
    pixels = [body for _, body in sorted(found, key=lambda cell: cell[0])]
    return Masks(image.shape, pixels, list(range(1, len(pixels) + 1)))
