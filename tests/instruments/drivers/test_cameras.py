"""Lost events and frames are counted, and a camera that cannot do the job does not open."""

import dv_processing as dv
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emulators.event_cameras import check_call
from evrig.instruments import DeviceError, Timeline
from evrig.instruments.drivers.gaps import GapWatch
from evrig.recordings.data import Events
from evrig.recordings.readers import open_recording

SMALL = {"frame_camera": {"width": 160, "height": 128}, "event_camera": {"width": 160, "height": 120}}


def spoiled(lab, spoil, **params):
    """A recording of 0.6 s in which `spoil(True)` holds from 0.2 to 0.3 s."""
    bench = lab.bench
    bench.watchers.append(
        lambda: bench.starts_s and spoil(0.2 <= bench.time_s - bench.starts_s[-1] + 1e-6 < 0.3)
    )
    run = lab.run("record", {"duration_s": 0.6, "exposure_ms": 10, "frame_rate_hz": 24} | params)
    return open_recording(next(run.path.glob("recordings/*.h5")))


@pytest.mark.parametrize("camera", ["dvxplorer", "imx636"])
def test_lost_events_are_counted(emulated, camera):
    lab = emulated(physics=SMALL | {"event_camera": {"reset_noise_hz": 0.2}}, event_camera=camera)
    recording = spoiled(lab, lambda now: setattr(lab.units["event_camera"], "loses_data", now))
    assert recording.metadata.event_gaps == 1 and "lost data" in recording.metadata.problems[0]


@pytest.mark.parametrize("camera", ["kinetix22", "orca-flash4"])
def test_missed_triggers_are_counted(emulated, camera):
    lab = emulated(physics=SMALL, frame_camera=camera)
    parts, pulled = lab.parts["frame_camera"], []

    def stay_busy(now):
        parts._ready_s = np.inf if now else 0 if pulled else parts._ready_s
        pulled.extend([True] * bool(now))

    recording = spoiled(lab, stay_busy)
    assert recording.metadata.dropped_frames == 3 and "11 of 14 frames arrived" in recording.metadata.problems
    if camera == "kinetix22":  # its own clock says which, so the later frames keep their times
        assert list(recording.frame_numbers) == [0, 1, 2, 3, 4, 8, 9, 10, 11, 12, 13]


def gaps(t_us, size):
    watch, zeros = GapWatch(), np.zeros(len(t_us))
    events = Events(t_us, zeros, zeros, zeros)
    return sum(watch.count(events[start : start + size]) for start in range(0, len(events), size))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(7, 5000), st.integers(0, 3))
def test_a_gap_counts_once_however_the_batches_fall_and_a_quiet_sensor_has_none(size, count):
    random = np.random.default_rng(size)
    steps_us = random.exponential(5, 4000)
    steps_us[1000 : 1000 * (count + 1) : 1000] = 30_000
    assert gaps(np.cumsum(steps_us), size) == count
    dying_away = np.concatenate([steps_us[:500], 5 * 1.02 ** np.arange(450), [200_000], steps_us[:500]])
    assert gaps(np.cumsum(dying_away), size) == gaps(np.cumsum(random.exponential(20_000, 2000)), size) == 0


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("model", dv.io.camera.CameraModel.DVXPLORER_M, "no trigger input"),
        ("model", dv.io.camera.CameraModel.DAVIS, "no DVXplorer is connected"),
        ("speed", dv.io.camera.libusb_speed.LIBUSB_SPEED_HIGH, "USB 2"),
    ],
)
def test_an_event_camera_that_cannot_do_the_job_does_not_open(emulated, name, value, message):
    lab = emulated(physics=SMALL)
    setattr(lab.units["event_camera"], name, value)
    with pytest.raises(DeviceError, match=message):
        lab.open()


def test_a_wrong_tick_of_the_frame_cameras_clock_is_an_error_and_not_a_wrong_time(emulated):
    lab = emulated(physics=SMALL, changes={"frame_camera": {"timestamp_tick_s": 1e-6}})
    with lab.open() as devices, pytest.raises(DeviceError, match="timestamp_tick_s"):
        devices.frame_camera.arm(4, 0.1)
        devices.timing.load(Timeline(duration_s=0.4))
        devices.timing.start()
        lab.clock.sleep(0.4)
        devices.frame_camera.read()


@pytest.mark.parametrize(
    "call", [("setCropArea", ([0, 0, 1, 1],)), ("setTimeInterval", (5000,)), ("isRunningAny", (1,))]
)
def test_the_emulator_holds_calls_to_the_installed_packages_signatures(call):
    with pytest.raises(AssertionError, match="takes"):
        check_call(*call)
