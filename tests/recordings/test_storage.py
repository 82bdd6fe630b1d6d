import zlib

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.recordings import Events, EvrigError, Triggers, open_recording
from evrig.recordings.chunks import pack, unpack
from evrig.recordings.clock_fit import fit_clock
from evrig.recordings.metadata import EventSetup, FrameSetup, Metadata, Region, SyncTrain
from evrig.recordings.recorder import Recorder
from evrig.recordings.sealing import seal

SENSOR = EventSetup(width=1280, height=720)
quick = settings(max_examples=25, derandomize=True, deadline=None)


def some_events(count, first_us=0, step_us=3):
    random = np.random.default_rng(count)
    t_us = first_us + np.cumsum(random.integers(step_us, size=count))
    return Events(
        t_us, random.integers(1280, size=count), random.integers(720, size=count), random.random(count) < 0.4
    )


def recorder_with(path, events, batch, **metadata):
    recorder = Recorder(path, Metadata(events=SENSOR, **metadata))
    for start in range(0, len(events), batch):
        recorder.add_events(events[start : start + batch])
    return recorder


@quick
@given(
    count=st.sampled_from([0, 1, 999, 65535, 65536, 65537, 140_000]),
    first_us=st.sampled_from([0, -70_000, 2**32 - 5, 1_643_243_628_737_093]),
    step_us=st.sampled_from([1, 3, 10**6]),
    batch=st.integers(500, 100_000),
    window=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_what_is_recorded_reads_back_whole_and_by_time(
    tmp_path_factory, count, first_us, step_us, batch, window
):
    events = some_events(count, first_us, step_us)
    path = recorder_with(tmp_path_factory.mktemp("r") / "r.h5", events, batch).close()
    recording = open_recording(path)
    assert Events.join(list(recording.events())) == events
    assert (recording.counts.events, recording.counts.on_events) == (count, events.on.sum())
    start_us, stop_us = sorted(first_us + round(share * count * step_us / 2) for share in window)
    inside = (events.t_us >= start_us) & (events.t_us < stop_us)
    assert Events.join(list(recording.events(start_us, stop_us))) == events[inside]
    with h5py.File(path) as file:  # plain HDF5, with its own filters
        assert Events(*(file["events"][name][:] for name in ("t_us", "x", "y", "on"))) == events
    assert [found.name for found in path.parent.iterdir()] == ["r.h5"]


@quick
@given(kept=st.floats(0.01, 0.999), flipped=st.booleans())
def test_a_cut_or_damaged_log_gives_its_intact_start_and_says_so(tmp_path_factory, kept, flipped):
    events = some_events(200_000)
    log = recorder_with(tmp_path_factory.mktemp("r") / "r.h5", events, 30_000).finish_log()
    data = bytearray(log.read_bytes())
    place = int(kept * len(data))
    data[place] ^= 0x10
    log.write_bytes(data if flipped else data[:place])
    recording = open_recording(seal(log))
    found = Events.join(list(recording.events()))
    assert found == events[: len(found)]
    assert len(found) >= kept * len(events) - 2 * 65536
    assert not recording.metadata.complete
    assert "cut short" in recording.metadata.problems


def test_frames_lie_on_the_event_clock_and_losses_are_counted(tmp_path):
    sync, frames = (
        SyncTrain(first_s=0, period_s=0.1, count=5),
        FrameSetup(region=Region(0, 0, 4, 3), exposure_s=0.02),
    )
    recorder = recorder_with(tmp_path / "r.h5", some_events(10), 10, sync=sync, frames=frames, duration_s=0.5)
    edges_us = 7000 + 100_010 * np.array([0, 1, 3, 4])
    recorder.add_triggers(Triggers(edges_us, np.zeros(4), np.ones(4)))
    for number in (0, 1, 2, 4):
        recorder.add_frame(number, np.full((3, 4), 60_000 + number, np.uint16))
    recording = open_recording(recorder.close(event_gaps=2))
    found = [(frame.t_us, frame.image[0, 0]) for frame in recording.frames()]
    assert found == [(7000 + 100_010 * number, 60_000 + number) for number in (0, 1, 2, 4)]
    assert recording.metadata.clock.drift_ppm == pytest.approx(100)
    assert set(recording.metadata.problems) == {
        "the event camera lost data 2 times",
        "the event camera saw 4 of 5 sync pulses",
        "4 of 5 frames arrived",
    }


@pytest.mark.parametrize(
    ("seen", "first_event_us", "tied"),
    [([1, 2, 3, 4], 6000, False), ([0, 1, 2, 3], 6000, True), ([0, 1, 3, 4], -500_000, True)],
)
def test_the_timeline_is_not_tied_if_its_first_pulse_may_be_lost(tmp_path, seen, first_event_us, tied):
    sync = SyncTrain(first_s=0, period_s=0.1, count=5)
    recorder = recorder_with(
        tmp_path / "r.h5", some_events(10, first_event_us), 10, sync=sync, duration_s=0.5
    )
    recorder.add_triggers(Triggers(7000 + 100_000 * np.array(seen), np.zeros(4), np.ones(4)))
    metadata = open_recording(recorder.close()).metadata
    assert (metadata.clock.pulses > 0) == (metadata.clock.start_us == 7000) == tied
    assert ("up to 0.1 s earlier" in str(metadata.problems)) != tied


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    dtype=st.sampled_from(["u1", "u2", "i2", "f4", "i8"]),
    count=st.sampled_from([1, 7, 16384, 16387, 40_000, 65536]),
    lowest=st.sampled_from([0, 255, -3, 2**40 - 2]),
    values=st.sampled_from([1, 2, 3, 4, 256, 640, 2**33]),
    run=st.sampled_from([1, 2, 50]),
)
def test_zlib_reads_every_chunk(dtype, count, lowest, values, run):
    column = (lowest + np.random.default_rng(count).integers(values, size=count)).repeat(run)[:count]
    column = column.astype(dtype)
    assert zlib.decompress(pack(column)) == column.view("u1").reshape(count, -1).T.tobytes()
    assert np.array_equal(unpack(pack(column), dtype, count), column)


def test_a_recording_is_never_overwritten(tmp_path):
    path = recorder_with(tmp_path / "r.h5", some_events(5), 5).close()
    with pytest.raises(EvrigError, match="never overwritten"):
        Recorder(path, Metadata())


@quick
@given(
    drift_ppm=st.floats(-200, 200),
    missing=st.sets(st.integers(3, 5990), max_size=5),
    glitch=st.integers(3, 5000),
)
def test_the_clock_fit_survives_drift_missing_pulses_and_a_glitch(drift_ppm, missing, glitch):
    pulses = np.delete(np.arange(6000), list(missing))
    edges_us = np.rint(5e6 + np.append(pulses, glitch + 0.37) * 0.1 * (1e6 + drift_ppm)).astype(np.int64)
    fit = fit_clock(np.sort(edges_us), SyncTrain(first_s=0, period_s=0.1, count=6000))
    assert abs(fit.start_us - 5e6) <= 1
    assert fit.drift_ppm == pytest.approx(drift_ppm, abs=0.01)
    assert fit.pulses == len(pulses)
