"""Does the recording meet the method's assumptions? What it does not meet goes into the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.binning import count_image
from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.result import Result
from evrig.analysis.superres.canvas import tensor
from evrig.analysis.superres.fitting import Estimate
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.measurement import Measurement, filled
from evrig.analysis.superres.motion import coherence

LEAST_TRAVEL_PX = 0.5
LEAST_COHERENCE = 1.5
USUAL_UNEXPLAINED, MOST_UNEXPLAINED = 0.3, 0.4
USUAL_IN_TILE = 0.4
MOST_SLIP = 0.3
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


def note_path(data: Measurement, refined: Estimate, result: Result) -> None:
    along_px, across_px, angle_deg = travel_px(refined.path)
    silent = silent_edges(data, refined.path) if data.frames else None
    causes = []
    if refined.misfit.overall > MOST_UNEXPLAINED:
        causes.append(f"one moving picture does not explain {refined.misfit.overall:.0%} of the events")
    elif refined.misfit.slip > MOST_SLIP:
        causes.append("no path was found that fits the events from start to end")
    if silent and silent > MOST_SILENT_EDGES:
        causes.append(f"{silent:.0%} of the frame's edges made no event")
    on_a_line = across_px < np.clip(0.05 * along_px, LEAST_TRAVEL_PX, 1)
    result.numbers |= {
        "whole_field_moves": not causes,
        "motion": "along one line" if on_a_line else "in two directions",
        "travel_px": along_px,
        "travel_across_px": across_px,
        "unexplained_events": refined.misfit.overall,
        "silent_edges": silent,
    }
    if causes:
        result.notes.append(
            f"The recording breaks the assumption that the whole field moves together: {', and '.join(causes)}. "
            "Things move on their own, or the light changes. Do not trust the picture or the path."
        )
        return
    if on_a_line:
        result.numbers["line_deg"] = angle_deg
        result.notes.append(
            f"The motion is along one line only, at {angle_deg:.0f}° from x. Detail finer than the pixels is "
            "resolved along that line, but not across it. Edges parallel to it make no events, "
            + ("so they come from the frame." if data.frames else "so they are missing and streaks may show.")
            + " The resolution is measured along it. A path that turns resolves both directions."
        )


def note_fit(data: Measurement, first: Estimate, found: Estimate, result: Result) -> None:
    trusted = result.numbers["whole_field_moves"]
    if trusted and (found.misfit.overall > USUAL_UNEXPLAINED or found.misfit.worst_tile > USUAL_IN_TILE):
        result.notes.append(
            f"{found.misfit.overall:.0%} of the events do not fit the picture. They come from noise, from changing "
            "light, or from parts that turn or have another speed, as at another depth; such parts stay blurred."
        )
    if not data.frames:
        return
    misfit = FrameTerm(data, found.path, found.canvas).unexplained(tensor(found.intensity()))
    agreement = FrameTerm(data, first.path, first.canvas).agreement(tensor(first.intensity()))
    result.numbers |= {"frame_misfit": misfit, "frame_agreement": agreement}
    if trusted and (misfit > MOST_FRAME_MISFIT or agreement < LEAST_AGREEMENT):
        result.notes.append(
            "No picture fits both the frame and the events, so do not trust this one. Check that the frame is of "
            "this recording, linear and the same way up, that ON means brighter, and any contrast that was given."
        )
