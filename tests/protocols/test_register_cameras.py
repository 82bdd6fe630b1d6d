import numpy as np
import pytest

from evrig.analysis import StoredResult
from evrig.analysis.kernels.affine import map_points
from evrig.analysis.kernels.alignment import stored_map
from evrig.instruments.rig_file import load_rig
from evrig.protocols import run
from evrig.protocols.runner import plan, start
from evrig.recordings import EvrigError


def small_rig(seed):
    events = {"width": 160, "height": 120, "offset_um": (2, -1), "mirrored": True}
    frames = {"width": 220, "height": 170, "offset_um": (-3, 2)}
    return load_rig("virtual", {"event_camera": events, "frame_camera": frames, "simulation": {"seed": seed}})


def test_the_map_is_the_true_one_and_later_recordings_carry_it(tmp_path):
    rig = small_rig(31)
    done = run("register-cameras", rig, out=tmp_path / "register")
    numbers = StoredResult(done.path / "analysis" / "registration").numbers
    frames = rig.frame_camera.view((170, 220), rig.frame_um_per_px)
    true = frames.to(rig.event_camera.view((120, 160), rig.event_um_per_px))
    corners = [(40, 30), (180, 30), (180, 140), (40, 140)]
    assert np.abs(map_points(numbers["frames_to_events"], corners) - map_points(true, corners)).max() < 0.7
    assert numbers["mirrored"]

    later = start(plan("record", rig, {"duration_s": 0.1}), tmp_path / "later").recordings()[0]
    assert later.metadata.tags["frames_to_events"][:2] == numbers["frames_to_events"]
    short = {"path_um": [[0, 0], [2, 0]], "analysis": "none"}
    scanned = start(plan("scan", rig, short), tmp_path / "scan").recordings()[0]
    assert stored_map(scanned)[:2].tolist() == numbers["frames_to_events"]


def test_an_object_that_leaves_the_field_stores_nothing(tmp_path):
    rig = small_rig(32)
    with pytest.raises(EvrigError, match="no whole bright object at place 2"):
        run("register-cameras", rig, {"reach_um": 200}, tmp_path / "register")
    later = start(plan("record", rig, {"duration_s": 0.1}), tmp_path / "later").recordings()[0]
    assert "frames_to_events" not in later.metadata.tags
