import numpy as np
import pytest
from scipy import ndimage

from evrig.analysis.engine import analyze_run
from evrig.analysis.kernels.affine import map_points
from evrig.protocols.runner import RunFailed, find_calibration, plan, start
from evrig.protocols.targets import Projection
from evrig.recordings.calibrations import (
    DmdCalibration,
    MissingCalibration,
    latest_calibration,
    stored_calibrations,
)

SLIDE = {"specimen": {"kind": "slide", "side_um": 160, "step_s": 0.0025}}


@pytest.mark.parametrize("seed", range(4))
def test_light_lands_on_its_target_however_the_dmd_lies(seed, rig, witness, discs, tmp_path):
    random = np.random.default_rng(seed)
    mounting = {
        "rotation_deg": random.uniform(-180, 180),
        "mirrored": bool(seed % 2),
        "width": 260,
        "height": 240,
    }
    mounting |= {"pixel_um": random.uniform(8, 14), "offset_um": random.uniform(-4, 4, 2).tolist()}
    flip_mirror = {"light_path": {"driver": "virtual"}} if seed == 3 else {}
    file, seen = rig(projector=mounting, simulation=SLIDE, **flip_mirror), witness()
    run = start(plan("calibrate-dmd", file), tmp_path, opener=seen)

    projection = Projection(DmdCalibration.model_validate(run.record.calibrations["calibrate-dmd"]))
    rois = projection.read(discs)
    for number, centre in zip(rois.numbers, rois.centres(), strict=True):
        light = seen.on_sensor(projection.pattern(rois, [number]))
        assert ndimage.center_of_mass(light)[::-1] == pytest.approx(centre, abs=0.3)
        assert light.sum() == pytest.approx(len(rois.pixels[number - 1]), rel=0.05)
    corners = [[0, 0], [127, 0], [0, 95], [127, 95]]
    truth = seen.views["event_camera"].to(seen.views["frame_camera"])
    assert map_points(projection.to_frames, corners) == pytest.approx(map_points(truth, corners), abs=0.5)


def test_the_report_gives_residual_reach_and_flatness(rig, witness, tmp_path):
    file, seen = rig(projector={"pixel_um": 9, "vignetting": 0.4}, simulation=SLIDE), witness()
    numbers = analyze_run(start(plan("calibrate-dmd", file), tmp_path, opener=seen)).numbers
    assert numbers["event_residual_px"] < 0.5 and numbers["event_mirrored"]
    assert numbers["reachable_share"] == pytest.approx(seen.on_sensor(np.ones((160, 200))).mean(), abs=0.02)
    assert numbers["flatness"] == pytest.approx(0.66, abs=0.04)  # the corner tiles' middles


def test_a_calibration_for_other_optics_is_not_used(rig):
    file = rig()
    find_calibration(file, DmdCalibration)
    for change in ({"optics": {"objective": "40x/1.15"}}, {"light_path": {"driver": "virtual"}}):
        with pytest.raises(MissingCalibration, match="other optics"):
            latest_calibration(DmdCalibration, file.name, True, rig(**change).calibrated_optics())


def test_nothing_is_stored_without_spots(rig, tmp_path):
    file = rig(simulation={"specimen": SLIDE["specimen"] | {"brightness": 0}})
    before = stored_calibrations(DmdCalibration, file.name)
    with pytest.raises(RunFailed, match="saw 0 whole spots"):
        start(plan("calibrate-dmd", file), tmp_path)
    assert stored_calibrations(DmdCalibration, file.name) == before
