"""Opening, slicing and analysing from Python."""

import re
from pathlib import Path

import numpy as np
import pytest

from evrig.analysis import analyze
from evrig.recordings import BadInput, Frame, open_source
from evrig.recordings.exporters.hdf5 import write_hdf5


@pytest.fixture
def recording(tmp_path, in_memory, make_events):
    frames = [Frame(1500 + 10_000 * n, 900, np.full((48, 64), n, np.uint8)) for n in range(5)]
    write_hdf5(in_memory(make_events(), frames=frames), tmp_path / "a.h5")
    return open_source(tmp_path / "a.h5")


def test_a_cut_gives_arrays_and_tables_timed_from_its_own_start(recording):
    part, whole = recording.cut(0.01, 0.04).cut(0.005, region=(4, 8, 30, 20)), recording.table()
    kept = whole.query("0.015 <= time_s < 0.04 and 4 <= x < 34 and 8 <= y < 28")
    assert part.table().time_s.tolist() == pytest.approx((kept.time_s - 0.015).tolist())
    assert part.read_events().x.tolist() == (kept.x - 4).tolist()
    assert part.read_frames().shape == (2, 20, 30)
    assert part.read_frames()[:, 0, 0].tolist() == [2, 3]
    assert part.table("frames").t_us.tolist() == [21_500, 31_500]


def test_the_documented_h5py_snippet_reads_a_second(tmp_path, monkeypatch, in_memory, make_events):
    events, names = make_events(200_000), {}
    (folder := tmp_path / "RUN" / "recordings").mkdir(parents=True)
    write_hdf5(in_memory(events, frames=[Frame(0, 1, np.ones((2, 3)))]), folder / "0001-record.h5")
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(import h5py.*?)```", page, re.DOTALL)[1], names)
    start_us = events.t_us[0] + 500_000
    assert np.array_equal(names["x"][names["inside"]], events.between(start_us, start_us + 10**6).x)


def test_an_analysis_takes_a_cut(recording, tmp_path):
    part = recording.cut(0.01, 0.04, (0, 0, 30, 20))
    image = analyze("activity", part, out=tmp_path / "result").image("accumulated")
    assert image.shape == (20, 30)
    assert image.sum() == len(part.table()) > 0


@pytest.mark.parametrize("cut", [(5,), (0.02, 0.01), (-1, 1), (0, np.nan), (0, None, (60, 0, 10, 10))])
def test_a_cut_outside_the_recording_is_refused(recording, cut):
    with pytest.raises(BadInput, match=r"nothing lies|not inside"):
        recording.cut(*cut)
