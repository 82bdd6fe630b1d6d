"""A dim look at the sample before it is stimulated: its cells, and the exposure that its pulses will need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from evrig.analysis.stimulation.blobs import find_blobs
from evrig.analysis.stimulation.stimuli import Stimuli, StoredRois
from evrig.protocols.exposure import USUAL_SNAPS, well_exposed
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.protocols.targeting import Targeting
from evrig.protocols.targets import Projection
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.roi_files import Masks

LONGEST_LOOK_S = 0.1
FULLEST_SHARE = 0.6  # of full scale, at a pulse's peak
DARK_COUNTS = 20
LEAST_RISE = 0.005  # of the lamp's fluorescence, that the LED must add for the two to be compared
MARGIN_UM = 40  # around the ROIs; the rest of the frame is not recorded


@dataclass(frozen=True)
class Survey:
    projection: Projection
    rois: Masks
    frames: Frames | None
    dark: bool  # no lamp lights the sample
    lamp_mw_mm2: float
    whole_field_counts: dict[int, float]

    def count_lamp(self, rig: Rig, duration_s: float) -> None:
        """All at once, so that a run which the lamp takes past the rig's limit is refused before its first pulse."""
        dose_mj_mm2 = self.lamp_mw_mm2 * duration_s
        if rig.rehearsing:
            rig.spend(dose_mj_mm2)
        rig.measure("lamp dose", lambda: rig.spend(dose_mj_mm2), None)

    def stimuli(self, rig: Rig, params: Targeting, **more: Any) -> Stimuli:
        return Stimuli(
            rois=StoredRois.of(self.rois),
            um_per_px=rig.file.event_um_per_px,
            pulse_s=params.pulse_ms / 1000,
            dark=self.dark,
            lamp_mw_mm2=self.lamp_mw_mm2,
            whole_field_counts=self.whole_field_counts,
            **more,
        )


def survey(rig: Rig, params: Targeting, frame_period_s: float) -> Survey:
    """What it finds is journaled, so a resumed run lights the same ROIs."""
    rig.file.need("projector")
    rig.use("frame_camera")
    peak_a = rig.file.current_a(params.excitation_mw_mm2)
    rig.file.limits.check_current(peak_a)
    projection, with_frames = Projection(rig.calibration(DmdCalibration)), params.cameras != "events"
    given = projection.read(params.rois, with_frames) if params.rois else None
    if params.filter:
        rig.select_filter(params.filter)
    stand_ins = StoredRois.of(given or _stand_ins(projection, params.cells)).model_dump(mode="json")
    planned: dict[str, Any] = {"rois": stand_ins, "dark": False, "fullest_s": np.inf, "counts_per_s": []}
    look_as = USUAL_SNAPS * params.look_share * peak_a * LONGEST_LOOK_S
    found = rig.measure("targets", lambda: _look(rig, params, projection, given), planned, look_as)
    lamp_mw_mm2 = found.get("lamp_mw_mm2", 0) if params.lamp_mw_mm2 is None else params.lamp_mw_mm2
    rois = StoredRois.model_validate(found["rois"]).masks()

    camera = rig.file.need("frame_camera")
    region = projection.frame_region(rois, MARGIN_UM / rig.file.frame_um_per_px)
    longest_s = min(camera.longest_exposure_s(frame_period_s, region.height), found["fullest_s"])
    exposure_s = params.exposure_ms / 1000 if params.exposure_ms else max(longest_s, camera.min_exposure_s)
    counts = {n: rate * exposure_s for n, rate in zip(rois.numbers, found["counts_per_s"], strict=False)}
    frames = Frames(exposure_s, region) if with_frames else None
    return Survey(projection, rois, frames, found["dark"], lamp_mw_mm2, counts)


def snapshot(rig: Rig, params: Targeting) -> tuple[float, Any]:
    """The exposure, and a frame less its dark level."""
    current_a = params.look_share * rig.file.current_a(params.excitation_mw_mm2)
    exposure_s, image = well_exposed(rig, current_a, LONGEST_LOOK_S)
    return exposure_s, image.astype(np.float32) - rig.file.need("frame_camera").dark_counts


def cells_in(frame: Any, projection: Projection, diameter_px: float, most: int) -> Masks:
    allowed = ndimage.binary_erosion(projection.reach & projection.in_frames, border_value=1)
    rois = find_blobs(projection.on_event_pixels(frame), allowed, diameter_px, most)
    if not rois:
        raise EvrigError("no cell was found; look at the focus and the light path, or draw the ROIs")
    return rois


def _look(rig: Rig, params: Targeting, projection: Projection, rois: Masks | None) -> dict[str, Any]:
    camera = rig.file.need("frame_camera")
    exposure_s, lit = snapshot(rig, params)
    unlit = rig.snap(0, exposure_s).astype(np.float32) - camera.dark_counts
    rois = rois or cells_in(lit, projection, params.cell_um / rig.file.event_um_per_px, params.cells)
    pulse = projection.on_event_pixels(ndimage.uniform_filter(lit - unlit, 5) / params.look_share)
    resting = projection.on_event_pixels(unlit)
    peak = pulse + resting
    brightest = max(float(np.quantile(peak.flat[pixels], 0.99)) for pixels in rois.pixels)
    fullest_counts = FULLEST_SHARE * (camera.full_scale - camera.dark_counts)
    dark = all(resting.flat[pixels].mean() < DARK_COUNTS for pixels in rois.pixels)
    found: dict[str, Any] = {
        "rois": StoredRois.of(rois).model_dump(mode="json"),
        "dark": dark,
        "fullest_s": exposure_s * fullest_counts / max(brightest, 1),
        "counts_per_s": [float(pulse.flat[pixels].mean()) / exposure_s for pixels in rois.pixels],
    }
    if not dark and params.lamp_mw_mm2 is None:
        # Where the LED is brightest, but not at the very top: a cell may fire between the two frames.
        field = projection.reach & projection.in_frames
        bright = field & (resting >= max(float(np.median(resting[field])), DARK_COUNTS))
        led_over_lamp = float(np.quantile(pulse[bright] / resting[bright], 0.8))
        if led_over_lamp * params.look_share > LEAST_RISE:
            found["lamp_mw_mm2"] = params.excitation_mw_mm2 / led_over_lamp
        else:
            rig.flag(
                "a lamp lights the sample and the LED adds nothing to be seen, so the dose lacks the lamp; "
                "look at the LED and the light path, or set lamp_mw_mm2"
            )
    return found


def _stand_ins(projection: Projection, count: int) -> Masks:
    """For the rehearsal, where no cell is known yet: as many patches, all over the field."""
    pixels = np.flatnonzero(projection.reach & projection.in_frames)
    if len(pixels) < 10 * count:
        raise BadInput("the DMD and the two cameras have too little field in common")
    return Masks(
        projection.shape, [part[:10] for part in np.array_split(pixels, count)], list(range(1, count + 1))
    )
