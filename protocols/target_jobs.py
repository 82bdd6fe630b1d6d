"""What the window asks for while targets are chosen: a snapshot from the rig, and the mask that ROIs would get."""

import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.binning import count_image
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Periodic
from evrig.protocols import runner
from evrig.protocols.catalog import load_protocol
from evrig.protocols.control import Control
from evrig.protocols.plan import make_plan
from evrig.protocols.rig import Rig
from evrig.protocols.station import Station
from evrig.protocols.stimulate import Stimulate, pulse_doses_mj_mm2, roi_shares, schedule
from evrig.protocols.targeting import Targeting
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.parameters import parse
from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Mask

EVENT_LOOK_S, FLICKER_HZ = 1.0, 20
EVENT_BLUR_PX = 1.5


@dataclass(frozen=True)
class Snapshot:
    calibration: DmdCalibration
    image: NDArray[Any]
    to_events: NDArray[np.float64]  # from the image's pixels
    reach: Mask


def take_snapshot(station: Station, protocol: str, values: dict[str, Any], camera: str) -> Snapshot:
    """A run of its own, which is not kept: so it has a run's limits, safe state and virtual specimen."""
    taken: list[Snapshot] = []
    looking = replace(
        load_protocol(protocol), function=lambda rig, params: taken.append(_look(rig, params, camera))
    )
    values = {
        name: values[name]
        for name in ("specimen", "excitation_mw_mm2", "look_share", "filter")
        if name in values
    }
    plan = make_plan(looking, station.rig, values, partial(runner.find_calibration, station.rig))
    unseen = Control()
    unseen.abort = station.abort
    station.check()
    with tempfile.TemporaryDirectory() as folder:
        runner.start(plan, Path(folder), unseen, station.opener)
    return taken[-1]


def _look(rig: Rig, params: Targeting, camera: str) -> Snapshot:
    from scipy.ndimage import gaussian_filter

    from evrig.protocols.survey import snapshot
    from evrig.protocols.targets import Projection

    projection = Projection(rig.calibration(DmdCalibration))
    if params.filter:
        rig.select_filter(params.filter)
    if camera == "frames":
        image, to_events = snapshot(rig, params)[1], np.linalg.inv(projection.to_frames)
    else:  # a still sample makes events only if its light changes
        high_a = params.look_share * rig.file.current_a(params.excitation_mw_mm2)
        flicker = Periodic(shape="square", low_a=0, high_a=high_a, frequency_hz=FLICKER_HZ)
        recording = rig.record("snapshot", Timeline(duration_s=EVENT_LOOK_S, led=flicker))
        counts = count_image(recording.events(), recording.shape).sum(axis=0)
        image = gaussian_filter(counts * ~hot_pixels(counts, EVENT_LOOK_S), EVENT_BLUR_PX, output=np.float32)
        to_events = np.eye(3)
    return Snapshot(projection.calibration, image, to_events.astype(float), projection.reach)


def find_targets(frame: Snapshot, rig: RigFile, values: dict[str, Any]) -> Masks:
    from evrig.protocols.survey import cells_in
    from evrig.protocols.targets import Projection

    params = parse(Targeting, {name: values[name] for name in ("cells", "cell_um") if name in values})
    return cells_in(
        frame.image, Projection(frame.calibration), params.cell_um / rig.event_um_per_px, params.cells
    )


def mask_and_doses(
    calibration: DmdCalibration, rig: RigFile, protocol: str, values: dict[str, Any], shown: list[int]
) -> tuple[Mask, dict[int, float]]:
    """The mirrors that the run would turn on for the ROIs `shown`, and each ROI's dose where it is known."""
    from evrig.protocols.targets import Projection

    projection, model = Projection(calibration), load_protocol(protocol).model
    params = parse(model, {name: value for name, value in values.items() if name in model.model_fields})
    assert isinstance(params, Targeting) and params.rois
    rois = projection.read(params.rois, params.cameras != "events")
    if not isinstance(params, Stimulate):
        return projection.pattern(rois, shown), {}
    pulses = Counter(number for group in schedule(params, rois.numbers) for number in group)
    doses = pulse_doses_mj_mm2(rig, params, projection.brightness(rois))
    pattern = projection.pattern(rois, shown, roi_shares(params, rois.numbers))
    return pattern, {number: pulses[number] * dose for number, dose in doses.items()}
