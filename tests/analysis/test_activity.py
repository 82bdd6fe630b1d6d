import numpy as np
import pytest
from roifile import ImagejRoi, roiwrite

from evrig.analysis import analyze
from evrig.analysis.kernels.binning import count_image, time_bins
from evrig.analysis.storage import write_table
from evrig.instruments import load_rig
from evrig.protocols import run
from evrig.recordings import BadInput, Events, open_recording
from evrig.recordings.metadata import EventSetup, Metadata
from evrig.recordings.recorder import Recorder


def saved(path, events):
    recorder = Recorder(path, Metadata(events=EventSetup(width=32, height=24)))
    recorder.add_events(events)
    return recorder.close()


def scattered(count, seconds=2):
    random = np.random.default_rng(4)
    t_us = np.sort(random.integers(seconds * 10**6, size=count))
    return Events(
        t_us, random.integers(32, size=count), random.integers(24, size=count), random.random(count) < 0.6
    )


def test_bins_lie_on_a_fixed_grid_and_empty_ones_stay(tmp_path):
    events = Events(7_000_000 + np.array([0, 900, 1500, 2400, 5200]), np.zeros(5), np.zeros(5), np.ones(5))
    rate = analyze("activity", saved(tmp_path / "r.h5", events), {"bin_ms": 1}, tmp_path / "out").table(
        "rate"
    )
    assert list(rate["events"]) == [2, 1, 1, 0, 0, 1]
    assert list(rate["time_s"]) == pytest.approx(np.arange(6) / 1000)
    assert [len(part) for part in time_bins([events[:1], events[1:]], 7_000_000, 1000, 7)] == [
        2,
        1,
        1,
        0,
        0,
        1,
        0,
    ]


def test_the_images_match_a_dense_accumulation(tmp_path):
    events = scattered(100_000)
    result = analyze("activity", saved(tmp_path / "r.h5", events), out=tmp_path / "out")
    bins = (events.t_us - events.t_us[0]) // 10_000
    dense = np.zeros((bins.max() + 1, 24, 32))
    np.add.at(dense, (bins, events.y, events.x), 2.0 * events.on - 1)
    assert np.allclose(result.image("sd"), dense.cumsum(axis=0).std(axis=0), atol=1e-3)
    assert np.array_equal(result.image("net"), dense.sum(axis=0))
    assert result.numbers["hot_pixels"] == 0


def test_hot_pixels_are_found_and_a_thin_busy_line_is_not(tmp_path):
    noise, extra = scattered(500), scattered(4000)
    x = np.concatenate([np.tile([3, 4], 200), np.arange(3600) % 18 + 10])
    y = np.concatenate([np.full(400, 3), np.full(3600, 12)])
    events = Events.join([noise, Events(extra.t_us, x, y, extra.on)]).in_time_order()
    hot = analyze("activity", saved(tmp_path / "r.h5", events), out=tmp_path / "out").table("hot_pixels")
    assert hot[["x", "y"]].to_numpy().tolist() == [[3, 3], [4, 3]]


def test_binning_on_two_threads_counts_every_event():
    events, expected = scattered(700_001), np.zeros((2, 24, 32), int)
    np.add.at(expected, (events.on.astype(int), events.y, events.x), 1)
    assert np.array_equal(count_image([events], (24, 32)), expected)
    with pytest.raises(BadInput, match="outside"):
        count_image([events], (24, 31))


def test_a_result_is_never_replaced(tmp_path):
    path = saved(tmp_path / "r.h5", scattered(100))
    first = analyze("activity", path, out=tmp_path / "out")
    assert analyze("activity", path, out=tmp_path / "out").summary == first.summary
    with pytest.raises(BadInput, match="already in use"):
        analyze("activity", path, {"bin_ms": 5}, tmp_path / "out")


def test_text_in_a_table_is_never_a_formula(tmp_path):
    write_table({"=name": ["=1+1", "plain"], "value": [-1, 2]}, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines() == ["'=name,value", "'=1+1,-1", "plain,2"]


def test_the_sliver_that_clock_drift_leaves_joins_the_last_bin_with_its_events(tmp_path):
    recording = open_recording(saved(tmp_path / "r.h5", scattered(100_000, seconds=3))).cut(0, 2.0003)
    result = analyze("activity", recording, out=tmp_path / "out")
    assert len(result.table("rate")) == 200
    assert (
        result.table("rate")["events"].sum() == result.image("accumulated").sum() == recording.counts.events
    )


def test_rois_that_overlap_each_get_all_their_events(tmp_path):
    events, sides = scattered(20_000), (20, 10)
    squares = [
        ImagejRoi.frompoints([[0, 0], [side, 0], [side, side], [0, side]], name=str(side)) for side in sides
    ]
    roiwrite(tmp_path / "rois.zip", squares)
    values = {"rois": tmp_path / "rois.zip", "bin_ms": 5000}
    result = analyze("activity", saved(tmp_path / "r.h5", events), values, tmp_path / "out")
    counts = result.table("roi_rates").iloc[0, 1:] * result.numbers["duration_s"] * 1000
    assert list(counts) == pytest.approx([((events.x < side) & (events.y < side)).sum() for side in sides])


def test_the_summary_rate_leaves_out_the_light_coming_on(tmp_path):
    rig = load_rig("virtual", {"event_camera": {"width": 96, "height": 80, "offset_um": [0, 0]}})
    result = analyze("activity", run("record", rig, {"duration_s": 0.5, "cameras": "events"}, tmp_path))
    rates = result.table("rate")["event_rate_per_ms"]
    assert result.numbers["event_rate_per_ms"] == pytest.approx(rates[10:].mean(), rel=0.01)
    assert result.numbers["event_rate_per_ms"] < rates.mean() / 2
