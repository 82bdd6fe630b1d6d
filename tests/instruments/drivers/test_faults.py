"""Each device is pulled out, stalls, or answers with an error in the middle of a run."""

import pytest

from evrig.protocols import Control
from evrig.protocols.runner import RunFailed
from evrig.recordings.readers import open_recording
from evrig.recordings.run import Run

SMALL = {"frame_camera": {"width": 160, "height": 128}, "event_camera": {"width": 160, "height": 120}}
SCRIPT = """
import numpy as np
from evrig.protocols import Constant, Frames, Timeline

def lit(rig):
    dmd = rig.file.projector
    steady = Timeline(duration_s={seconds}, led=Constant(level_a=1), sync_period_s=0.05)
    frames = None if rig.file.light_path else Frames(0.01)
    rig.record("lit", steady, frames=frames, patterns=[np.ones((dmd.height, dmd.width), bool)])
    rig.select_filter("RFP")
    rig.move_stage(5, 5)
    with rig.lit(1):
        rig.measure("power", lambda: rig.devices.power_meter.power_uw(), 0.0)
"""
PLAYING = [
    ("light", "dc2200"),
    ("timing", "ni-daq"),
    ("timing", "master-9"),
    ("timing", "master-8 alone"),
    ("projector", "alp"),
    ("projector", "dlpc900"),
    ("projector", "micro-manager"),
    ("event_camera", "dvxplorer"),
    ("event_camera", "imx636"),
    ("frame_camera", "kinetix22"),
    ("frame_camera", "orca-flash4"),
]
BETWEEN_STEPS = [
    ("filter_wheel", "micro-manager"),
    ("stage", "micro-manager"),
    ("light_path", "mff101"),
    ("light_path", "micro-manager"),
    ("power_meter", "pm100"),
]
CASES = [
    (role, driver, fault)
    for role, driver in PLAYING + BETWEEN_STEPS
    for fault in ("unplugged", "stalled", "error")
    if (driver, fault) != ("master-8 alone", "error")  # it never answers
]


def fail_while_lit(lab, unit, fault):
    def watch():
        if (
            lab.bench.starts_s
            and lab.bench.time_s > lab.bench.starts_s[0] + 0.2
            and watch in lab.bench.watchers
        ):
            lab.bench.watchers.remove(watch)
            assert lab.bench.led_a() > 0.5
            unit.fault = fault

    lab.bench.watchers.append(watch)


@pytest.mark.parametrize(("role", "driver", "fault"), CASES)
def test_the_light_goes_off_the_data_opens_and_the_device_is_named(emulated, tmp_path, role, driver, fault):
    choices = {role: driver} if role not in ("light", "filter_wheel", "stage", "power_meter") else {}
    hangs = (
        fault == "stalled"
        and (role, driver) in PLAYING
        and driver not in ("dc2200", "dlpc900", "master-8 alone")
    )
    lab = emulated(physics=SMALL, changes={role: {"timeout_s": 1 if hangs else 5}}, **choices)
    script = tmp_path / "lit.py"
    script.write_text(SCRIPT.format(seconds=60 if (role, driver) in PLAYING else 0.3), encoding="utf-8")
    fail_while_lit(lab, lab.units[role], fault)

    with pytest.raises(RunFailed) as failure:
        lab.run(script)

    assert f"the {role.replace('_', ' ')} ({driver.split()[0]})" in str(failure.value)
    assert lab.bench.is_dark() and lab.bench.time_s < 10
    assert ("MAY STILL BE ON" in str(failure.value)) == (role == "light" and fault != "error")
    run = Run(tmp_path / "run-0")
    recording = open_recording(next((run.path / "recordings").glob("*.h5")))
    assert run.status == "failed" and recording.counts.events > 100
    assert recording.frame_count >= 3 or role == "light_path"


def test_a_device_that_comes_back_is_set_up_again_and_the_step_is_repeated(emulated):
    lab = emulated(physics=SMALL)
    camera = lab.units["event_camera"]
    fail_while_lit(lab, camera, "unplugged")

    def plug_in_again():
        if camera.fault and lab.bench.time_s > 2:
            camera.fault, camera.values["ContrastThresholdOn"] = None, 9

    lab.bench.watchers.append(plug_in_again)
    run = lab.run("record", {"duration_s": 0.4, "exposure_ms": 10, "threshold": 3})
    cut, whole = map(
        open_recording,
        sorted((run.path / "recordings").glob("*.h5"), key=lambda path: path.stat().st_mtime_ns),
    )
    assert run.status == "complete" and whole.metadata.complete and not cut.metadata.complete
    assert whole.metadata.read_backs["event_camera"]["threshold"] == 3


@pytest.mark.parametrize("duration_s", [0.5, 4.5])
def test_a_computer_that_hangs_for_seconds_blames_no_device_and_loses_nothing(emulated, duration_s):
    class SlowDisk(Control):
        def show_frame(self, image, region):
            if lab.bench.starts_s and lab.bench.time_s < lab.bench.starts_s[0] + 1:
                lab.clock.sleep(4)

    lab = emulated(physics=SMALL, projector=None)
    run = lab.run("record", {"duration_s": duration_s, "exposure_ms": 10}, SlowDisk())
    (recording,) = map(open_recording, run.path.glob("recordings/*.h5"))
    assert recording.frame_count == 10 * duration_s and not recording.metadata.problems
