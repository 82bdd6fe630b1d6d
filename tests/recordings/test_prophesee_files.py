"""RAW, DAT and ECF, from encoders that are written here from the formats' descriptions."""

import struct
from itertools import groupby

import evt3
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.recordings import BadInput, Events, Triggers, open_recording
from evrig.recordings.readers import evt, evt_compiled, prophesee

EVT3_HEADER = b"% evt 3.0\n% format EVT3;height=720;width=1280\n% end\n"
EVT2_HEADER = b"% evt 2.0\n% geometry 2048x2048\n% end\n"
DAT_HEADER = b"% Version 2\n% Height 2048\n% Width 2048\n\x0c\x08"
METAVISION = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
seeded = settings(derandomize=True, deadline=None, max_examples=25)


@st.composite
def bursts(draw, longest_step_us):
    """Runs of neighbours on a row, as the sensors send them."""
    rows, t_us = [], 0
    steps = st.integers(0, 20) | st.integers(0, longest_step_us)
    burst = st.tuples(steps, st.integers(0, 1600), st.integers(0, 2047), st.booleans(), st.integers(1, 140))
    for step_us, x, y, on, length in draw(st.lists(burst, min_size=1, max_size=12)):
        t_us += step_us
        rows += [(t_us, x + place + place // 3, y, on) for place in range(length)]
    return Events(*np.array(rows).T)


def rows_of(columns):
    return list(zip(*(column.tolist() for column in columns.columns()), strict=True))


def opened(path, data):
    path.write_bytes(data)
    return open_recording(path)


@pytest.mark.parametrize(
    ("words", "events", "triggers"),
    [
        ("8000 6FFF 0005 2001 8001 6001 2002", [(4095, 1, 5, 0), (4097, 2, 5, 0)], []),
        ("8FFF 6FFE 0005 2001 8000 6001 2002", [(16777214, 1, 5, 0), (16777217, 2, 5, 0)], []),
        (
            "8000 6064 0005 2801 A001 E014 F000 F000 7000 60C8 A000 2002",
            [(100, 1, 5, 1), (200, 2, 5, 0)],
            [(100, 0, 1), (200, 0, 0)],
        ),
        ("8100 6010 A001 6074 0005 2801", [(1048692, 1, 5, 1)], [(1048592, 0, 1)]),
        ("8000 6002 0007 3814 4003 8002 6005 2003", [(2, 20, 7, 1), (2, 21, 7, 1), (8197, 3, 7, 0)], []),
    ],
    ids=["carry", "wrap", "other words", "origin", "short vector"],
)
@pytest.mark.parametrize("spare", [b"", b"\x01"], ids=["whole", "cut"])
def test_evt3_words(tmp_path, words, events, triggers, spare):
    data = b"".join(struct.pack("<H", int(word, 16)) for word in words.split())
    recording = opened(tmp_path / "a.raw", EVT3_HEADER + data + spare)
    assert rows_of(recording.read_events()) == events
    assert rows_of(recording.triggers) == triggers
    assert ("cut short" in str(recording.metadata.problems)) == bool(spare)


@pytest.mark.parametrize("seed", range(10))
def test_random_evt3_words_decode_as_an_independent_decoder_has_them(tmp_path, seed):
    rng, words, t_us = np.random.default_rng(seed), [], 16_000_000
    for _ in range(500):
        t_us += int(rng.choice([0, 1, 5000, 20_000]))
        words += [0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF, rng.integers(720)]
        words.append(0x3000 | rng.integers(2) << 11 | rng.integers(1200))
        for kind in rng.choice([2, 4, 5, 7, 10, 14, 15], 5):
            words.append(kind << 12 | rng.integers(4096) & (0xBFF if kind == 2 else 0xFFF))
    recording = opened(tmp_path / "a.raw", EVT3_HEADER + np.array(words, "<u2").tobytes())
    events, edges = evt3.decode_file_with_triggers(str(tmp_path / "a.raw"))
    assert recording.read_events() == Events(events.t, events.x, events.y, events.p)
    assert recording.triggers == Triggers(edges.timestamp, edges.id, edges.value)


@pytest.mark.parametrize("repeat_rows", [True, False])
def test_a_seek_in_evt3_keeps_the_wraps_of_its_clock_and_the_row(
    tmp_path, monkeypatch, make_events, repeat_rows
):
    monkeypatch.setattr(prophesee, "WORTH_NUMBA_BYTES", 2_000_000)  # between the two files' sizes
    monkeypatch.setattr(prophesee, "NUMPY_SPEED", dict.fromkeys(prophesee.NUMPY_SPEED, 1))
    events = make_events(300_000, longest_step_us=400)
    t_us, x = events.t_us, events.x | events.on << 11
    if repeat_rows:
        words = np.column_stack([0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF, events.y, 0x2000 | x])
    else:
        events = Events(t_us, events.x, np.full(len(x), 9), events.on)
        words = np.column_stack([0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF, 0x2000 | x])
        words = np.insert(words.ravel(), 2, 9)
    recording = opened(tmp_path / "a.raw", EVT3_HEADER + words.astype("<u2").tobytes())
    assert Events.join(list(recording.events(40 * 10**6, 55 * 10**6))) == events.between(
        40 * 10**6, 55 * 10**6
    )


@seeded
@given(bursts(2**33 - 100))
def test_evt2_comes_back_exactly_across_wraps(tmp_path_factory, events):
    words = [0x10000000]  # no time is known yet
    for t_us, x, y, on in rows_of(events):
        low = t_us % 64 << 22
        words += [8 << 28 | t_us // 64 % 2**28, on << 28 | low | x << 11 | y, 14 << 28]
        words.append(10 << 28 | low | x % 32 << 8 | on)
    recording = opened(
        tmp_path_factory.mktemp("evt2") / "a.raw", EVT2_HEADER + np.array(words, "<u4").tobytes()
    )
    assert recording.read_events() == events
    assert rows_of(recording.triggers) == [(t_us, x % 32, on) for t_us, x, _, on in rows_of(events)]


def test_a_block_whose_state_lies_far_back_is_decoded_from_that_state(tmp_path):
    filler = [0x7000] * 300_000
    words = [0x8000, 0x6001, 5, 0x2001, *filler, 9, 0x8001, *filler, 0x2002, *filler]
    recording = opened(tmp_path / "a.raw", EVT3_HEADER + np.array(words, "<u2").tobytes())
    assert rows_of(recording.read_events()) == [(1, 1, 5, 0), (4096, 2, 9, 0)]


def dat_bytes(events):
    address = events.x | events.y.astype(int) << 14 | events.on << 28
    return DAT_HEADER + np.column_stack([events.t_us % 2**32, address]).astype("<u4").tobytes()


@seeded
@given(bursts(2**31 - 1), st.integers(1, 7))
def test_dat_comes_back_exactly_across_wraps_and_up_to_a_cut(tmp_path_factory, events, spare):
    recording = opened(tmp_path_factory.mktemp("dat") / "a.dat", dat_bytes(events) + bytes(spare))
    assert recording.read_events() == events
    assert f"{spare} of 8 bytes" in recording.metadata.problems[0]


def test_a_long_dat_file_keeps_its_wraps_in_every_block(tmp_path, make_events):
    events = make_events(300_000, longest_step_us=60_000)
    recording = opened(tmp_path / "a.dat", dat_bytes(events))
    assert Events.join(list(recording.events(8 * 10**9))) == events.between(8 * 10**9, 10**10)


@pytest.mark.parametrize(
    ("decoder", "dtype"), [("decode_evt2", "<u4"), ("decode_evt3", "<u2"), ("decode_dat", "<u8")]
)
@pytest.mark.parametrize("length", [1, 7, 3000])
def test_the_decoders_of_long_files_agree_on_any_words(decoder, dtype, length):
    rng = np.random.default_rng(length)
    for _ in range(8):
        state = evt.START
        for _ in range(6):
            words = np.frombuffer(rng.bytes(length * np.dtype(dtype).itemsize), dtype)
            plain = getattr(evt, decoder)(words, state)
            columns, edges, unknown_words, state = getattr(evt_compiled, decoder)(words, state)
            assert Events(*columns) == Events(*plain.events)
            assert (edges.tolist(), unknown_words, state) == (
                plain.edges.tolist(),
                plain.unknown_words,
                plain.state,
            )


def ecf_runs(values, word, run_bits):
    longest, data = 2**run_bits - 1, b""
    for value, run in groupby(values):
        length = len(list(run))
        data += struct.pack(word, value << run_bits | min(length, longest))
        data += struct.pack("<H", length) if length >= longest else b""
    return data


def ecf_packed(values, bits):
    third, data = bits // 3, b""
    for a, b, c, d in np.array(values + [0] * (-len(values) % 4)).reshape(-1, 4).tolist():
        (b_high, b_low), (c_high, c_low) = divmod(b, 2**third), divmod(c, 4**third)
        words = a << third | b_low, b_high << 2 * third | c_low, c_high << bits | d
        data += struct.pack("<3I" if bits == 24 else "<3H", *words)
    return data


def ecf_chunk(events, layout):
    t_us, x, y, on = (column.tolist() for column in events.columns())
    data, now_us = struct.pack("<Iq", len(events) << 2 | layout, t_us[0]), t_us[0]
    for time_us, run in groupby(t_us):
        step, now_us = time_us - now_us, time_us
        if step >= 15:
            data, step = data + bytes(0xF0 | int(digit, 16) for digit in f"{step:x}"[::-1]), 0
        data += ecf_runs([step for _ in run], "B", 4)
    if layout == 2:
        return data + ecf_packed([row << 12 | column << 1 | p for _, column, row, p in rows_of(events)], 24)
    data += ecf_runs(y, "<H", 5)
    if layout == 1:
        return data + ecf_packed([column << 1 | p for _, column, _, p in rows_of(events)], 12)
    while x:
        first, mask = x.pop(0), 0
        for step in range(1, 6):
            if x and x[0] == first + step:
                mask |= 32 >> x.pop(0) - first
        data += struct.pack("<H", first << 5 | mask)
    return data + ecf_runs(on, "B", 7)


def write_ecf(path, chunks, count, size):
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = "2048x2048"
        filters = {"compression": 36559, "allow_unknown_filter": True}
        table = file.create_dataset(
            "CD/events", (count,), METAVISION, chunks=(size,), maxshape=(None,), **filters
        )
        for number, chunk in enumerate(chunks):
            table.id.write_direct_chunk((number * size,), chunk)


@seeded
@given(bursts(2**40), st.sampled_from([0, 1, 2]))
def test_ecf_comes_back_exactly_in_each_layout(tmp_path_factory, events, layout):
    path = tmp_path_factory.mktemp("ecf") / "a.hdf5"
    write_ecf(
        path,
        [ecf_chunk(events[at : at + 301], layout) for at in range(0, len(events), 301)],
        len(events),
        301,
    )
    assert open_recording(path).read_events() == events


@pytest.mark.parametrize("layout", [0, 1, 2])
def test_an_ecf_chunk_that_ends_early_is_refused(tmp_path, make_events, layout):
    write_ecf(tmp_path / "a.hdf5", [ecf_chunk(make_events(200), layout)[:-5]], 200, 200)
    with pytest.raises(BadInput, match="ECF chunk ends"):
        open_recording(tmp_path / "a.hdf5")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"% evt 2.1\n% end\n", "EVT2.1"),
        (b"% evt 3.0\n% geometry 999999x999999\n% end\n", "declares 999999"),
        (EVT2_HEADER, "not EVT2"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(tmp_path, header, cause):
    with pytest.raises(BadInput, match=cause):
        opened(tmp_path / "a.raw", header + bytes.fromhex("0080ff6f05000120") * 9).info()
