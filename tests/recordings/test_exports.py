"""What `evrig convert` writes comes back exactly, and other people's libraries read it."""

import json
import shutil

import cv2
import dv_processing as dv
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from nwbinspector import Importance, inspect_nwbfile
from PIL import Image
from pynwb import NWBHDF5IO

from evrig.analysis import Result, StoredResult, analyze
from evrig.analysis.storage import write_result
from evrig.app.export import convert
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import PulseTrain
from evrig.recordings import BadInput, Events, EvrigError, Frame, Run, Triggers, open_recording
from evrig.recordings.exporters.hdf5 import write_hdf5
from evrig.recordings.files import now
from evrig.recordings.metadata import ClockFit, EventSetup, Metadata
from evrig.recordings.roi_files import read_labels
from evrig.recordings.run import RunRecord
from evrig.recordings.run_writer import RunWriter

START_US = 1643243628737000
TIMELINE = Timeline(duration_s=2, led=PulseTrain(peaks_a=(0.1, 0.2), first_s=0.25, width_s=0.1, period_s=1))
METADATA = Metadata(
    simulated=True,
    events=EventSetup(width=64, height=48, um_per_px=0.5),
    duration_s=2,
    clock=ClockFit(start_us=START_US, pulses=20),
    timeline=TIMELINE.model_dump(mode="json"),
)


@pytest.fixture(scope="module")
def source(tmp_path_factory, make_events, in_memory):
    rng, pulses = np.random.default_rng(0), np.arange(600)
    triggers = Triggers(START_US - 5 + 3000 * pulses, np.where(pulses % 7, 6, 3), pulses % 2 == 0)
    frames = [
        Frame(START_US + 1234 + 190_000 * n + n**2, 9000 + n, rng.integers(0, 2**16, (10, 14), np.uint16))
        for n in range(10)
    ]
    path = tmp_path_factory.mktemp("source") / "source.h5"
    write_hdf5(in_memory(make_events(100_000, start_us=START_US), triggers, frames, METADATA), path)
    return open_recording(path)


@pytest.mark.parametrize("suffix", [".h5", ".aedat4", ".npy", ".CSV"])
def test_a_round_trip_is_exact(evrig, source, tmp_path, make_events, suffix):
    done = evrig("convert", source.path, tmp_path / f"a{suffix}")
    back = open_recording(tmp_path / f"a{suffix}")
    assert done.status == 0
    assert back.read_events() == make_events(100_000, start_us=START_US)
    assert (back.triggers, back.shape, back.metadata) == (source.triggers, source.shape, METADATA)
    if suffix in (".h5", ".aedat4"):
        assert back.frame_times == source.frame_times
        assert np.array_equal(back.read_frames(), source.read_frames())
    else:
        assert "10 frames have no place" in done.err


@pytest.mark.parametrize("suffix", [".h5", ".aedat4", ".npy", ".csv"])
def test_a_cut_keeps_the_clock_and_moves_the_corner(source, tmp_path, suffix):
    convert(source, tmp_path / f"a{suffix}", {"start_s": 0.5, "stop_s": 1.25, "region": "10,20, 8,6"})
    back = open_recording(tmp_path / f"a{suffix}")
    kept = source.table().query("0.5 <= time_s < 1.25 and 10 <= x < 18 and 20 <= y < 26")
    assert back.read_events() == Events(kept.t_us, kept.x - 10, kept.y - 20, kept.on)
    assert back.triggers == source.triggers.between(START_US + 500_000, START_US + 1_250_000)
    assert (back.shape, back.span_us[0], back.duration_s) == ((6, 8), START_US + 500_000, 0.75)
    assert back.simulated
    assert not back.metadata.timeline


@pytest.mark.parametrize("suffix", [".h5", ".aedat4", ".npy", ".csv"])
def test_a_cut_without_events_comes_back_empty(source, tmp_path, suffix):
    convert(source, tmp_path / f"a{suffix}", {"start_s": 1.99})
    assert open_recording(tmp_path / f"a{suffix}").info()["events"] == 0


TIMES = st.integers(0, 2**53)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.tuples(TIMES, st.integers(0, 63), st.integers(0, 47), st.booleans())),
    st.lists(st.tuples(TIMES, st.sampled_from([0, 2, 4, 255]), st.booleans())),
    st.lists(TIMES, max_size=3, unique=True),
    st.sampled_from(["u1", "u2", "i2", "f4"]),
)
def test_any_recording_comes_back_exactly(tmp_path_factory, in_memory, rows, edges, frames_us, dtype):
    events = Events(*np.array(sorted(rows), np.int64).reshape(-1, 4).T)
    triggers = Triggers(*np.array(sorted(edges), np.int64).reshape(-1, 3).T)
    frames = [
        Frame(t_us, t_us % 7, (np.arange(15).reshape(3, 5) + t_us % 99).astype(dtype))
        for t_us in sorted(frames_us)
    ]
    source, folder = in_memory(events, triggers, frames), tmp_path_factory.mktemp("any")
    for suffix in (".h5", ".aedat4", ".npy", ".csv")[: 4 if rows else 2]:
        back = open_recording(convert(source, folder / f"a{suffix}").paths[0])
        assert (back.read_events(), back.triggers) == (events, triggers)
        if suffix in (".h5", ".aedat4"):
            assert back.frame_times == source.frame_times
            assert np.array_equal(back.read_frames(), source.read_frames())


def test_pandas_and_numpy_read_the_tables(in_memory, tmp_path):
    events = Events([-(10**12), -1, 0, 2**53], [0, 63, 1, 10], [47, 0, 9, 10], [1, 0, 0, 1])
    for name, read in {"a.csv": pd.read_csv, "a.npy": np.load}.items():
        convert(in_memory(events), tmp_path / name)
        table = read(tmp_path / name)
        assert Events(table["t_us" if "csv" in name else "t"], table["x"], table["y"], table["p"]) == events


def test_dv_processing_reads_and_seeks_in_our_aedat4(source, tmp_path):
    convert(source, tmp_path / "a.aedat4")
    reader = dv.io.MonoCameraRecording(str(tmp_path / "a.aedat4"))
    table = np.concatenate([batch.numpy() for batch in iter(reader.getNextEventBatch, None)])
    assert Events(*(table[name] for name in ("timestamp", "x", "y", "polarity"))) == source.read_events()
    triggers = [trigger for batch in iter(reader.getNextTriggerBatch, None) for trigger in batch]
    assert [trigger.timestamp for trigger in triggers] == source.triggers.t_us.tolist()
    for ours, theirs in zip(source.frames(), iter(reader.getNextFrame, None), strict=True):
        assert (ours.t_us, ours.exposure_us) == (theirs.timestamp, theirs.exposure.microseconds)
        assert np.array_equal(ours.image, theirs.image)
    span_us = START_US + 700_000, START_US + 900_000
    assert len(reader.getEventsTimeRange(*span_us)) == len(source.read_events().between(*span_us))


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "ZSTD"])
def test_a_colour_frame_from_dv_processing_becomes_grey(tmp_path, compression):
    config = dv.io.MonoCameraWriter.Config("camera", getattr(dv.CompressionType, compression))
    config.addEventStream((8, 6))
    config.addFrameStream((8, 6))
    writer, store = dv.io.MonoCameraWriter(str(tmp_path / "a.aedat4"), config), dv.EventStore()
    writer.writeFrame(dv.Frame(1000, np.full((6, 8, 3), (10, 20, 30), np.uint8)))
    store.push_back(2000, 3, 4, True)
    writer.writeEvents(store)
    del writer
    recording = open_recording(tmp_path / "a.aedat4")
    assert recording.read_events() == Events([2000], [3], [4], [True])
    assert recording.frame_times.t_us.tolist() == [1000]
    assert np.array_equal(recording.read_frames(), np.full((1, 6, 8), 20))


@pytest.mark.parametrize("seed", range(4))
def test_an_aedat4_file_cut_anywhere_gives_its_whole_packets(source, tmp_path, seed):
    (path,) = convert(source, tmp_path / "a.aedat4").paths
    path.write_bytes(
        path.read_bytes()[: int(path.stat().st_size * np.random.default_rng(seed).uniform(0.3, 0.9))]
    )
    cut = open_recording(path)
    assert cut.counts.events > 0
    assert cut.read_events() == source.read_events()[: cut.counts.events]
    assert "bytes are missing" in cut.metadata.problems[0]
    assert cut.span_us[1] == cut.counts.last_us + 1


def test_a_cut_copy_of_our_own_file_gives_its_whole_events(in_memory, make_events, tmp_path):
    events = make_events(300_000)
    (path,) = convert(in_memory(events, metadata=METADATA), tmp_path / "a.h5").paths
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cut = open_recording(path)
    assert (cut.read_events(), cut.shape, cut.simulated) == (events[: 2 * 2**16], (48, 64), True)
    assert f"{300_000 - 2 * 2**16} of its 300000 events" in cut.metadata.problems[0]


def test_a_cut_copy_of_an_exported_table_ends_where_its_events_do(source, tmp_path):
    path, _ = convert(source, tmp_path / "a.npy").paths
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert open_recording(path).duration_s == pytest.approx(0.97, abs=0.01)


def test_bins_lie_on_a_fixed_grid(in_memory, tmp_path):
    events = Events([0, 900, 1500, 2400, 5200], [1] * 5, [2] * 5, [1, 0, 1, 1, 1])
    done = convert(in_memory(events), tmp_path / "a.ome.tif", {"bin_ms": 1})
    assert tifffile.imread(tmp_path / "a.ome.tif")[:, 2, 1].tolist() == [2, 1, 1, 0, 0, 1]
    assert "the last of 0.201 ms" in done.notes[0]
    convert(in_memory(events), tmp_path / "b.tif", {"bin_ms": 1, "content": "brightness", "decay_s": 1e9})
    assert tifffile.imread(tmp_path / "b.tif")[:, 2, 1] == pytest.approx([0, 0.2, 0.4, 0.4, 0.4, 0.6])


def test_an_ome_tiff_states_pixel_size_and_timing_and_frames_come_back_exactly(source, tmp_path):
    convert(source, tmp_path / "a.ome.tif", {"bin_ms": 50})
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert file.asarray().sum() == source.counts.events
    assert (pixels["SizeT"], pixels["TimeIncrement"], pixels["PhysicalSizeX"]) == (40, 0.05, 0.5)
    convert(source, tmp_path / "b.ome.tif", {"content": "frames"})
    back = open_recording(tmp_path / "b.ome.tif")
    assert (back.frame_times, back.simulated) == (source.frame_times, True)
    assert np.array_equal(back.read_frames(), source.read_frames())


def test_videos_hold_every_bin(source, tmp_path):
    for name in ("a.gif", "a.mp4"):
        convert(source, tmp_path / name, {"bin_ms": 200, "region": [0, 0, 33, 21]})
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (10, 40)
        gif.seek(7)
        colours = {colour for _, colour in gif.convert("RGB").getcolors()}
        assert colours >= {(0, 0, 0), (0, 255, 0), (255, 0, 255), (255, 255, 255)}
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert [video.read()[0] for _ in range(11)] == [True] * 10 + [False]


@pytest.fixture(scope="module")
def result(source, tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("results"), np.zeros(source.shape, np.int32)
    labels[3:6, 10:14], labels[30, 40:42] = 1, 2
    times_s = np.arange(20) / 10 + 0.05
    traces = {"time_s": times_s, "roi_1": times_s * 2, "roi_2": -times_s}
    summary = analyze("activity", source, out=folder / "activity").summary
    write_result(Result(tables={"traces": traces}, images={"rois": labels}), summary, folder / "calcium")
    return StoredResult(folder / "calcium")


def test_nwb_holds_events_frames_stimuli_rois_and_traces(source, result, tmp_path):
    convert(result.path, tmp_path / "a.nwb")
    messages = inspect_nwbfile(tmp_path / "a.nwb", importance_threshold=Importance.CRITICAL)
    assert list(messages) == []
    with NWBHDF5IO(tmp_path / "a.nwb") as file:
        session = file.read()
        table = session.events["pixel_events"]
        t_us = START_US + np.rint(table["timestamp"][:] * 1e6).astype(np.int64)
        assert Events(t_us, table["x"][:], table["y"][:], table["polarity"][:]) == source.read_events()
        assert len(session.events["triggers"]) == 600
        assert np.array_equal(
            session.acquisition["frames"]["frame_000003"].data[:].T, source.read_frames()[3]
        )
        assert session.intervals["exposures"]["start_time"][0] == 0.001234
        assert session.intervals["led_pulses"].to_dataframe().to_numpy().tolist() == [
            [0.25, 0.35, 0.1],
            [1.25, 1.35, 0.2],
        ]
        assert session.stimulus["led_current"].data[[200, 300, 1300]].tolist() == [0, 0.1, 0.2]
        traces = session.processing["ophys"]["DfOverF"]["traces"]
        assert traces.data[:, 0] == pytest.approx(2 * traces.get_timestamps())
        assert traces.rois.table["pixel_mask"][1].tolist() == [(40, 30, 1), (41, 30, 1)]
        assert "SIMULATED" in session.session_description


def test_a_long_stack_is_an_nwb_series(tmp_path):
    images = np.arange(20 * 6 * 8, dtype=np.uint16).reshape(20, 6, 8)
    tifffile.imwrite(tmp_path / "a.tif", images)
    convert(tmp_path / "a.tif", tmp_path / "a.nwb", read={"frame_rate_hz": 50})
    assert list(inspect_nwbfile(tmp_path / "a.nwb", importance_threshold=Importance.CRITICAL)) == []
    with NWBHDF5IO(tmp_path / "a.nwb") as file:
        series = file.read().acquisition["frames"]
        assert np.array_equal(series.data[:].transpose(0, 2, 1), images)
        assert series.rate == pytest.approx(50)


def test_a_cut_nwb_moves_stimuli_rois_and_traces_with_the_events(source, result, tmp_path):
    convert(source, tmp_path / "a.nwb", {"result": result.path, "start_s": 1, "region": [12, 0, 50, 40]})
    with NWBHDF5IO(tmp_path / "a.nwb") as file:
        session = file.read()
        traces = session.processing["ophys"]["DfOverF"]["traces"]
        assert traces.data[:, 0] == pytest.approx(-1 - traces.get_timestamps())
        assert traces.rois.table["pixel_mask"][0].tolist() == [(28, 30, 1), (29, 30, 1)]
        assert session.intervals["led_pulses"]["start_time"][:].tolist() == [0.25]
        assert session.stimulus["led_current"].data[300] == 0.2


def test_a_cut_attempt_does_not_get_the_traces_of_the_whole_one(source, result, in_memory, tmp_path):
    facts = {"protocol": "record", "protocol_source": "", "parameters": {}, "rig": {}}
    writer = RunWriter.create(
        tmp_path / "run", RunRecord(software_version="", simulated=True, started=now(), **facts)
    )
    for complete in (False, True):
        attempt = in_memory(
            source.read_events()[:99], metadata=METADATA.model_copy(update={"complete": complete})
        )
        write_hdf5(attempt, writer.next_recording("record"))
    writer.close()
    folder = shutil.copytree(result.path, tmp_path / "run/analysis/calcium")
    summary = result.summary.model_copy(update={"source": r"D:\runs\before it was moved"})
    (folder / "summary.json").write_text(summary.model_dump_json())
    cut, whole = convert(tmp_path / "run", tmp_path / "a.nwb", {"recording": "all"}).notes
    assert ("no result" in cut, "ROIs and traces are from" in whole) == (True, True)


def test_a_results_rois_go_to_imagej(source, result, tmp_path):
    for number, path in enumerate([result.path, result.path / "rois.tif"]):
        convert(path, tmp_path / f"{number}.zip")
        assert np.array_equal(read_labels(tmp_path / f"{number}.zip", source.shape), result.image("rois"))


def test_nothing_is_replaced_unasked_and_a_failed_export_leaves_nothing(evrig, source, tmp_path, in_memory):
    (tmp_path / "a.csv").write_text("mine")
    refused = evrig("convert", source.path, tmp_path / "a.csv")
    assert (refused.status, (tmp_path / "a.csv").read_text()) == (2, "mine")
    outside = in_memory(
        Events(np.arange(40_000), np.arange(40_000) // 500, np.zeros(40_000), np.ones(40_000))
    )
    with pytest.raises(BadInput, match="outside"):
        convert(outside, tmp_path / "a.csv", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert evrig("convert", source.path, tmp_path / "a.csv", "--overwrite").status == 0
    assert "source itself" in evrig("convert", source.path, source.path, "--overwrite").err


@pytest.mark.parametrize("suffix", [".h5", ".aedat4", ".nwb"])
def test_a_full_disk_is_an_error_and_leaves_nothing(source, tmp_path, suffix):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(EvrigError, match="cannot write"):
            convert(source, tmp_path / f"a{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


def test_read_options_reach_every_command_and_a_paired_run_is_analysed_and_exported(evrig, source, tmp_path):
    (tmp_path / "a.txt").write_text("1 2.5 3 1\n4 7.5 6 0\n")
    told = ["--read", "columns=x,t,y,p", "--read", "time_unit=ms"]
    assert evrig("info", tmp_path / "a.txt").status == 2
    assert json.loads(evrig("info", tmp_path / "a.txt", "--json", *told).out)["last_us"] == 7500
    assert evrig("analyze", "activity", tmp_path / "a.txt", "--out", tmp_path / "result", *told).status == 0

    tifffile.imwrite(tmp_path / "stack.tif", np.ones((20, 48, 64), np.uint8))
    pairing = ["pair", source.path, tmp_path / "stack.tif", "--out", tmp_path / "run"]
    assert "trigger_channel, one of 3 (43 pulses), 6" in evrig(*pairing).err
    assert evrig(*pairing, "--set", "trigger_channel=3", "--set", "first_pulse=2").status == 0
    assert Run(tmp_path / "run").simulated
    assert evrig("analyze", "activity", tmp_path / "run").status == 0
    assert evrig("convert", tmp_path / "run", tmp_path / "b.h5").status == 0
    assert open_recording(tmp_path / "b.h5").frame_times.t_us[0] == START_US - 5 + 14 * 3000
    assert "run's own" in evrig("convert", source.path, tmp_path / "run/recordings/b.h5").err
