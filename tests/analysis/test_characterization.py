import json

import h5py
import pandas as pd
import pytest

from evrig.analysis import analyze
from evrig.analysis.characterization import statistics
from evrig.instruments import load_rig
from evrig.protocols import run

SMALL = {"event_camera": {"width": 96, "height": 80}, "frame_camera": {"width": 200, "height": 160}}
SWEEP = {
    "thresholds": 5,
    "irradiances_uw_mm2": 1,
    "dffs": 0.3,
    "duration_s": 0.3,
    "settle_s": 0.2,
    "repeats": 2,
}


def test_a_step_that_lost_events_is_left_out_of_its_condition(tmp_path):
    finished = run("characterize", load_rig("virtual", SMALL), SWEEP, tmp_path)
    whole = analyze("characterization", finished).table("conditions")
    spoilt = next(
        found
        for found in finished.recordings()
        if found.metadata.tags.get("dff") == 0.3 and found.metadata.tags["role"] == "condition"
    )
    spoilt.path.chmod(0o644)
    with h5py.File(spoilt.path, "r+") as file:
        file["metadata"][()] = json.dumps(json.loads(file["metadata"][()]) | {"event_gaps": 1})
        file["events/x"][::2] = 0  # half of them leave the ROI

    result = analyze("characterization", finished.path)
    assert list(result.table("steps")["used"]).count(False) == 1
    (rate,), (repeats,) = (result.table("conditions")[name] for name in ("event_rate_per_ms", "repeats"))
    assert (rate, repeats) == (pytest.approx(whole["event_rate_per_ms"].item(), rel=0.1), 1)


def test_chance_events_beside_the_grain_reach_no_target():
    counts = pd.DataFrame({"set_dff": [0, 0.05, 0.3], "events": [1, 2, 6], "duration_ms": 500})
    steps = counts.assign(
        threshold=5, irradiance_uw_mm2=1, measured_irradiance_uw_mm2=1, dff=counts["set_dff"], dff_error=0
    )
    table = statistics.conditions(steps, statistics.backgrounds(steps, pixels=80))
    assert list(table["sbr"]) == pytest.approx([2, 6])
    assert set(statistics.minimum_dffs(table, [2, 5])["status"]) == {"not reached"}
