"""Put the reconstruction together, and say what it can be trusted for."""

from dataclasses import replace

import numpy as np

from evrig.analysis.kernels.affine import scale_of
from evrig.analysis.kernels.alignment import stored_map
from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.analysis.superres import Superres, check_size, checks, panels, stages
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import LIKELIHOODS
from evrig.analysis.superres.fitting import Estimate, Model
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.gathering import camera_scale, gather, with_more_frames
from evrig.analysis.superres.holography import retrieve
from evrig.analysis.superres.measurement import Measurement, exposed_places
from evrig.analysis.superres.motion import estimate_path
from evrig.analysis.superres.operators import Exposure
from evrig.analysis.superres.registration import on_event_grid, register
from evrig.analysis.superres.resolution import measure_resolution
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording

USUAL_CONTRAST = 0.2
USUAL_PIXEL_UM = 18.5  # of a DAVIS without a lens
STILL = "The events show no motion of the whole field, so nothing finer than the pixels can be resolved"


def summarize(recording: Recording, params: Superres) -> Result:
    result, setup = Result(), recording.metadata.events
    um_per_px = params.um_per_px or (setup.um_per_px if setup else None)
    if params.setup == "holography" and params.distance_mm and not um_per_px:
        raise BadInput("distance_mm needs um_per_px, which this recording does not state")
    data = gather(recording, params.frame)
    if params.use == "frames" and not data.frames:
        raise BadInput(f"use = frames, but {recording.path} holds none that its events cover; give frame")
    if params.use == "events":
        data = replace(data, frames=[])
    model = Model(
        LIKELIHOODS[params.frame_likelihood or ("huber" if params.setup == "screening" else "l2")],
        LIKELIHOODS[params.event_likelihood],
        params.blur_px,
        params.smoothing,
        params.contrast,
    )
    nominal = float(np.log1p(setup.nominal_contrast)) if setup and setup.nominal_contrast else USUAL_CONTRAST
    check_size((params.scale * data.shape[0], params.scale * data.shape[1]))
    path = estimate_path(data.events, data.shape, data.span_us)
    report_progress(0.1)
    if checks.is_moving(data, path):
        check_size(Canvas.around(data.shape, path, params.scale).shape)
        data, found = _moving(recording, params, data, path, params.contrast or nominal, model, result)
    else:
        data, found = _still(recording, params, data, model, result)
    report_progress(0.8)
    if result.numbers["whole_field_moves"] and len(data.events):
        rings = measure_resolution(data, found, model, result.numbers.get("line_deg"))
        panels.add_resolution(result, rings, um_per_px)
    result.um_per_px = um_per_px and um_per_px / params.scale
    if params.setup == "holography":
        pixel_um = um_per_px or USUAL_PIXEL_UM
        distance_px = params.distance_mm and params.distance_mm * 1000 / pixel_um
        hologram = retrieve(data, found, model, params.wavelength_nm / 1000 / pixel_um, distance_px)
        found = hologram.estimate
        panels.add_hologram(result, data, hologram, pixel_um)
        if not um_per_px:
            result.notes.append(f"The distance holds for pixels of {pixel_um} µm; give um_per_px for others.")
    panels.add_picture(result, data, found, um_per_px, occluded=params.setup == "screening")
    return result


def _moving(
    recording: Recording, params: Superres, data: Measurement, path: Trajectory, contrast: float, model: Model,
    result: Result,
) -> tuple[Measurement, Estimate]:  # fmt: skip
    refined = stages.refine_path(data, path, contrast, model)
    report_progress(0.3)
    first, path = stages.first_picture(data, refined, model), refined.path
    if data.frames and not params.frame:
        data = _registered(with_more_frames(data, recording, path), recording, first, result)
    if params.use == "frames" and not data.frames:
        raise BadInput(result.notes[-1])
    _note_faults(data, refined, result)
    if params.use == "frames":
        data, first = replace(data, events=Events.empty()), stages.flat_start(data, path, contrast)
    if not data.frames:
        result.notes.append(
            "Without a frame the brightness is relative, with a mean of 1, and broad shading is uncertain."
            + (
                ""
                if params.contrast
                else f" Contrast is scaled for a threshold of {contrast:.3g}; give contrast."
            )
        )
    report_progress(0.4)
    found = stages.unaliased_picture(data, first, model, params.scale)
    if len(data.events) and data.frames:
        _note_disagreement(data, first, found, result)
    if len(data.events):
        result.numbers |= {
            "contrast": found.contrast,
            "contrast_is_fitted": bool(data.frames) and not params.contrast,
            "on_over_off": found.on_over_off,
            "threshold_mismatch": found.noise.mismatch,
        }
    return data, found


def _still(
    recording: Recording, params: Superres, data: Measurement, model: Model, result: Result
) -> tuple[Measurement, Estimate]:
    advice = "Scan along a closed path a few pixels wide."
    if (
        not data.frames
        or data.frames[0].image.shape != data.shape
        or (not params.frame and camera_scale(recording))
    ):
        raise BadInput(
            f"{STILL}, and events make no picture of a still one. Only a frame can show it. {advice}"
        )
    result.notes.append(f"{STILL}: the picture is the frame, enlarged. {advice}")
    result.numbers |= {"whole_field_moves": False, "motion": "none"}
    data = replace(data, events=Events.empty())
    start = stages.flat_start(data, stages.no_motion(data), USUAL_CONTRAST)
    return data, stages.picture(data, start, model, params.scale)


def _registered(data: Measurement, recording: Recording, first: Estimate, result: Result) -> Measurement:
    frame, scale = data.frames[0], camera_scale(recording)
    if scale is None and frame.image.shape == data.shape:
        return _usable(data, result)
    if not np.isfinite(frame.image).any():
        return _usable(replace(data, frames=[frame]), result)
    exposure = Exposure(first.canvas, data.shape, exposed_places(first.path, frame))
    expected = array(exposure(tensor(first.log_image).exp()))
    matrix = register(
        frame.image, expected, scale or data.shape[1] / frame.image.shape[1], stored_map(recording)
    )
    if matrix is None:
        result.notes.append("The frames were left out: they do not match what the event camera saw.")
        return replace(data, frames=[])
    result.numbers |= {"frame_scale": scale_of(matrix), "frame_to_events": matrix[:2].round(5).tolist()}
    frames, pixels = on_event_grid(data.frames, matrix, data.shape)
    return _usable(replace(data, frames=frames, frame_pixels=pixels), result)


def _usable(data: Measurement, result: Result) -> Measurement:
    frames = [frame for frame in data.frames if (frame.image > 0).any()]
    if not frames:
        result.notes.append("The frames were left out: they are black or saturated all over.")
    return replace(data, frames=frames)


def _note_faults(data: Measurement, refined: Estimate, result: Result) -> None:
    along_px, across_px, angle_deg = checks.travel_px(refined.path)
    silent = checks.silent_edges(data, refined.path) if data.frames else None
    causes = []
    if refined.unexplained > checks.MOST_UNEXPLAINED:
        causes.append(f"one moving picture does not explain {refined.unexplained:.0%} of the events")
    if silent and silent > checks.MOST_SILENT_EDGES:
        causes.append(f"{silent:.0%} of the frame's edges made no event")
    on_a_line = across_px < np.clip(0.05 * along_px, checks.LEAST_TRAVEL_PX, 1)
    result.numbers |= {
        "whole_field_moves": not causes,
        "motion": "along one line" if on_a_line else "in two directions",
        "travel_px": along_px,
        "travel_across_px": across_px,
        "unexplained_events": refined.unexplained,
        "silent_edges": silent,
    }
    if causes:
        result.notes.append(
            f"The recording breaks the assumption that the whole field moves together: {', and '.join(causes)}. "
            "Things move on their own, or the light changes. Do not trust the picture or the path."
        )
        return
    if refined.unexplained > checks.USUAL_UNEXPLAINED:
        result.notes.append(
            f"{refined.unexplained:.0%} of the events do not fit the picture. They are noise, or they come from "
            "parts with another speed, as at another depth; such parts stay blurred."
        )
    if on_a_line:
        result.numbers["line_deg"] = angle_deg
        result.notes.append(
            f"The motion is along one line only, at {angle_deg:.0f}° from x. Detail finer than the pixels is "
            "resolved along that line, but not across it. Edges parallel to it make no events, "
            + ("so they come from the frame." if data.frames else "so they are missing and streaks may show.")
            + " The resolution is measured along it. A path that turns resolves both directions."
        )


def _note_disagreement(data: Measurement, first: Estimate, found: Estimate, result: Result) -> None:
    misfit = FrameTerm(data, found.path, found.canvas).unexplained(tensor(found.intensity()))
    agreement = FrameTerm(data, first.path, first.canvas).agreement(tensor(first.intensity()))
    result.numbers |= {"frame_misfit": misfit, "frame_agreement": agreement}
    if (misfit > checks.MOST_FRAME_MISFIT or agreement < checks.LEAST_AGREEMENT) and result.numbers[
        "whole_field_moves"
    ]:
        result.notes.append(
            "No picture fits both the frame and the events, so do not trust this one. Check that the frame is of "
            "this recording, linear and the same way up, that ON means brighter, and any contrast that was given."
        )
