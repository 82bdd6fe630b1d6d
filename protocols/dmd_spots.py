"""The work of calibrate-dmd."""

from typing import Any

import numpy as np

from evrig.analysis.dmd.spots import SpotGrid, brightness_tiles
from evrig.analysis.kernels.binning import count_image
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Periodic
from evrig.protocols.calibrate_dmd import CalibrateDmd
from evrig.protocols.exposure import well_exposed
from evrig.protocols.rig import Rig
from evrig.recordings.calibrations import CameraMap, DmdCalibration
from evrig.recordings.errors import EvrigError
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

LONGEST_EXPOSURE_S = 0.1
FLICKER_HZ, FLICKER_RATIO = 20, 3
PATTERN_S, SETTLING_S = 0.15, 0.05
TILES = 12, 16


def project_and_fit(rig: Rig, params: CalibrateDmd) -> None:
    projector = rig.file.need("projector")
    grid = SpotGrid((projector.height, projector.width), params.spots_across)
    current_a = rig.file.current_a(params.excitation_mw_mm2)
    rig.use("frame_camera")

    # Steady light makes no events, so the spots flicker.
    patterns = grid.patterns()
    timeline = Timeline(
        duration_s=SETTLING_S + len(patterns) * PATTERN_S,
        led=Periodic(low_a=current_a / FLICKER_RATIO, high_a=current_a, frequency_hz=FLICKER_HZ),
        pattern_times_s=tuple(SETTLING_S + PATTERN_S * np.arange(len(patterns))),
        sync_period_s=SETTLING_S,
    )
    seen: dict[str, Any] = rig.measure("frames", lambda: _look(rig, grid, patterns, current_a, params), {})
    flicker = rig.record("spots", timeline, patterns=patterns, repeatable=True)
    if not rig.rehearsing:
        events = _camera_map(grid, _flicker_images(flicker, timeline), "event camera", params)
        rig.store(DmdCalibration(**rig.calibration_header(), shape=grid.shape, events=events, **seen))


def _look(
    rig: Rig, grid: SpotGrid, patterns: list[Mask], current_a: float, params: CalibrateDmd
) -> dict[str, Any]:
    exposure_s, white = well_exposed(rig, current_a, LONGEST_EXPOSURE_S)
    dark = rig.snap(0, exposure_s).astype(np.float32)
    images = [rig.snap(current_a, exposure_s, pattern=pattern) - dark for pattern in patterns]
    frames = _camera_map(grid, images, "frame camera", params)
    brightness = brightness_tiles(white - dark, np.array(frames.matrix), grid.shape, TILES)
    return {
        "frames": frames.model_dump(),
        "brightness": [[None if np.isnan(level) else level for level in row] for row in brightness.tolist()],
    }


def _flicker_images(recording: Recording, timeline: Timeline) -> list[Any]:
    """A pixel that flickers fires both ways. One that is only getting used to new light fires one way."""
    clock = recording.metadata.clock
    if not clock or not clock.pulses:
        raise EvrigError("no sync pulse reached the event camera; look at its trigger cable")
    spans_us = clock.to_us(np.add.outer(timeline.pattern_times_s, [SETTLING_S, PATTERN_S])).tolist()
    return [count_image(recording.events(*span_us), recording.shape).min(axis=0) for span_us in spans_us]


def _camera_map(grid: SpotGrid, images: list[Any], camera: str, params: CalibrateDmd) -> CameraMap:
    fit, spots = grid.fit(images, camera)
    if fit.residual_px > params.worst_residual_px:
        raise EvrigError(
            f"the spots miss the fit to the {camera} by {fit.residual_px:.2f} pixels, and "
            f"{params.worst_residual_px:g} is allowed; look at the focus and the slide. Nothing is stored"
        )
    return CameraMap(
        shape=images[0].shape, matrix=fit.matrix.tolist(), residual_px=fit.residual_px, spots=spots.tolist()
    )
