import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.analysis.engine import analyze_run
from evrig.protocols import Control
from evrig.protocols.control import RunAborted
from evrig.protocols.loop_trigger import BurstDetector
from evrig.protocols.runner import carry_on, plan, start
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput

LOOP = {
    "cells": 1,
    "duration_s": 4,
    "baseline_s": 0.3,
    "pulse_ms": 100,
    "refractory_ms": 0,
    "cameras": "events",
}


def one_cell(rig, witness, bursts_s, on_stretch=lambda seen: None):
    """A lone cell that fires at these times of the recordings, and when it is lit."""
    due_s = list(bursts_s)

    def drive(seen):
        if due_s and seen.recorded_s >= LOOP["baseline_s"] + due_s[0] - 1e-6:
            seen.bench.specimen._fire(0, seen.bench.time_s, f"test {due_s.pop(0)}")
        on_stretch(seen)

    return rig("opsin-organoid", {"spontaneous_hz": 0, "cells": 1}), witness(drive)


def decisions(run):
    return [entry["decision"] for entry in run.journal() if entry["event"] == "decision"]


def test_each_burst_is_answered_and_no_pulse_triggers_another(rig, witness, tmp_path):
    file, seen = one_cell(rig, witness, [0.5, 2, 3])
    # A pulse this long makes the cell fire again, once the burst that called for it is over.
    run = start(plan("closed-loop", file, LOOP | {"pulse_ms": 300, "cameras": "both"}), tmp_path, opener=seen)
    bursts_s = [time_s for time_s, _, cause in seen.bench.specimen.spikes if cause != "light"]
    delays_s = np.array([time_s for time_s, _ in seen.flashes]) - bursts_s
    assert ((delays_s > 0) & (delays_s < 0.04)).all() and seen.ends_dark
    assert "blanked" in decisions(run)

    result = analyze_run(run)
    fired = result.table("decisions").query("decision == 'fired'")
    assert fired["time_s"].to_numpy() == pytest.approx(np.add([0.5, 2, 3], delays_s), abs=0.012)
    assert (fired["latency_ms"] > 0).all()
    assert result.table("rois")["dose_mj_mm2"][0] == pytest.approx(3 * 0.5 * 0.3, rel=0.1)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"refractory_ms": 1500}, ["fired", "refractory", "fired", "too late"]),
        ({"max_dose_mj_mm2": 0.1}, ["fired", "fired", "dose cap", "dose cap"]),
        ({"sham_share": 1}, ["sham", "sham", "sham", "too late"]),
        ({"trigger_per_ms": 1000}, []),
    ],
)
def test_the_rules_hold_pulses_back(params, expected, rig, witness, tmp_path):
    file, seen = one_cell(rig, witness, [0.5, 1.3, 2.2, 3.92])
    run = start(plan("closed-loop", file, LOOP | params), tmp_path, opener=seen)
    assert [decision for decision in decisions(run) if decision != "blanked"] == expected
    assert len(seen.flashes) == expected.count("fired")


def test_the_dose_cap_holds_through_a_pause_and_a_resume(rig, witness, tmp_path):
    class Pausing(Control):
        def show_progress(self, progress):
            if progress.paused:
                held.append(seen.is_dark())
                threading.Timer(0.02, self.pause.clear).start()

    def interrupt(seen):
        if len(seen.flashes) == 1 and not held:
            control.pause.set()
        if len(seen.flashes) == 2:
            control.abort.set()

    control, held = Pausing(), []
    file, seen = one_cell(rig, witness, [0.5, 1.5, 2.5, 3.3], interrupt)
    with pytest.raises(RunAborted):
        start(plan("closed-loop", file, LOOP | {"max_dose_mj_mm2": 0.15}), tmp_path, control, seen)
    assert set(held) == {True} and seen.ends_dark
    run = carry_on(tmp_path, opener=seen)
    assert len(seen.flashes) == 3 and decisions(run)[-1] == "dose cap"
    assert analyze_run(run).numbers["pulses_fired"] == 3


@pytest.mark.parametrize(
    ("params", "cause"), [({"watched_roi": 9}, "no ROI 9"), ({"max_dose_mj_mm2": 0.01}, "one pulse gives")]
)
def test_bad_plans_are_refused(params, cause, rig):
    with pytest.raises(BadInput, match=cause):
        plan("closed-loop", rig(), LOOP | params)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), max_size=40), st.integers(1, 6), st.integers(1, 50))
def test_the_first_burst_is_found_however_events_are_batched(times_us, needed, batch_us):
    times_us = np.sort(np.array(times_us, int))
    events = Events(times_us, 0 * times_us, 0 * times_us, times_us >= 0)
    detector = BurstDetector(np.ones((1, 1), bool), needed, 25)
    found = (
        detector.burst_us(events.between(t, t + batch_us), t + batch_us - 1) for t in range(0, 301, batch_us)
    )
    expected = [t for t in times_us if ((times_us > t - 25) & (times_us <= t)).sum() >= needed]
    assert next((t for t in found if t is not None), None) == (expected[0] if expected else None)
