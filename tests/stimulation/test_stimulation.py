from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.signal import detrend

from evrig.analysis import analyze
from evrig.analysis.engine import analyze_run
from evrig.analysis.kernels.affine import map_points
from evrig.analysis.kernels.significance import holm
from evrig.analysis.stimulation.images import sd_images
from evrig.analysis.stimulation.trials import p_of_rise
from evrig.instruments.virtual.frame_camera import VirtualScmos
from evrig.protocols import Control
from evrig.protocols.control import RunAborted
from evrig.protocols.runner import RunFailed, carry_on, plan, start
from evrig.recordings.run import Run

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def found(rig, witness, tmp_path_factory):
    """The paper's protocol, on cells that it finds itself."""
    seen = witness()
    planned = plan("stimulate", rig(), {"cells": 4, "repeats": 4})
    return analyze_run(start(planned, tmp_path_factory.mktemp("run"), opener=seen)), seen


def matrix(result, name="crosstalk"):
    return result.table(name).filter(like="roi_").to_numpy()


def test_found_rois_are_cells(found):
    result, seen = found
    to_sensor = np.linalg.inv(seen.views["event_camera"].to_um)
    cells = map_points(to_sensor, [(cell.x_um, cell.y_um) for cell in seen.bench.specimen.cells])
    centres = result.table("rois")[["x", "y"]].to_numpy()
    assert len(centres) == 4 and np.linalg.norm(centres[:, None] - cells, axis=-1).min(axis=1).max() < 1.5


def test_crosstalk_is_the_specimens_scattering(found):
    result, seen = found
    organoid, view, labels = seen.bench.specimen, seen.bench.specimen_view(0), result.image("rois")
    masks = [view.sees(labels == number, seen.views["event_camera"]) for number in range(1, 5)]
    resting = organoid.scatter(organoid.fluorophore)
    lit = np.maximum(masks, 0.001)  # dark mirrors pass a thousandth
    lights = [organoid.scatter(organoid.fluorophore * organoid.scatter(shares)) for shares in lit]
    rises = np.array([[(light * mask).sum() / (resting * mask).sum() for mask in masks] for light in lights])
    truth, others = rises / rises.diagonal()[:, None], ~np.eye(4, dtype=bool)
    assert truth[others].max() > 0.08
    assert matrix(result) == pytest.approx(truth, rel=0.1, abs=0.005)
    assert matrix(result)[others].sum() == pytest.approx(truth[others].sum(), rel=0.1)
    assert np.isnan(matrix(result, "crosstalk_events")[others]).all()  # all are under one threshold
    for name in ("crosstalk", "peak_dff_events"):
        assert matrix(result, name).argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert all(0.2 < dff < 0.5 for dff in matrix(result, "peak_dff").diagonal())
    near = result.table("crosstalk_distance")
    assert near["distance_um"].corr(near["crosstalk"], method="spearman") < -0.9


def test_unmixing_takes_the_neighbours_light_away(found):
    result, _ = found
    first_peaks = 6 + 20 * np.arange(4)  # frames at which ROI 1 is brightest
    mixed, unmixed = (matrix(result, name)[first_peaks].mean(axis=0) for name in ("traces", "traces_unmixed"))
    assert np.abs(unmixed[1:]).max() < mixed[1:].max() / 5


def test_pulses_are_on_time_and_their_dose_is_logged(found):
    result, _ = found
    pulses = result.table("pulses")
    assert pulses["roi"].tolist() == [1, 2, 3, 4] * 4 and not pulses["missed"].any()
    assert pulses["planned_s"].to_numpy() == pytest.approx(0.5 + 0.5 * np.arange(16))
    assert pulses["measured_s"].to_numpy() == pytest.approx(pulses["planned_s"], abs=3e-4)
    assert result.table("rois")["dose_mj_mm2"].to_numpy() == pytest.approx(4 * 0.5 * 0.2 / 2, rel=0.1)
    assert result.table("rois")["lamp_dose_mj_mm2"].to_numpy() == pytest.approx(0.45 * 8.5, rel=0.15)


def test_only_light_makes_gfp_respond(found):
    responses = found[0].table("responses").query("significant")
    assert len(responses.query("lit == roi")) == 4 and set(responses["window"]) == {"during"}


def test_without_scattering_or_a_lamp_there_is_no_crosstalk(rig, discs, tmp_path):
    file = rig(settings={"depth_um": 0, "lamp_mw_mm2": 0})
    result = analyze_run(start(plan("stimulate", file, {"rois": discs, "repeats": 1}), tmp_path))
    assert matrix(result) == pytest.approx(np.eye(3), abs=0.01)
    peaks = matrix(result, "peak_dff").diagonal() / result.numbers["frame_share_of_peak"]
    assert all(0.8 < peak < 1 for peak in peaks)  # a ROI loses some light at its rim
    assert np.isnan(matrix(result, "crosstalk_events")).all() and not result.table("pulses")["missed"].any()
    assert any("dark between pulses" in note for note in result.summary.notes)


def test_a_pulse_without_light_or_trigger_is_flagged(rig, witness, discs, tmp_path):
    def faults(seen):
        bench, camera = seen.bench, seen.devices["event_camera"]._device
        bench.current_a = np.zeros_like if 1.35 < seen.recorded_s < 1.55 else bench.timeline_current_a
        lost = {"sync_edges": []} if 0.75 < seen.recorded_s < 0.88 else {}
        camera.observe = lambda stretch: type(camera).observe(camera, replace(stretch, **lost))

    seen, params = witness(faults), {"rois": discs, "repeats": 2, "pulse_ms": 100, "period_ms": 300}
    pulses = analyze_run(start(plan("stimulate", rig(), params), tmp_path, opener=seen)).table("pulses")
    assert pulses["status"].tolist() == ["ok", "no trigger", "ok", "no light", "ok", "ok"]
    assert pulses["missed"].sum() == 2 and pulses["measured_s"].isna().sum() == 1


def test_a_cut_and_resumed_run_is_analysed_as_one(rig, witness, discs, tmp_path):
    control = Control()
    seen = witness(lambda seen: seen.recorded_s >= 1.05 and control.abort.set())
    with pytest.raises(RunAborted):
        start(plan("stimulate", rig(), {"rois": discs, "repeats": 2}), tmp_path, control, seen)
    assert analyze("stimulation", tmp_path).numbers["pulses_fired"] == 2
    result = analyze_run(carry_on(tmp_path))
    pulses = result.table("pulses")
    assert pulses["pulse"].tolist() == [1, 2, 3, 4, 5, 6]
    assert pulses["status"].tolist() == ["ok", "not recorded", "ok", "ok", "ok", "ok"]
    assert matrix(result).argmax(axis=1).tolist() == [0, 1, 2]
    assert result.table("traces_events")["time_s"].is_monotonic_increasing


def test_light_sensitive_cells_answer_after_the_pulse_and_drive_others(rig, witness, tmp_path):
    file, seen = rig("opsin-organoid", {"spontaneous_hz": 0, "connected_share": 1, "cells": 4}), witness()
    params = {
        "cells": 4,
        "repeats": 3,
        "shams": 1,
        "period_ms": 1200,
        "cameras": "frames",
        "order": "shuffled",
    }
    result = analyze_run(start(plan("stimulate", file, params), tmp_path, opener=seen))
    organoid = seen.bench.specimen
    places = map_points(
        np.linalg.inv(seen.views["event_camera"].to_um), [(c.x_um, c.y_um) for c in organoid.cells]
    )
    roi_of = [result.image("rois")[round(y), round(x)] for x, y in places]
    after = result.table("responses").query("window == 'after'").set_index(["lit", "roi"])
    assert set(after["against"]) == {"sham"}
    for cell, roi in enumerate(roi_of):
        driven, link = {roi}, cell
        while (link := organoid.drives.get(link)) is not None:
            driven.add(roi_of[link])
        responses = after.loc[roi]
        assert set(responses.index[responses["dff"] > 0.4 * responses["dff"].max()]) == driven


def test_the_sd_images_are_those_of_blurred_frames(found):
    recording = Run(found[0].summary.source).recordings()[0].cut(0, 2)
    events, levels = recording.read_events(), np.zeros((200, *recording.shape))
    np.add.at(
        levels, ((events.t_us - recording.span_us[0]) // 10_000, events.y, events.x), 2.0 * events.on - 1
    )
    levels = ndimage.gaussian_filter(levels.cumsum(axis=0), (0, 1, 1), mode="constant", truncate=3)
    plain, detrended = sd_images(recording, np.zeros(recording.shape, bool), 100, 1)
    assert np.allclose(plain, levels.std(axis=0), atol=1e-6)
    assert np.allclose(detrended, detrend(levels, axis=0).std(axis=0), atol=1e-6)
    assert found[0].image("reconstruction").shape[0] == 400


@pytest.mark.parametrize("shams", [0, 4])
def test_responses_get_students_or_welchs_p(shams):
    responses, controls = (np.random.default_rng(n).normal(n / 9, n, (n, 3)) for n in (6, shams))
    if shams:
        expected = stats.ttest_ind(responses, controls, equal_var=False, alternative="greater")
    else:
        expected = stats.ttest_1samp(responses, 0, alternative="greater")
    assert p_of_rise(responses, controls) == pytest.approx(expected.pvalue)


def test_saturated_frames_are_left_out(rig, discs, tmp_path):
    params = {"rois": discs, "repeats": 1, "exposure_ms": 90, "excitation_mw_mm2": 8}
    result = analyze_run(start(plan("stimulate", rig(settings={"lamp_mw_mm2": 16}), params), tmp_path))
    assert any("saturates" in note for note in result.summary.notes)
    assert len(result.table("traces")) >= 200  # from the events, at 100 Hz


def test_frames_after_an_unknown_missed_trigger_are_left_out(rig, discs, tmp_path, monkeypatch):
    planned, read = plan("stimulate", rig(), {"rois": discs, "repeats": 1}), VirtualScmos.read
    monkeypatch.setattr(
        VirtualScmos, "read", lambda camera: [(n - (n > 3), image) for n, image in read(camera) if n != 3]
    )
    with pytest.raises(RunFailed, match="which triggers it missed is not known"):
        start(planned, tmp_path)
    result = analyze_run(carry_on(tmp_path))
    assert len(result.table("pulses")) == 3
    assert len(result.table("traces")) >= 200  # from the events, at 100 Hz


def test_holms_correction():
    assert holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005])) == pytest.approx(
        [0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True
    )
