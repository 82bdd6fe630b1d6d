"""Put the reconstruction together, and say what it can be trusted for."""

from dataclasses import replace
from itertools import chain

import numpy as np

from evrig.analysis.kernels.affine import scale_of
from evrig.analysis.kernels.alignment import stored_map
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.analysis.superres import Superres, check_size, checks, panels, stages
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import LIKELIHOODS
from evrig.analysis.superres.fitting import Estimate, Model
from evrig.analysis.superres.gathering import camera_scale, gather, with_more_frames
from evrig.analysis.superres.holography import retrieve
from evrig.analysis.superres.measurement import Measurement, exposed_places
from evrig.analysis.superres.motion import likely_paths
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
    paths = likely_paths(data.events, data.shape, data.span_us)
    path = next(paths)
    report_progress(0.1)
    if checks.is_moving(data, path):
        check_size(Canvas.around(data.shape, path, params.scale).shape)
        refined = stages.best_path(data, chain([path], paths), params.contrast or nominal, model)
        data, found = _moving(recording, params, data, refined, model, result)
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
    recording: Recording, params: Superres, data: Measurement, refined: Estimate, model: Model, result: Result
) -> tuple[Measurement, Estimate]:
    report_progress(0.3)
    contrast = refined.contrast
    first, path = stages.first_picture(data, refined, model), refined.path
    if data.frames and not params.frame:
        data = _registered(with_more_frames(data, recording, path), recording, first, result)
    if params.use == "frames" and not data.frames:
        raise BadInput(result.notes[-1])
    checks.note_path(data, refined, result)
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
    if len(data.events):
        checks.note_fit(data, first, found, result)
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
