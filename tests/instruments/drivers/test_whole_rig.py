"""Protocols through the real drivers, beside the same on the virtual rig."""

import numpy as np
import pandas as pd
import pytest

from evrig import protocols
from evrig.analysis.engine import analyze_run
from evrig.recordings import open_recording

SWEEP = {"thresholds": [5], "irradiances_uw_mm2": [1.0], "dffs": [0.3, 0.5], "repeats": 1}
SWEEP |= {"duration_s": 0.4, "settle_s": 0.2}


def conditions(run):
    return pd.read_csv(next(run.path.glob("analysis/*/conditions.csv"))).sort_values("dff")


@pytest.fixture(scope="module")
def on_the_virtual_rig(tmp_path_factory):
    return conditions(protocols.run("characterize", "virtual", SWEEP, tmp_path_factory.mktemp("virtual")))


@pytest.mark.parametrize("timing", ["ni-daq", "master-9", "master-8 alone"])
def test_characterize_agrees_with_the_virtual_rig(emulated, on_the_virtual_rig, timing):
    lab = emulated(timing=timing)
    lab.run("calibrate-irradiance", {"currents_a": [0.5, 2]})
    run = lab.run("characterize", SWEEP)
    analyze_run(run)
    found = conditions(run)
    assert run.status == "complete" and lab.bench.is_dark()
    np.testing.assert_allclose(found.dff, on_the_virtual_rig.dff, atol=0.01)
    np.testing.assert_allclose(found.event_rate_per_ms, on_the_virtual_rig.event_rate_per_ms, rtol=0.05)
    assert run.record.devices["light"]["serial"] == "M00412345"


def test_a_scan_moves_the_stage_while_it_records_and_comes_back(emulated):
    lab = emulated(timing="master-9", projector=None)
    run = lab.run("scan", {"path_um": [[0, 0], [10, 0]], "speed_mm_s": 0.2, "cameras": "events"})
    recording = open_recording(next(run.path.glob("recordings/*.h5")))
    assert recording.counts.events > 1000 and not recording.metadata.problems
    assert recording.metadata.read_backs["timing"]["program_sent"]
    assert lab.parts["stage"].position_um() == pytest.approx((0, 0))


def test_the_operator_is_asked_to_work_a_manual_mirror_and_meter(emulated):
    class Operator(protocols.Control):
        asked = []

        def ask(self, question):
            self.asked.append(question)
            return f"{lab.parts['power_meter'].power_uw() * 1000} nW"

    lab = emulated(light_path="manual", projector=None, changes={"power_meter": {"driver": "manual"}})
    run = lab.run("calibrate-irradiance", {"currents_a": [0.5, 2]}, Operator())
    assert "sCMOS" in Operator.asked[0] and ["reading" in text for text in Operator.asked[1:]] == [True] * 3
    low_uw, high_uw = run.record.calibrations["calibrate-irradiance"]["powers_uw"]
    assert high_uw / low_uw == pytest.approx(4, rel=0.05)
