"""Events in text, NumPy and other programs' HDF5."""

import re
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.recordings import BadInput, Events, open_recording
from evrig.recordings.errors import NeedsOption
from evrig.recordings.readers import READERS
from evrig.recordings.readers.plain_numbers import plain_numbers

UNIX_US = 1643243628737093


def named(events, time=None):
    return {
        "t": events.t_us if time is None else time,
        "x": events.x,
        "y": events.y,
        "p": events.on.astype("i1"),
    }


def plain(events, order, time=None):
    return np.column_stack([named(events, time)[name] for name in order])


def records(events):
    return np.rec.fromarrays(named(events).values(), names="t,x,y,p")


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{s:.9f} {x} {y} {p}"),
        ("64 48\n", "{s:.6f} {x} {y} {p}"),
        ("%geometry:64,48\n", "{x},{y},{p},{us}"),
        ("Mouse 3;;;\n\nPolarity;Y;X;Time (ms);Note\n", "{sign};{y};{x};{ms};fine"),
        ("# timestamp_ns\tx\ty\tpol\n", "{us}000\t{x}\t{y}\t{p}"),
        ("time_s,t_us,x,y,on\n", "{s:.1f},{us},{x},{y},{p}"),
    ],
)
@pytest.mark.parametrize("start_us", [3811, UNIX_US])
def test_text_gives_exact_times_in_any_usual_form(tmp_path, make_events, head, line, start_us):
    events = make_events(start_us=start_us)
    lines = [
        line.format(s=us / 1e6, ms=f"{us // 1000},{us % 1000:03d}0", us=us, x=x, y=y, p=p, sign=2 * p - 1)
        for us, x, y, p in plain(events, "txyp").tolist()
    ]
    (tmp_path / "a.txt").write_text(head + "\n".join(lines))
    recording = open_recording(tmp_path / "a.txt")
    assert (recording.read_events(), recording.shape) == (events, (48, 64))
    assert ("sensor size" in str(recording.metadata.problems)) == ("64" not in head)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_long_text_streams_and_seeks_and_a_fault_is_named_by_its_line(
    tmp_path, monkeypatch, make_events, end
):
    monkeypatch.setattr("evrig.recordings.readers.text.WORTH_NUMBA_BYTES", 0)
    events, path = make_events(70_000), tmp_path / "a.csv"
    lines = [
        "Mouse 3",
        "t_s,x,y,p",
        *(f"{t / 1e6:.6f},{x},{y},{p}" for t, x, y, p in plain(events, "txyp").tolist()),
    ]
    path.write_bytes(end.join([*lines, ""]).encode())
    recording = open_recording(path)
    assert recording.read_events() == events
    assert Events.join(list(recording.events(900_000, 1_200_000))) == events.between(900_000, 1_200_000)
    path.write_bytes(end.join([*lines[:69_000], "1.5,?,1,1", ""]).encode())
    with pytest.raises(BadInput, match="line 69001, column 2"):
        open_recording(path)


@pytest.mark.parametrize("header", ["time_ms,t_us,x,y,p", "Elapsed (ms),b,c,d,e"])
def test_the_unit_is_that_of_the_column_which_is_chosen(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n1,1000,2,3,1\n5,5000,2,3,0\n")
    recording = open_recording(tmp_path / "a.csv", {"columns": "t,-,x,y,p"})
    assert recording.read_events().t_us.tolist() == [1000, 5000]


@pytest.mark.parametrize("as_stored", [lambda t_us: t_us * 1000, lambda t_us: t_us // 1000], ids=["ns", "ms"])
def test_whole_times_that_do_not_look_like_microseconds_are_asked_about(tmp_path, make_events, as_stored):
    events = make_events()
    np.save(tmp_path / "a.npy", plain(events, "txyp", as_stored(events.t_us)))
    with pytest.raises(NeedsOption, match="time_unit"):
        open_recording(tmp_path / "a.npy")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("as_records", [False, True])
def test_gzip_hdf5_reads_as_h5py_has_it_and_damage_is_refused(tmp_path, make_events, shuffle, as_records):
    events, path = make_events(100_000), tmp_path / "a.h5"
    arrays = {"events": records(events)} if as_records else named(events, events.t_us.astype(">u4"))
    with h5py.File(path, "w") as file:
        for number, (name, values) in enumerate(arrays.items()):
            chunks = (9000 + 700 * number,)
            last = file.create_dataset(name, data=values, chunks=chunks, compression=1, shuffle=shuffle)
        place = last.id.get_chunk_info(3).byte_offset + 50
    assert open_recording(path).read_events() == events
    path.write_bytes(path.read_bytes()[:place] + bytes(40) + path.read_bytes()[place + 40 :])
    with pytest.raises(BadInput, match="damaged"):
        open_recording(path)


@pytest.mark.parametrize(
    ("name", "time", "cause"),
    [
        (b"Time (\xb5s)", b"1092600", "not UTF-8.*time_unit"),
        (b"Time (?s)", b"1092600", "not UTF-8.*time_unit"),
        (b"time", b"1092.6", "time_unit"),
        (b"t_us", b"1.70000E+15", "spreadsheet has rounded"),
    ],
)
def test_times_that_a_spreadsheet_has_spoilt_are_not_guessed(tmp_path, name, time, cause):
    (tmp_path / "a.csv").write_bytes(name + b",x,y,p\n" + time + b",1,2,1\n" + time + b",3,4,0\n")
    with pytest.raises(BadInput, match=cause):
        open_recording(tmp_path / "a.csv")
    if name.startswith(b"Time"):
        assert open_recording(tmp_path / "a.csv", {"time_unit": "us"}).counts.first_us == 1092600


def test_a_flood_on_a_clock_with_coarse_ticks_is_in_microseconds(tmp_path, make_events):
    events = make_events(longest_step_us=2)
    np.save(tmp_path / "a.npy", plain(events, "txyp", events.t_us // 200 * 200))
    assert open_recording(tmp_path / "a.npy").counts.first_us == 1000


def test_a_column_that_never_changes_is_not_the_time(tmp_path):
    (tmp_path / "a.txt").write_text("0 5 2 1\n900 5 2 0\n1500 5 2 1\n")
    assert open_recording(tmp_path / "a.txt").read_events().t_us.tolist() == [0, 900, 1500]


def test_what_a_table_leaves_open_is_noted_or_asked_for_by_name(tmp_path, make_events):
    events, path = make_events(), tmp_path / "a.npy"
    np.save(path, plain(events, "xytp", events.t_us / 1e6))
    notes = " ".join(open_recording(path).metadata.problems)
    assert all(option in notes for option in ("columns", "time_unit", "width"))
    np.save(path, plain(events, "xtyp", events.t_us / 1e3))
    with pytest.raises(NeedsOption, match="columns"):
        open_recording(path)
    with pytest.raises(NeedsOption, match="time_unit"):
        open_recording(path, {"columns": "x,t,y,p"})
    told = open_recording(path, {"columns": "x,t,y,p", "time_unit": "ms", "width": 70, "height": 50})
    assert (told.read_events(), told.shape, told.metadata.problems) == (events, (50, 70), ())


@pytest.mark.parametrize(
    ("row", "cause"), [("9,-1,2,1", "x is -1"), ("9,1,2.5,1", "y is 2.5"), ("9,1,2,7", "polarity")]
)
def test_a_value_that_no_event_has_is_refused(tmp_path, row, cause):
    (tmp_path / "a.csv").write_text(f"t,x,y,p\n1,2,3,0\n{row}\n")
    with pytest.raises(BadInput, match=f"at time 9: {cause}"):
        open_recording(tmp_path / "a.csv")


@pytest.mark.parametrize("last", ["5,6,", "5,6,1,10"])
def test_a_cut_last_line_is_left_out(tmp_path, last):
    (tmp_path / "a.csv").write_text(f"x,y,p,t\n1,2,0,1000\n3,4,1,1001\n{last}")
    recording = open_recording(tmp_path / "a.csv")
    assert recording.read_events().t_us.tolist() == [1000, 1001]
    assert "cut short" in str(recording.metadata.problems)


@pytest.mark.parametrize(
    "save",
    [
        lambda file, events: np.save(file, records(events)),
        lambda file, events: np.save(file, plain(events, "txyp").astype(">f8")),
        lambda file, events: np.save(file, np.asfortranarray(plain(events, "xypt"))),
        lambda file, events: np.savez(file, events=plain(events, "xytp"), label=3),
        lambda file, events: np.savez_compressed(file, **named(events)),
    ],
)
def test_numpy_layouts_stream_and_seek(tmp_path, make_events, save):
    events, path = make_events(150_000), tmp_path / "a"
    with path.open("wb") as file:
        save(file, events)
    recording = open_recording(
        path.rename(path.with_suffix(".npz" if path.read_bytes()[:2] == b"PK" else ".npy"))
    )
    assert recording.read_events() == events
    assert Events.join(list(recording.events(2_000_000, 2_700_000))) == events.between(2_000_000, 2_700_000)


def test_late_events_are_put_in_order_and_a_clock_that_restarts_is_refused(tmp_path, make_events):
    events, path = make_events(150_000), tmp_path / "a.npy"
    late = np.argsort(np.arange(len(events)) + np.random.default_rng(0).integers(0, 500, len(events)))
    np.save(path, records(events[late]))
    assert np.array_equal(open_recording(path).read_events().t_us, events.t_us)
    np.save(path, records(Events.join([events, events])))
    with pytest.raises(BadInput, match="jumps back"):
        open_recording(path)


def test_a_cut_npy_gives_its_whole_events(tmp_path, make_events):
    events, path = make_events(), tmp_path / "a.npy"
    np.save(path, records(events))
    path.write_bytes(path.read_bytes()[: -13 * 99 - 5])
    assert open_recording(path).read_events() == events[:-100]
    assert "100 of its 3000 events are missing" in open_recording(path).metadata.problems[0]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"t": 1}], object))
    with pytest.raises(BadInput, match="pickled"):
        open_recording(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "layout",
    [
        lambda events: {"CD/events": records(events)},
        lambda events: {"events": plain(events, "txyp").astype("u4"), "frame": np.zeros((2, 5))},
        lambda events: {"davis/left/events": plain(events, "xytp", events.t_us / 1e6).T},
        lambda events: {
            f"events/{name}s": values for name, values in named(events, events.t_us / 1e6).items()
        },
        named,
    ],
    ids=["Metavision", "v2e", "MVSEC from MATLAB", "event_utils", "bare"],
)
def test_hdf5_layouts(tmp_path, make_events, layout):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(layout(make_events()))
    assert open_recording(tmp_path / "a.h5").read_events() == make_events()


def test_one_of_two_cameras_is_asked_for(tmp_path, make_events):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["davis/left/events"], file["davis/right/events"] = (records(make_events(seed=n)) for n in (0, 1))
    with pytest.raises(NeedsOption, match=r"dataset.*davis/right"):
        open_recording(tmp_path / "a.h5")
    assert open_recording(tmp_path / "a.h5", {"dataset": "right"}).read_events() == make_events(seed=1)


def test_blosc_needs_no_setup_and_an_offset_is_added_once(tmp_path, make_events):
    events = make_events()
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, values in named(events, events.t_us.astype("u4")).items():
            file.create_dataset(f"events/{name}", data=values, **hdf5plugin.Blosc("zstd"))
        file["t_offset"] = UNIX_US
    script = "import sys, evrig.recordings as r; print(r.open_recording(sys.argv[1]).counts.first_us)"
    fresh = subprocess.run([sys.executable, "-c", script, tmp_path / "a.h5"], capture_output=True, check=True)
    assert int(fresh.stdout) == UNIX_US + events.t_us[0]


@pytest.mark.parametrize("chunks", [None, (500,)])
def test_a_cut_hdf5_file_gives_its_whole_events(tmp_path, make_events, chunks):
    events, path = make_events(20_000), tmp_path / "a.hdf5"
    with h5py.File(path, "w") as file:
        file.create_dataset("CD/events", data=records(events), chunks=chunks)
    path.write_bytes(path.read_bytes()[:150_000])
    recording = open_recording(path)
    intact = recording.read_events()
    assert 10_000 < len(intact) < 150_000 / 13
    assert intact == events[: len(intact)]
    assert f"{20_000 - len(intact)} of its 20000 events" in recording.metadata.problems[0]


@pytest.mark.parametrize("chunks", [None, (1000,)])
def test_events_that_are_only_declared_are_refused(tmp_path, make_events, chunks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("CD/events", (10**13,), records(make_events()).dtype, chunks=chunks)
    with pytest.raises(BadInput, match="none of the 10000000000000 events"):
        open_recording(tmp_path / "a.h5")


@pytest.mark.parametrize("suffix", READERS.names())
@pytest.mark.parametrize("content", [b"", b"Dear diary,\nnothing today.\n", bytes(range(256)) * 9])
def test_a_file_that_is_not_what_its_suffix_says_is_refused(tmp_path, suffix, content):
    (tmp_path / f"odd{suffix}").write_bytes(content)
    with pytest.raises(BadInput, match=f"odd{suffix}"):
        open_recording(tmp_path / f"odd{suffix}")


DIGITS = st.text("0123456789", max_size=20)
NUMBER = st.tuples(st.sampled_from(["", "-"]), DIGITS, st.sampled_from(["", "."]), DIGITS).map("".join)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.lists(NUMBER, min_size=1, max_size=3),
        max_size=3,
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_fast_parser_agrees_with_python_or_declines(rows, end):
    columns = plain_numbers("".join(",".join(row) + end for row in rows).encode(), ",", 2)
    if columns is not None:
        assert pytest.approx(np.array(rows, float), rel=4e-16) == np.column_stack(columns)
    elif rows:
        assert not all(
            len(row) == 2 and all(re.fullmatch(r"-?\d{1,18}(\.\d{0,18})?", cell) for cell in row)
            for row in rows
        )


def test_a_file_that_opens_with_a_flood_at_one_time_is_in_microseconds(tmp_path):
    t_us = np.append(np.zeros(300_000, int), np.arange(1, 1001) * 7)
    places = np.arange(len(t_us)) % 50
    np.save(tmp_path / "flood.npy", np.column_stack([t_us, places, places, places % 2]))
    assert open_recording(tmp_path / "flood.npy", {"columns": "t,x,y,p"}).counts.last_us == 7000
