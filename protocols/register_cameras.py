"""Find where the sCMOS's pixels lie on the event sensor."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from evrig.analysis.kernels.stated import SETTLE_S, settled_span_us
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic
from evrig.protocols.exposure import auto_exposure_s
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.recordings.calibrations import CameraRegistration, stored_calibrations
from evrig.recordings.errors import EvrigError
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.recording import Recording

PLACES = ((0, 0), (-1, -1), (1, -1), (1, 1), (-1, 1))
FLICKER_HZ, FLICKER_RATIO = 20, 2
FLICKER_S, FRAME_S = 0.2, 0.1


class RegisterCameras(Parameters):
    analysis: ClassVar[str] = "registration"
    excitation_mw_mm2: float = Field(3, gt=0, description="At the sample")
    reach_um: float | None = Field(
        None, gt=0, description="How far the stage goes each way; empty for a quarter of the smaller field"
    )
    worst_residual_px: float = Field(1.5, gt=0, description="A poorer fit is refused", **ADVANCED)


def register_cameras(rig: Rig, params: RegisterCameras) -> None:
    """Find one bright object, such as a pollen grain, in both cameras at five places. Start with it in the middle."""
    events, frames = rig.file.need("event_camera"), rig.file.need("frame_camera")
    fields_um = events.height * rig.file.event_um_per_px, frames.height * rig.file.frame_um_per_px
    reach_um = params.reach_um or min(fields_um) / 4
    current_a = rig.file.current_a(params.excitation_mw_mm2)
    # Steady light makes no events, so it flickers for the event camera.
    flicker = Periodic(low_a=current_a / FLICKER_RATIO, high_a=current_a, frequency_hz=FLICKER_HZ)
    exposure = Frames(auto_exposure_s(rig, "exposure", current_a, FRAME_S))
    home_um = (
        rig.measure("home", lambda: rig.devices.stage.position_um(), (0.0, 0.0)) if rig.file.stage else None
    )
    seen = []
    for number, (right, down) in enumerate(PLACES, 1):
        if home_um:
            rig.move_stage(home_um[0] + right * reach_um, home_um[1] + down * reach_um)
        elif number > 1:
            rig.ask(f"Move the object towards corner {number - 1} of 4, keeping it whole in both cameras.")
        steady = Timeline(duration_s=FRAME_S, led=Constant(level_a=current_a), sync_period_s=FRAME_S)
        timeline, tags = Timeline(duration_s=SETTLE_S + FLICKER_S, led=flicker), {"settle_s": SETTLE_S}
        frame = rig.record(f"frame-{number}", steady, events=False, frames=exposure)
        seen.append((frame, rig.record(f"events-{number}", timeline, tags=tags, repeatable=True)))
    if home_um:
        rig.move_stage(*home_um)
    if not rig.rehearsing:
        rig.store(_fit(rig, seen, params.worst_residual_px))


def _fit(rig: Rig, seen: list[tuple[Recording, Recording]], worst_px: float) -> CameraRegistration:
    from evrig.analysis.kernels.affine import fit_affine
    from evrig.analysis.kernels.binning import count_image
    from evrig.analysis.kernels.frames import mean_frame
    from evrig.analysis.kernels.spots import bright_spot

    points = []
    for number, (frames, events) in enumerate(seen, 1):
        flickering = count_image(events.events(*settled_span_us(events)), events.shape).min(axis=0)
        for camera, image in (("sCMOS", mean_frame(frames)), ("event camera", flickering)):
            spot = bright_spot(image)
            height, width = image.shape
            if spot is None or min(spot.x, spot.y, width - spot.x, height - spot.y) < spot.radius:
                raise EvrigError(
                    f"the {camera} saw no whole bright object at place {number}; nothing is stored"
                )
            points.append((spot.x, spot.y))
    if np.ptp(points[1::2], axis=0).min() < 10 * worst_px:
        raise EvrigError("the object hardly moved between the places; nothing is stored")
    fit = fit_affine(points[::2], points[1::2])
    if fit.residual_px > worst_px:
        raise EvrigError(
            f"the places miss the fit by {fit.residual_px:.2f} pixels, and {worst_px:g} is allowed; "
            "is there only one object in view? Nothing is stored"
        )
    return CameraRegistration(
        **rig.calibration_header(),
        frames_to_events=fit.matrix.tolist(),
        frame_points=tuple(points[::2]),
        event_points=tuple(points[1::2]),
        residual_px=fit.residual_px,
    )


def registration_tags(rig: Rig) -> dict[str, object]:
    """For a recording with both cameras. Without them, the analysis registers from the recording's own images."""
    optics = rig.file.calibrated_optics()
    stored = stored_calibrations(CameraRegistration, rig.file.name)
    if not any(found.optics == optics and found.simulated == rig.file.simulated for found in stored):
        return {}
    return {"frames_to_events": rig.calibration(CameraRegistration).frames_to_events}
