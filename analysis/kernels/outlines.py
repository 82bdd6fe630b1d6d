"""The borders of regions, for figures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from evrig.analysis.figures import Outline


def label_outlines(labels: NDArray[Any]) -> list[Outline]:
    """Named roi_1, roi_2, ... Of a region in pieces, the longest border is given."""
    outlines = []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            border = max(
                find_contours(np.pad(labels[box] == number, 1), 0.5, fully_connected="high"), key=len
            )
            outlines.append(
                Outline(border[:, ::-1] + np.array([box[1].start - 1, box[0].start - 1]), f"roi_{number}")
            )
    return outlines
