"""What cannot work is refused before any light."""

import numpy as np
import pytest
import tifffile
from _night_rig import write_rig

from evrig.analysis.activity import Activity
from evrig.protocols import plan
from evrig.recordings import BadInput


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """With an event sensor of 48 x 40 pixels, and an sCMOS of 64 x 64."""
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("fitting.tif", np.ones((40, 48), np.uint16))
    tifffile.imwrite("other.tif", np.ones((64, 64), np.uint16))
    (tmp_path / "low.csv").write_text("x0,y0,x1,y1\n2,55,60,55\n", "utf-8")
    return write_rig(tmp_path)


@pytest.mark.parametrize(
    ("protocol", "params", "said"),
    [
        ("record", {"analysis": "calcium", "cameras": "frames"}, "calcium .* only frames are recorded"),
        ("record", {"analysis": "Beads", "cameras": "frames"}, "beads .* only frames are recorded"),
        ("record", {"rois": "fitting.tif", "cameras": "frames"}, "ROIs lie on the event camera"),
        ("record", {"rois": "other.tif"}, "must be one image of 48 x 40"),
        ("record", {"rois": "absent.tif"}, "does not exist"),
        ("record", {"analysis": "flow", "lines": "low.csv"}, "line 1 has 0 px inside"),
        ("characterize", {"roi": [100, 20, 10]}, "holds none of the 48 x 40 pixels"),
    ],
)
def test_an_analysis_that_would_fail_is_refused(rig, protocol, params, said):
    with pytest.raises(BadInput, match=said):
        plan(protocol, rig, params)


@pytest.mark.parametrize(
    "params",
    [
        {"analysis": "None", "cameras": "frames"},
        {"analysis": "calcium", "cameras": "events", "rois": "fitting.tif"},
        {"analysis": "flow", "cameras": "frames", "lines": "low.csv", "duration_s": 20},
    ],
)
def test_an_analysis_that_can_work_passes(rig, params):
    assert plan("record", rig, params).steps == ["record"]


def script(folder, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    (folder / "mine.py").write_text(f"from evrig.protocols import *\ndef mine(rig):\n{body}", "utf-8")
    return folder / "mine.py"


def test_a_model_checks_what_is_planned_and_one_recording_that_suits_is_enough(rig, tmp_path, monkeypatch):
    def check_planned(params, planned):
        if planned.duration_s < 2:
            raise BadInput("too short")

    monkeypatch.setattr(Activity, "check_planned", check_planned, raising=False)
    steps = [f"rig.record('{seconds}', Timeline(duration_s={seconds}))" for seconds in (1, 3, 0.5)]
    plan(script(tmp_path, *steps), rig)
    with pytest.raises(BadInput, match="activity analysis would fail: too short"):
        plan(script(tmp_path, steps[0], steps[1].replace("))", "), tags={'auxiliary': True})")), rig)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("with rig.lit(1, numpy.eye(4) > 0): rig.wait(1)", "needs a projector"),
        ("rig.snap(1, 0.01, pattern=numpy.eye(4) > 0)", "needs a projector"),
        ("with rig.lit(0.1): rig.wait(4000)", "max_recording_s"),
    ],
)
def test_steady_light_that_cannot_be_given_as_asked_is_refused(rig, tmp_path, line, said):
    with pytest.raises(BadInput, match=f"line 4: .*{said}"):
        plan(script(tmp_path, "import numpy", line), rig)
