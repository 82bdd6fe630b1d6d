"""The paper's findings, from the pixel's physics."""

import numpy as np
import pytest
from _night_rig import write_rig

from evrig.analysis import analyze
from evrig.instruments import load_rig
from evrig.protocols import plan, run
from evrig.recordings import BadInput

SMALL = {
    "simulation": {"seed": 11},
    "event_camera": {"width": 160, "height": 120, "hot_share": 0.003},
    "frame_camera": {"width": 200, "height": 160},
}
ONE_SETTING = {"thresholds": 5, "irradiances_uw_mm2": 1, "duration_s": 0.5, "settle_s": 0.2, "repeats": 1}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    values = {
        "thresholds": [2, 5],
        "irradiances_uw_mm2": [0.1, 1],
        "dffs": [0.05, 0.1, 0.2, 0.5],
        "repeats": 1,
    }
    values |= {"duration_s": 1, "settle_s": 0.5, "reference_every": 10, "sample": "<script>$x$"}
    finished = run("characterize", load_rig("virtual", SMALL), values, tmp_path_factory.mktemp("sweep"))
    return finished, analyze("characterization", finished)


def test_rate_and_sbr_rise_with_dff(sweep):
    for _, curve in sweep[1].table("conditions").groupby(["threshold", "irradiance_uw_mm2"]):
        assert curve["event_rate_per_ms"].is_monotonic_increasing
        assert curve["sbr"].is_monotonic_increasing


def test_the_minimum_dff_falls_with_irradiance(sweep):
    least = (
        sweep[1]
        .table("min_dff")
        .query("threshold == 5")
        .pivot(index="target_sbr", columns="irradiance_uw_mm2", values="min_dff")
    )
    assert (least[1.0] < least[0.1]).all()


def test_background_grows_with_light_and_at_lower_thresholds(sweep):
    background = (
        sweep[1].table("background").set_index(["threshold", "irradiance_uw_mm2"])["background_per_ms"]
    )
    assert (background[2] > 5 * background[5]).all()
    assert all(background[threshold, 1.0] > background[threshold, 0.1] for threshold in (2, 5))


def test_on_events_come_on_the_rising_ramp(sweep):
    on, off = next(figure for figure in sweep[1].figures() if figure.title == "The events").series
    rising = (on.x > 3) & (on.x < 27)
    assert on.y[rising].sum() > 0.97 * on.y.sum()
    assert off.y[rising].sum() < 0.03 * off.y.sum()


def test_dff_and_irradiance_are_measured_and_come_out_as_set(sweep):
    conditions = sweep[1].table("conditions")
    assert not (conditions["dff"] == conditions["set_dff"]).any()
    assert np.allclose(conditions["dff"], conditions["set_dff"], atol=0.02)
    assert np.allclose(conditions["measured_irradiance_uw_mm2"], conditions["irradiance_uw_mm2"], rtol=0.03)


def test_the_irradiance_calibration_agrees_with_the_optics(sweep):
    calibration = sweep[0].record.calibrations["calibrate-irradiance"]
    assert calibration["sample_uw_mm2"][0] / calibration["currents_a"][0] == pytest.approx(0.5, rel=0.1)


def test_the_order_is_shuffled_and_the_reference_stays_level(sweep):
    steps = sweep[1].table("steps")
    assert len(steps) == 20
    assert abs(np.corrcoef(steps.index, steps["threshold"])[0, 1]) < 0.6
    assert sweep[1].numbers["reference_drift"] < 0.05


def test_a_target_out_of_reach_is_said_to_be_and_both_results_are_kept(sweep):
    result = analyze("characterization", sweep[0], {"target_sbrs": 1e6})
    assert set(result.table("min_dff")["status"]) == {"not reached"}
    assert result.table("min_dff")["min_dff"].isna().all()
    assert (sweep[1].path.name, result.path.name) == ("characterization", "characterization-2")


def test_a_target_below_the_least_dff_tested_gives_only_a_bound(sweep, tmp_path):
    result = analyze("characterization", sweep[0], {"target_sbrs": 1.01}, tmp_path)
    row = result.table("min_dff").query("threshold == 2 and irradiance_uw_mm2 == 1").iloc[0]
    assert (row["status"], row["min_dff"]) == ("upper bound", pytest.approx(0.05, abs=0.01))
    assert np.isnan(row["min_dff_low"])
    assert "upper bound" in set(result.table("recommended")["status"])


def test_the_roi_can_be_moved(sweep, tmp_path):
    beside = analyze("characterization", sweep[0], {"roi": [140, 20, 10]}, tmp_path / "beside")
    assert beside.table("conditions")["event_rate_per_ms"].max() < 0.2
    with pytest.raises(BadInput, match="holds none"):
        analyze("characterization", sweep[0], {"roi": [900, 20, 10]}, tmp_path / "outside")
    assert [path.name for path in tmp_path.iterdir()] == ["beside"]


def test_the_report_is_marked_simulated_and_keeps_text_as_text(sweep):
    page = sweep[1].report.read_text("utf-8")
    assert "Simulated data" in page
    assert "<script>" not in page
    assert "&lt;script&gt;$x$" in page


def test_a_flip_mirror_gives_the_same_answer_as_the_splitter(sweep, tmp_path):
    rig = load_rig("virtual", SMALL | {"light_path": {"driver": "virtual"}})
    flipped = analyze("characterization", run("characterize", rig, ONE_SETTING | {"dffs": 0.5}, tmp_path))
    split = sweep[1].table("conditions").query("threshold == 5 and irradiance_uw_mm2 == 1 and set_dff == 0.5")
    for column in ("dff", "event_rate_per_ms"):
        assert flipped.table("conditions")[column].item() == pytest.approx(split[column].item(), rel=0.05)


def test_a_condition_that_lost_events_is_recorded_again(tmp_path):
    rig, values = write_rig(tmp_path), ONE_SETTING | {"dffs": 0.5, "settle_s": 0}
    plan("characterize", rig, values)
    (tmp_path / "faults.txt").write_text("fine\nfine\ngap\nfine\ngap", "utf-8")
    finished = run("characterize", rig, values, tmp_path / "run")
    assert sum(each.metadata.step.endswith("-again") for each in finished.recordings()) == 2
    assert analyze("characterization", finished).table("conditions")["event_rate_per_ms"].item() > 0


def test_typed_powers_set_the_calibration_and_a_poor_fit_is_refused(tmp_path):
    rig = load_rig("virtual", SMALL | {"name": "typed", "power_meter": None})
    factors = [
        run(
            "calibrate-irradiance",
            rig,
            {"currents_a": [1, 2], "powers_uw": [power, 2 * power]},
            tmp_path / str(power),
        ).record.calibrations["calibrate-irradiance"]["uw_mm2_per_count_rate"]
        for power in (1, 3)
    ]
    assert factors[1] / factors[0] == pytest.approx(3, rel=0.01)
    with pytest.raises(Exception, match="not proportional"):
        run("calibrate-irradiance", rig, {"currents_a": [1, 2], "powers_uw": [1, 9]}, tmp_path / "poor")
    with pytest.raises(BadInput, match="power meter"):
        run("calibrate-irradiance", rig, out=tmp_path / "no meter")
