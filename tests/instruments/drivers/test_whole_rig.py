"""Protocols through the real drivers, beside the same on the virtual rig."""

import numpy as np
import pandas as pd
import pytest

from evrig import protocols
from evrig.analysis.engine import analyze_run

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
