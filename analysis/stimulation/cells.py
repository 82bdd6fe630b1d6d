"""Find cell bodies in a still image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import peak_local_max

from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Circle, Mask

LEAST_CONTRAST = 8  # times the spread of the background, after filtering
FAINTEST_SHARE = 0.2  # of the brightest cell's contrast


def find_cells(image: NDArray[Any], allowed: Mask, diameter_px: float, most: int) -> Masks:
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
    noise = 1.48 * np.median(np.abs(image - fine)[inner]) / (1.2 * radius)  # what the filter leaves of it
    floor = max(LEAST_CONTRAST * noise, FAINTEST_SHARE * blobs[inner].max())
    peaks = peak_local_max(blobs * inner, max(round(radius), 1), threshold_abs=floor, exclude_border=False)
    free, found = allowed.copy(), []
    for y, x in peaks[:most]:
        near = Circle(x, y, 1.6 * radius).mask(image.shape)
        half = (fine[y, x] + np.quantile(fine[near & allowed], 0.2)) / 2
        pieces, _ = ndimage.label(near & free & (fine > half))
        if pieces[y, x]:
            body = ndimage.binary_fill_holes(pieces == pieces[y, x]) & free
            free &= ~body
            found.append((x, np.flatnonzero(body)))
    pixels = [body for _, body in sorted(found, key=lambda cell: cell[0])]
    return Masks(image.shape, pixels, list(range(1, len(pixels) + 1)))
