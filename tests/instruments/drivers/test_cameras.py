"""Lost events and frames are counted, and a camera that cannot do the job does not open."""

import dv_processing as dv
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emulators.event_cameras import check_call
from evrig.analysis.calcium.scmos import usable_frames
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


def miss_triggers(lab, from_s, to_s):
    """In the first recording only."""
    bench, camera, busy = lab.bench, lab.parts["frame_camera"], []

    def watch():
        since_s = bench.time_s - bench.starts_s[0] + 1e-6 if bench.starts_s else -1
        if from_s <= since_s < to_s:
            camera._ready_s = np.inf
            busy.append(True)
        elif busy:
            camera._ready_s = 0
            busy.clear()

    bench.watchers.append(watch)
    run = lab.run("record", {"duration_s": 0.6, "exposure_ms": 10, "frame_rate_hz": 24})
    paths = sorted(run.path.glob("recordings/*.h5"), key=lambda path: path.stat().st_mtime_ns)
    return [open_recording(path) for path in paths]


def test_with_the_cameras_own_clock_frames_keep_their_times_after_missed_triggers(emulated):
    (recording,) = miss_triggers(emulated(physics=SMALL, frame_camera="kinetix22"), 0.2, 0.3)
    assert recording.metadata.dropped_frames == 3 and "11 of 14 frames arrived" in recording.metadata.problems
    assert list(recording.frame_numbers) == [0, 1, 2, 3, 4, 8, 9, 10, 11, 12, 13]


def test_without_it_the_step_is_repeated(emulated):
    cut, whole = miss_triggers(emulated(physics=SMALL, frame_camera="orca-flash4"), 0.2, 0.3)
    assert not cut.metadata.complete and "its frames may be placed early" in cut.metadata.problems
    assert whole.metadata.complete and list(whole.frame_numbers) == list(range(14))
    assert [len(usable_frames(each, 0)[0]) for each in (cut, whole)] == [0, 14]


def gaps(t_us, size, tick_us=1):
    watch, zeros = GapWatch(640 * 480, tick_us), np.zeros(len(t_us))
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


@pytest.mark.parametrize("size", [150, 7000, 10**6])
def test_one_lost_packet_is_a_gap_and_the_slow_readout_of_a_full_frame_is_none(size):
    def frames(step_us, count):
        steps_us, counts = np.full(40, 200), np.full(40, 200)
        steps_us[20], counts[19] = step_us, count
        return np.repeat(np.cumsum(steps_us), counts)

    assert gaps(frames(5000, 200), size, 200) == 1
    assert gaps(frames(5000, 60_000), size, 200) == 0


@pytest.mark.parametrize("name", ["davis346_demo.aedat4", "vga_triggers_evt3.raw", "gen3_sparklers_evt2.raw"])
def test_real_recordings_have_no_gaps(shared_data, name):
    recording = open_recording(shared_data / "events" / name)
    assert sum(map(GapWatch(recording.width * recording.height).count, recording.events())) == 0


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
