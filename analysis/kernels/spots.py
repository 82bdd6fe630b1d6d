"""Find one bright object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.rois import Circle

SMOOTHING_PX = 2.0
LEAST_CONTRAST = 10  # times the background's spread


def bright_spot(image: NDArray[Any]) -> Circle | None:
    """The circle with the centre and area of the object that holds most light, cut at half its height."""
    from scipy import ndimage  # slow to load, and a protocol's form needs this module

    smooth = ndimage.gaussian_filter(ndimage.median_filter(image.astype(np.float32), 3), SMOOTHING_PX)
    low, floor = np.quantile(
        smooth[::4, ::4], [0.02, 0.16]
    )  # from below, so that the object may fill most of the field
    smooth -= floor
    if not smooth.max() > LEAST_CONTRAST * (floor - low):
        return None
    labels, count = ndimage.label(smooth > smooth.max() / 2)
    best = 1 + int(np.argmax(ndimage.sum_labels(smooth, labels, np.arange(1, count + 1))))
    peak = np.unravel_index(np.argmax(smooth * (labels == best)), smooth.shape)
    labels, _ = ndimage.label(smooth > np.median(smooth[labels == best]) / 2)
    y, x = np.nonzero(ndimage.binary_fill_holes(labels == labels[peak]))
    return Circle(float(x.mean()), float(y.mean()), float(np.sqrt(len(x) / np.pi)))
