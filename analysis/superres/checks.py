"""Does the recording meet the method's assumptions?"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.binning import count_image
from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.measurement import Measurement, filled
from evrig.analysis.superres.motion import coherence

LEAST_TRAVEL_PX = 0.5
LEAST_COHERENCE = 1.5
USUAL_UNEXPLAINED, MOST_UNEXPLAINED = 0.3, 0.55
MOST_FRAME_MISFIT = 0.15
LEAST_AGREEMENT = 0.5
MOST_SILENT_EDGES = 0.3
SURE_STEP = 0.7  # of ln(intensity): twice any usual threshold


def is_moving(data: Measurement, path: Trajectory) -> bool:
    return travel_px(path)[0] >= LEAST_TRAVEL_PX and coherence(data.events, path) >= LEAST_COHERENCE


def travel_px(path: Trajectory) -> tuple[float, float, float]:
    """Along the path's main axis and across it, and that axis' angle from x towards y in degrees."""
    centred = path.xy_px - path.xy_px.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2]
    places = centred @ axes.T
    along, across = np.minimum(np.ptp(places, axis=0), 3 * places.std(axis=0))  # one stray knot is no travel
    return float(along), float(across), float(np.degrees(np.arctan2(*axes[0, ::-1])) % 180)


def silent_edges(data: Measurement, path: Trajectory) -> float:
    """Of the pixels that the path carries a strong edge of the frame over, the share that never fired."""
    frame = data.frames[0].image
    image = filled(frame, np.isnan(frame))
    levels = np.log(ndimage.median_filter(image, 3).clip(0) + 0.1 * np.abs(image).mean())
    places = np.unique(path.at(np.linspace(*data.span_us, 40)).round(), axis=0)
    seen: NDArray[Any] = np.array([ndimage.shift(levels, xy[::-1], order=0, mode="nearest") for xy in places])
    must_fire = (np.ptp(seen, axis=0) > SURE_STEP) & np.isfinite(frame) & data.pixels
    silent = count_image([data.events], data.shape).sum(axis=0) == 0
    return float((must_fire & silent).sum() / max(must_fire.sum(), 50))
