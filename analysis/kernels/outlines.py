"""The borders of ROIs, for figures."""

from evrig.analysis.figures import Outline
from evrig.recordings.roi_files import Masks


def roi_outlines(rois: Masks) -> list[Outline]:
    """Named roi_1, roi_2, ... Of a ROI in pieces, the longest border is given."""
    return [
        Outline(max(rois.outlines(index), key=len), f"roi_{number}")
        for index, number in enumerate(rois.numbers)
    ]
