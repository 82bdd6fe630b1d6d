"""What holds for the result of any analysis."""

import json
import subprocess
import sys

import numpy as np
import pytest

from evrig.analysis import Plot, Result, Series, StoredResult, analyze
from evrig.analysis.figures import MAX_POINTS, thinned
from evrig.analysis.storage import Summary, write_result
from evrig.recordings import BadInput

OWN_ANALYSIS = """
from evrig.analysis import Parameters, Result, analyze, catalog
from evrig.recordings import Recording

def own(recording: Recording, params: Parameters) -> Result:
    return Result({"answer": %d})

catalog.ANALYSES.load = lambda name: own
print(analyze("own", "events.csv").numbers["answer"])
"""


@pytest.fixture
def events(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("t_us,x,y,p\n10,1,1,1\n2000,3,2,0\n50000,7,7,1\n", "utf-8")
    return path


def test_an_edited_analysis_is_run_again(events):
    answers = []
    for answer in (3, 103):
        events.with_name("own.py").write_text(OWN_ANALYSIS % answer, "utf-8")
        answers.append(int(subprocess.check_output([sys.executable, "own.py"], cwd=events.parent)))
    assert answers == [3, 103]


def test_a_result_of_a_later_format_is_refused_by_name(events, tmp_path):
    path = analyze("activity", events, out=tmp_path / "out").path / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 99}), "utf-8")
    with pytest.raises(BadInput, match="format version 99"):
        StoredResult(path.parent)


def test_a_long_line_is_stored_whole_and_drawn_with_its_sparse_values(tmp_path):
    y = np.full(100_000, np.nan)
    y[5::1000] = np.arange(100)
    summary = Summary(analysis="a", source="s", simulated=False, fingerprint="f", parameters={})
    write_result(Result(figures=[Plot("t", "x", "y", [Series(np.arange(len(y)), y)])]), summary, tmp_path)
    (stored,) = StoredResult(tmp_path).figures()[0].series
    assert np.array_equal(stored.y, y, equal_nan=True)
    drawn = thinned(stored).y
    assert len(drawn) <= MAX_POINTS
    assert list(drawn[np.isfinite(drawn)]) == list(range(100))
