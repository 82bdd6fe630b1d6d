from contextlib import contextmanager

import numpy as np
import pytest

from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.protocols import Control
from evrig.protocols.control import RunAborted
from evrig.protocols.runner import RunFailed, plan, start
from evrig.recordings.errors import BadInput

SMALL = {
    "event_camera": {"width": 48, "height": 48},
    "frame_camera": {"width": 48, "height": 48},
    "projector": None,
    "simulation": {"specimen": {"kind": "beads", "width_um": 120, "height_um": 120, "per_mm2": 3000}},
}
CORNER = {"path_um": [[-10, 0], [10, 0], [10, 14]], "speed_mm_s": 1, "analysis": "none"}


class Witness:
    """Opens the rig, and notes where the stage is while it records."""

    def __init__(self, on_stretch=lambda: None):
        self.places, self.on_stretch = [], on_stretch

    @contextmanager
    def __call__(self, rig):
        with Devices(rig) as devices:
            devices.stage.move_to(5, -3)
            devices.clock.sleep(1)
            self.bench = Bench.of(devices.site)
            self.bench.observers.append(self)
            try:
                yield devices
            finally:
                self.ends_moving, self.ends_um = devices.stage.is_moving(), devices.stage.position_um()

    def observe(self, stretch):
        if self.bench.timeline:
            self.places.append((stretch.stop_s - self.bench.starts_s[-1], *stretch.last.view.centre_um))
            if self.bench.time_s < self.bench.stage_arrives_s:
                self.on_stretch()


def test_the_stage_follows_the_path_from_where_it_stood_and_comes_back(tmp_path):
    witness = Witness()
    run = start(plan("scan", load_rig("virtual", SMALL), CORNER), tmp_path, opener=witness)
    time_s, x_um, y_um = np.array(witness.places).T
    assert x_um == pytest.approx(np.interp(time_s, [0.1, 0.12], [-5, 15]), abs=1e-6)
    assert y_um == pytest.approx(np.interp(time_s, [0.12, 0.134], [-3, 11]), abs=1e-6)
    assert witness.ends_um == pytest.approx((5, -3))
    (recording,) = run.recordings()
    assert recording.duration_s == pytest.approx(0.134, abs=1e-4)
    assert recording.counts.events and recording.frame_count
    tags = recording.metadata.tags
    assert (tags["path_um"], tags["speed_mm_s"], tags["home_um"]) == (CORNER["path_um"], 1, [5, -3])
    assert not run.info()["problems"]


@pytest.mark.parametrize("way_out", [RunAborted, RunFailed])
def test_the_stage_stops_when_the_run_is_cut(tmp_path, way_out):
    control = Control()
    faults = [RuntimeError("a fault")]

    def cut():
        if way_out is RunAborted:
            control.abort.set()
        elif faults:
            raise faults.pop()

    witness = Witness(cut)
    slow = CORNER | {"speed_mm_s": 0.01, "cameras": "events"}
    with pytest.raises(way_out):
        start(plan("scan", load_rig("virtual", SMALL), slow), tmp_path, control, witness)
    assert not witness.ends_moving
    assert witness.ends_um[0] < 0


@pytest.mark.parametrize(
    ("changes", "values", "cause"),
    [
        ({"stage": None}, {}, "needs a stage"),
        ({}, {"speed_mm_s": 30}, "past the stage's limit"),
        ({}, {"path_um": [[0, 0]]}, "at least 2"),
        ({}, {"path_um": [[0, 0], [0, 0]]}, "waypoint 2"),
        ({}, {"path_um": [[0, 0], [1e6, 0]]}, "reaches over"),
        ({}, {"path_um": [[0, 0], [11_000, 0]]}, "waypoint 2 lies past"),
        ({}, {"analysis": "beads", "diameter_um": 900}, "more than the image"),
        ({}, {"analysis": "superres", "cameras": "events", "use": "frames"}, "only events"),
        ({}, {"analysis": "flow", "cameras": "frames"}, "needs 16 frames"),
    ],
)
def test_a_scan_that_cannot_be_made_is_refused_before_any_light(changes, values, cause):
    with pytest.raises(BadInput, match=cause):
        plan("scan", load_rig("virtual", changes), {"analysis": "none"} | values)
