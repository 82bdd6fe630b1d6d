"""A dim look at the sample before it is stimulated: its cells, and the exposure that its pulses will need."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from evrig.analysis.stimulation.cells import find_cells
from evrig.analysis.stimulation.stimuli import StoredRois
from evrig.protocols.exposure import well_exposed
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.protocols.targeting import LOOK_SHARE, Targeting
from evrig.protocols.targets import Projection
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.roi_files import Masks

LONGEST_LOOK_S = 0.1
FULLEST_SHARE = 0.6  # of full scale, at a pulse's peak
MARGIN_UM = 40  # around the ROIs; the rest of the frame is not recorded


@dataclass(frozen=True)
class Survey:
    projection: Projection
    rois: Masks
    frames: Frames | None
    whole_field_counts: dict[int, float]


def survey(rig: Rig, params: Targeting, frame_period_s: float) -> Survey:
    """What it finds is journaled, so a resumed run lights the same ROIs."""
    rig.file.need("projector")
    rig.file.limits.check_current(rig.file.current_a(params.excitation_mw_mm2))
    projection, with_frames = Projection(rig.calibration(DmdCalibration)), params.cameras != "events"
    given = projection.read(params.rois, with_frames) if params.rois else None
    if with_frames or not given:
        rig.use("frame_camera")
    if params.filter:
        rig.select_filter(params.filter)
    planned: dict[str, Any] = {
        "rois": StoredRois.of(given or _stand_ins(projection, params.cells)).model_dump(mode="json")
    }
    if with_frames or not given:
        found = rig.measure("targets", lambda: _look(rig, params, projection, given), planned)
    else:
        found = rig.measure("targets", lambda: planned, planned)
    rois = StoredRois.model_validate(found["rois"]).masks()
    if not with_frames:
        return Survey(projection, rois, None, {})

    camera = rig.file.need("frame_camera")
    region = projection.frame_region(rois, MARGIN_UM / rig.file.frame_um_per_px)
    longest_s = min(camera.longest_exposure_s(frame_period_s, region.height), found.get("fullest_s", np.inf))
    exposure_s = params.exposure_ms / 1000 if params.exposure_ms else max(longest_s, camera.min_exposure_s)
    counts = {
        number: rate * exposure_s for number, rate in zip(rois.numbers, found.get("rates", ()), strict=False)
    }
    return Survey(projection, rois, Frames(exposure_s, region), counts)


def snapshot(rig: Rig, excitation_mw_mm2: float) -> tuple[float, Any]:
    """The exposure, and a frame less its dark level, under a small share of that light."""
    exposure_s, image = well_exposed(rig, LOOK_SHARE * rig.file.current_a(excitation_mw_mm2), LONGEST_LOOK_S)
    return exposure_s, image.astype(np.float32) - rig.file.need("frame_camera").dark_counts


def cells_in(frame: Any, projection: Projection, diameter_px: float, most: int) -> Masks:
    allowed = ndimage.binary_erosion(projection.reach & projection.in_frames, border_value=1)
    rois = find_cells(projection.on_event_pixels(frame), allowed, diameter_px, most)
    if not rois:
        raise EvrigError("no cell was found; look at the focus and the light path, or draw the ROIs")
    return rois


def _look(rig: Rig, params: Targeting, projection: Projection, rois: Masks | None) -> dict[str, Any]:
    camera = rig.file.need("frame_camera")
    exposure_s, lit = snapshot(rig, params.excitation_mw_mm2)
    unlit = rig.snap(0, exposure_s).astype(np.float32) - camera.dark_counts
    rois = rois or cells_in(lit, projection, params.cell_um / rig.file.event_um_per_px, params.cells)
    pulse = projection.on_event_pixels(ndimage.uniform_filter(lit - unlit, 5) / LOOK_SHARE)
    peak = pulse + projection.on_event_pixels(unlit)
    brightest = max(float(np.quantile(peak.flat[pixels], 0.99)) for pixels in rois.pixels)
    return {
        "rois": StoredRois.of(rois).model_dump(mode="json"),
        "fullest_s": exposure_s
        * FULLEST_SHARE
        * (camera.full_scale - camera.dark_counts)
        / max(brightest, 1),
        "rates": [float(pulse.flat[pixels].mean()) / exposure_s for pixels in rois.pixels],
    }


def _stand_ins(projection: Projection, count: int) -> Masks:
    """For the rehearsal, where no cell is known yet: as many patches, all over the field."""
    pixels = np.flatnonzero(projection.reach & projection.in_frames)
    if len(pixels) < 10 * count:
        raise BadInput("the DMD and the two cameras have too little field in common")
    return Masks(
        projection.shape, [part[:10] for part in np.array_split(pixels, count)], list(range(1, count + 1))
    )
