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
from evrig.protocols.targeting import Targeting
from evrig.protocols.targets import Projection
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.roi_files import Masks

LONGEST_LOOK_S = 0.1
FULLEST_SHARE = 0.6  # of full scale, at a pulse's peak
DARK_COUNTS = 20
MARGIN_UM = 40  # around the ROIs; the rest of the frame is not recorded


@dataclass(frozen=True)
class Survey:
    projection: Projection
    rois: Masks
    frames: Frames | None
    dark: bool  # no lamp lights the sample
    whole_field_counts: dict[int, float]


def survey(rig: Rig, params: Targeting, frame_period_s: float) -> Survey:
    """What it finds is journaled, so a resumed run lights the same ROIs."""
    rig.file.need("projector")
    rig.use("frame_camera")
    rig.file.limits.check_current(rig.file.current_a(params.excitation_mw_mm2))
    projection, with_frames = Projection(rig.calibration(DmdCalibration)), params.cameras != "events"
    given = projection.read(params.rois, with_frames) if params.rois else None
    if params.filter:
        rig.select_filter(params.filter)
    stand_ins = StoredRois.of(given or _stand_ins(projection, params.cells)).model_dump(mode="json")
    planned: dict[str, Any] = {"rois": stand_ins, "dark": False, "fullest_s": np.inf, "counts_per_s": []}
    found = rig.measure("targets", lambda: _look(rig, params, projection, given), planned)
    rois = StoredRois.model_validate(found["rois"]).masks()

    camera = rig.file.need("frame_camera")
    region = projection.frame_region(rois, MARGIN_UM / rig.file.frame_um_per_px)
    longest_s = min(camera.longest_exposure_s(frame_period_s, region.height), found["fullest_s"])
    exposure_s = params.exposure_ms / 1000 if params.exposure_ms else max(longest_s, camera.min_exposure_s)
    counts = {n: rate * exposure_s for n, rate in zip(rois.numbers, found["counts_per_s"], strict=False)}
    return Survey(
        projection, rois, Frames(exposure_s, region) if with_frames else None, found["dark"], counts
    )


def snapshot(rig: Rig, params: Targeting) -> tuple[float, Any]:
    """The exposure, and a frame less its dark level."""
    current_a = params.look_share * rig.file.current_a(params.excitation_mw_mm2)
    exposure_s, image = well_exposed(rig, current_a, LONGEST_LOOK_S)
    return exposure_s, image.astype(np.float32) - rig.file.need("frame_camera").dark_counts


def cells_in(frame: Any, projection: Projection, diameter_px: float, most: int) -> Masks:
    allowed = ndimage.binary_erosion(projection.reach & projection.in_frames, border_value=1)
    rois = find_cells(projection.on_event_pixels(frame), allowed, diameter_px, most)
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
    return {
        "rois": StoredRois.of(rois).model_dump(mode="json"),
        "dark": all(resting.flat[pixels].mean() < DARK_COUNTS for pixels in rois.pixels),
        "fullest_s": exposure_s * fullest_counts / max(brightest, 1),
        "counts_per_s": [float(pulse.flat[pixels].mean()) / exposure_s for pixels in rois.pixels],
    }


def _stand_ins(projection: Projection, count: int) -> Masks:
    """For the rehearsal, where no cell is known yet: as many patches, all over the field."""
    pixels = np.flatnonzero(projection.reach & projection.in_frames)
    if len(pixels) < 10 * count:
        raise BadInput("the DMD and the two cameras have too little field in common")
    return Masks(
        projection.shape, [part[:10] for part in np.array_split(pixels, count)], list(range(1, count + 1))
    )
