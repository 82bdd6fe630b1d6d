import threading

import numpy as np
import pytest
import tifffile

from evrig.protocols import Control
from evrig.protocols.control import RunAborted
from evrig.protocols.runner import carry_on, plan, start
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.roi_files import read_masks, write_imagej

QUICK = {"pulse_ms": 100, "period_ms": 200, "repeats": 2}
IN_TURN = [(1,), (2,), (3,)] * 2
LOOK_MJ_MM2 = 0.01


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, IN_TURN),
        ({"step_s": 1.9, "cameras": "frames"}, IN_TURN),
        ({"order": "simultaneous", "shams": 1, "waveform": "sine"}, [(1, 2, 3), ()] * 2),
        ({"groups": [3, [1, 2]], "period_ms": 150}, [(3,), (1, 2)] * 2),
    ],
)
def test_rois_are_lit_as_asked_and_patterns_change_in_the_dark(
    params, expected, rig, witness, discs, tmp_path
):
    seen, planned = witness(), plan("stimulate", rig(), {"rois": discs} | QUICK | params)
    run = start(planned, tmp_path, opener=seen)
    assert seen.lit_discs() == expected
    assert not seen.changed_while_lit and seen.ends_dark and not run.info()["problems"]
    assert planned.dose_mj_mm2 == pytest.approx(len(expected) * 0.5 * 0.1 / 2 + LOOK_MJ_MM2)


def test_a_shuffled_order_lights_each_roi_once_in_each_repeat(rig, witness, discs, tmp_path):
    seen = witness()
    start(plan("stimulate", rig(), {"rois": discs, "order": "shuffled"} | QUICK), tmp_path, opener=seen)
    lit = seen.lit_discs()
    assert lit != IN_TURN and sorted(lit[:3]) == sorted(lit[3:]) == IN_TURN[:3]


def test_amplitudes_and_a_waveform_of_ones_own(rig, witness, discs, tmp_path):
    (tmp_path / "shape.csv").write_text("level\n1\n0.5\n0.25\n0.25\n")
    write_imagej(tmp_path / "rois.zip", read_masks(discs, (96, 128)))
    params = {"rois": tmp_path / "rois.zip", "amplitudes": [1, 0.5, 0.2], "repeats": 1}
    seen, params = witness(), QUICK | params | {"waveform": "samples", "samples": tmp_path / "shape.csv"}
    planned = plan("stimulate", rig(), params)
    start(planned, tmp_path / "run", opener=seen)
    mirrors = np.array([pattern.sum() for _, pattern in seen.flashes])
    assert mirrors / mirrors[0] == pytest.approx([1, 0.5, 0.2], abs=0.03)
    assert planned.first_timeline.current_a(0.5 + np.array([-0.01, 0.01, 0.03, 0.09, 0.11])) == pytest.approx(
        [0, 0.1, 0.05, 0.025, 0]
    )


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"period_ms": 200}, "period_ms must exceed pulse_ms"),
        ({"groups": [4]}, "names ROI 4"),
        ({"amplitudes": [1, 1]}, "2 values for 3 ROIs"),
        ({"amplitudes": [1, 1, 2]}, "up to 1"),
        ({"excitation_mw_mm2": 500}, "outside the limit"),
        ({"repeats": 1000}, "past the rig's limit"),
        ({"repeats": 50_000}, "100000 is the most"),
    ],
)
def test_bad_plans_are_refused(params, cause, rig, discs):
    with pytest.raises(BadInput, match=cause):
        plan("stimulate", rig(limits={"max_dose_mj_mm2": 100}), {"rois": discs} | params)


def test_a_roi_out_of_reach_is_refused(rig, tmp_path):
    labels = np.zeros((96, 128), np.uint8)
    labels[40:50, 60:70], labels[:8, :8] = 1, 7
    tifffile.imwrite(tmp_path / "rois.tif", labels)
    with pytest.raises(BadInput, match="ROI 7 is out of the DMD's reach"):
        plan("stimulate", rig(), {"rois": tmp_path / "rois.tif"})


@pytest.mark.parametrize(
    "stop_s", [0.2, 0.72, 0.82, 1.52]
)  # before any pulse, in one, between two, in the last
def test_resume_fires_each_pulse_that_is_left_once(stop_s, rig, witness, discs, tmp_path):
    control = Control()
    seen = witness(lambda seen: seen.recorded_s >= stop_s and control.abort.set())
    with pytest.raises(RunAborted):
        start(plan("stimulate", rig(), {"rois": discs} | QUICK), tmp_path, control, seen)
    assert seen.ends_dark
    assert carry_on(tmp_path, opener=seen).status == "complete"
    assert seen.lit_discs() == IN_TURN and seen.ends_dark


def test_after_a_crash_no_pulse_of_the_cut_step_is_trusted_to_be_unfired(rig, witness, discs, tmp_path):
    control = Control()
    seen = witness(lambda seen: seen.recorded_s >= 0.6 and control.abort.set())
    with pytest.raises(RunAborted):
        start(plan("stimulate", rig(), {"rois": discs, "step_s": 1.9} | QUICK), tmp_path, control, seen)
    journal = tmp_path / "journal.jsonl"  # as a crash leaves it, with the timing device playing on
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-2]))
    carry_on(tmp_path, opener=seen)
    assert seen.lit_discs() == [(1,), (2,), (3,)]  # pulses 1, 5 and 6


@pytest.mark.parametrize("then", ["go on", "abort"])
def test_a_pause_lets_the_pulse_end_and_holds_the_rest_in_darkness(then, rig, witness, discs, tmp_path):
    held = []

    class Pausing(Control):
        def show_progress(self, progress):
            if progress.paused:
                held.append((len(seen.flashes), seen.is_dark()))
                threading.Timer(0.05, self.pause.clear if then == "go on" else self.abort.set).start()

    control = Pausing()
    seen = witness(lambda seen: len(seen.flashes) == 2 and not held and control.pause.set())
    planned = plan("stimulate", rig(), {"rois": discs} | QUICK)
    if then == "go on":
        run = start(planned, tmp_path, control, seen)
    else:
        with pytest.raises(RunAborted):
            start(planned, tmp_path, control, seen)
        run = carry_on(tmp_path, repeat_stimuli=True, opener=seen)
    assert set(held) == {(2, True)} and seen.lit_discs() == IN_TURN
    before_mj_mm2 = next(entry["dose_mj_mm2"] for entry in run.journal() if entry.get("name") == "lamp dose")
    assert run.record.dose_mj_mm2 - before_mj_mm2 == pytest.approx(planned.dose_mj_mm2 - LOOK_MJ_MM2)


def test_a_lamp_counts_towards_the_limit_before_any_pulse(rig, witness, discs, tmp_path):
    file, seen, params = rig(limits={"max_dose_mj_mm2": 0.5}), witness(), {"rois": discs} | QUICK
    with pytest.raises(BadInput, match="past the rig's limit"):
        plan("stimulate", file, params | {"lamp_mw_mm2": 0.45})
    with pytest.raises(EvrigError, match="past the rig's limit"):
        start(plan("stimulate", file, params), tmp_path, opener=seen)
    assert not seen.flashes


@pytest.mark.parametrize("tissue", [{"depth_um": 0}, {"width_um": 60, "height_um": 50}])
def test_tissue_without_cells_is_not_lit(tissue, rig, witness, tmp_path):
    seen = witness()
    with pytest.raises(EvrigError, match="no cell was found"):
        start(plan("stimulate", rig(settings={"cells": 0} | tissue)), tmp_path, opener=seen)
    assert not seen.flashes
