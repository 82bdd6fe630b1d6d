"""Files from other people's cameras and software give the values that independent decoders agree on."""

import json

import numpy as np
import pytest

from evrig.recordings import open_source
from evrig.recordings.errors import NeedsOption
from evrig.recordings.text_tables import read_numbers

EVENT_FILES = [
    "davis346_demo.aedat4",
    "gen3_sparklers_evt2.raw",
    "vga_triggers_evt3.raw",
    "ncars_sample.dat",
    "Ecoli_RpoC_Small.hdf5",
    "davis240c_slider_depth.txt",
    "converted_float_xytp.npy",
    "converted_structured.npy",
    "converted_dsec_layout.h5",
    "converted_metavision_ecf.hdf5",
]


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EVENT_FILES)
def test_events_triggers_and_frames(shared_data, expected, name):
    right, recording = expected[f"events/{name}"], open_source(shared_data / "events" / name)
    info, events, triggers = recording.info(), recording.read_events(), recording.triggers
    for key in ("width", "height", "events", "on_events", "first_us", "last_us", "triggers", "frames"):
        assert info[key] == right[key], key
    assert (events.x.sum(), events.y.sum()) == (right["sum_x"], right["sum_y"])
    assert (events.t_us - right["first_us"]).sum() == right["sum_t_minus_first"]
    assert ("no sensor size" in str(info["problems"])) == right["size_from"].startswith("largest")
    assert "cut short" not in str(info["problems"])
    if "trigger_channel" in right:
        assert set(triggers.channel) == {right["trigger_channel"]}
        assert triggers.rising.sum() == right["triggers_value_1"]
        assert triggers.t_us[[0, -1]].tolist() == [right["first_trigger_us"], right["last_trigger_us"]]
    if right["frames"]:
        times = recording.frame_times
        assert times.t_us[[0, -1]].tolist() == [right["first_frame_us"], right["last_frame_us"]]
        assert set(times.exposure_us) == {right["exposure_us"]}
        assert recording.read_frames().sum() == right["frame_pixel_sum"]
    start_us, stop_us = events.t_us[[len(events) * 6 // 10, len(events) * 9 // 10]]
    assert type(events).join(list(recording.events(start_us, stop_us))) == events.between(start_us, stop_us)


def test_stacks(shared_data, expected):
    for name in (name for name in expected if name.endswith(".tif")):
        right = expected[name]
        channels = 2 if "C" in right["axes"] else 1
        stacks = [open_source(shared_data / name, {"channel": channel + 1}) for channel in range(channels)]
        images = np.stack([stack.read_frames() for stack in stacks], axis=1).squeeze()
        assert [list(images.shape), images.dtype] == [right["shape"], right["dtype"]], name
        assert (images.min(), images.max(), images.sum()) == (right["min"], right["max"], right["pixel_sum"])
        assert "cut short" not in str(stacks[0].info()["problems"]), name
        if "exposure_ms" in right:
            assert stacks[0].metadata.frames.exposure_s == right["exposure_ms"] / 1e3
        if any(right.get("elapsed_ms", ())):
            times_us = np.column_stack([stack.frame_times.t_us for stack in stacks]).ravel()
            assert (times_us / 1e3).tolist() == right["elapsed_ms"]
    bright_field = open_source(shared_data / "frames/Ecoli_BF_Small.tif")
    assert bright_field.metadata.frames.um_per_px == pytest.approx(0.1085, abs=1e-4)


def test_a_micro_manager_folder_opens_and_asks_for_what_it_lacks(shared_data):
    untimed = open_source(shared_data / "frames/ndtiff3.2_11bit_1")
    assert untimed.info()["frames"] == len(untimed.read_frames()) == 10
    with pytest.raises(NeedsOption, match=r"unusable.*frame_rate_hz"):
        untimed.table("frames")
    with pytest.raises(NeedsOption, match="2 channels"):
        open_source(shared_data / "frames/ndtiffv3.0_test").read_frames()


def test_tables(shared_data, expected):
    for name in ("frames/gcamp6s_cell1B_trace.csv", "frames/gcamp6s_cell1B_spikes.csv"):
        column = (shared_data / name).read_text(encoding="utf-8").split()[0].split(",")[0]
        times_s, right = read_numbers(shared_data / name, [column])[:, 0], expected[name]
        assert (len(times_s), times_s[0], times_s[-1]) == (right["rows"], right["first_s"], right["last_s"])
