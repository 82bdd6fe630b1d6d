import numpy as np
import pytest
import tifffile

from evrig.analysis import Picture, StoredResult, analyze
from evrig.analysis.calcium import Calcium, calcium
from evrig.analysis.progress import listener
from evrig.protocols import plan
from evrig.recordings import BadInput, open_recording
from evrig.recordings.roi_files import read_masks, write_imagej


def errors_and_gain(scenes, scene, **values):
    errors = {}
    for method in ("accumulate", "likelihood"):
        result = calcium(scene.recording, Calcium(method=method, rois=scene.rois, **values))
        pccs, gains = scenes.pccs_and_gains(scenes.traces_of(result.tables["traces"]), scene.dff)
        errors[method] = 1 - np.median(pccs)
    return errors, np.median(gains), result


def test_a_paired_run_gives_cells_traces_and_scores(evrig, scenes, culture, tmp_path):
    assert evrig("analyze", "calcium", culture.run.path, "--set", "movie=true", "--out", tmp_path).status == 0
    result = StoredResult(tmp_path)
    traces, cells = result.table("traces"), result.table("cells")
    assert list(traces) == ["time_s", *(f"roi_{number}" for number in range(1, 6))]
    assert traces["time_s"][:2].tolist() == [0.05, 0.15]
    assert scenes.matched_cells(cells, culture.labels) == 5
    assert len(read_masks(tmp_path / "RoiSet.zip", culture.labels.shape)) == 5

    assert result.numbers["registration"] == "the recording's own images"
    assert result.numbers["contrast_from"] == "the camera's nominal"
    pccs = result.table("validation").groupby("method")["pcc"].median()
    assert 1 - pccs["likelihood"] < (1 - pccs["accumulate"]) / 2 < 0.05
    assert 0.9 < result.numbers["median_gain"] < 1.1
    assert result.table("method_tests")["t"][0] > 0

    movie, labels = result.image("dff"), result.image("rois")
    assert movie.shape == (200, 80, 96)
    assert movie[:, labels == 1].mean(axis=1) == pytest.approx(traces["roi_1"], abs=0.02)
    first = result.figures()[0]
    assert isinstance(first, Picture)
    assert (first.linked_tables, first.edits, len(first.outlines)) == (["traces", "scmos_traces"], "rois", 5)


def test_traces_bands_and_transients_match_the_truth(scenes, culture):
    errors, gain, result = errors_and_gain(scenes, culture)
    assert errors["likelihood"] < errors["accumulate"] / 4
    assert 0.9 < gain < 1.1
    assert "motion" not in result.tables
    traces, sds = (scenes.traces_of(result.tables[name]) for name in ("traces", "traces_sd"))
    assert np.mean(np.abs(traces - culture.dff) < 2 * sds) > 0.85
    assert np.median(sds) < 0.02

    found, truth = result.tables["transients"], culture.truth
    gaps_s = np.abs(found["onset_s"][:, None] - truth["onsets_s"])
    gaps_s[found["roi"][:, None] != truth["cells"] + 1] = np.inf
    assert np.mean(gaps_s.min(axis=1) < 0.1) > 0.9
    assert np.mean(gaps_s.min(axis=0)[(truth["onsets_s"] > 0.5) & (truth["onsets_s"] < 19)] < 0.1) > 0.8
    nearest = gaps_s.argmin(axis=1)
    sizes = truth["sizes"][nearest] * truth["dffs"][truth["cells"][nearest]]
    assert np.median(found["amplitude_dff"] / sizes) == pytest.approx(1, abs=0.25)
    assert np.nanmedian(found["decay_s"] / truth["decays_s"][found["roi"] - 1]) == pytest.approx(1, abs=0.2)


def test_noise_events_that_reset_their_pixel_are_learnt(scenes, simulate):
    scene = simulate({}, 22, sensor={"noise": 0.003, "reset_noise_hz": 0.4, "off_scale": 1.15})
    errors, _, result = errors_and_gain(scenes, scene)
    assert errors["likelihood"] < errors["accumulate"] / 2
    assert result.numbers["noise_events_hz_per_pixel"] == pytest.approx(0.4, rel=0.3)


def test_noise_events_that_reset_nothing_are_passed_over(scenes, culture):
    errors, gain, _ = errors_and_gain(scenes, scenes.with_stray_events(culture, 0.4))
    assert errors["likelihood"] < 0.7 * errors["accumulate"]
    assert 0.85 < gain < 1.15


def test_frames_correct_a_wrong_contrast_and_say_so(scenes, simulate):
    _, gain, result = errors_and_gain(
        scenes, simulate({}, 23, sensor={"contrast_scale": 1.25}, cameras="both")
    )
    assert 0.9 < gain < 1.1
    assert result.numbers["contrast"] == pytest.approx(1.13**1.25 - 1, rel=0.1)
    assert "no independent check" in " ".join(result.notes)


def test_without_frames_the_band_covers_a_wrong_contrast(scenes, simulate):
    scene = simulate({}, 27, 10, sensor={"contrast_scale": 1.2})
    inside = []
    for contrast in (None, 0.13):
        tables = calcium(scene.recording, Calcium(rois=scene.rois, contrast=contrast)).tables
        traces, sds = (scenes.traces_of(tables[name]) for name in ("traces", "traces_sd"))
        inside.append(np.mean((np.abs(traces - scene.dff) < 2 * sds)[scene.dff > 0.1]))
    assert inside[0] > 0.85 > 0.5 > inside[1]


def test_cells_that_fire_late_in_a_long_recording_are_found_once(scenes, culture, monkeypatch):
    monkeypatch.setattr("evrig.analysis.calcium.cells.MOST_VALUES", 0)
    monkeypatch.setattr("evrig.analysis.calcium.cells.LEAST_BINS", 34)
    cells = calcium(culture.recording, Calcium(method="accumulate", compare=())).tables["cells"]
    assert scenes.matched_cells(cells, culture.labels) == len(cells["roi"]) == 5


def test_motion_and_the_global_signal_are_taken_out(scenes, simulate):
    scene = simulate({"kind": "cortex"}, 24)
    errors, _, result = errors_and_gain(scenes, scene)
    assert errors["likelihood"] < errors["accumulate"]
    motion, true = result.tables["motion"], scene.truth["shifts_px"]
    found = np.column_stack([motion["x_px"], motion["y_px"]]).reshape(-1, 2, 2).mean(axis=1)
    assert (found - true).std(axis=0).max() < 0.5 * true.std(axis=0).min()
    raw, local = (
        1 - np.median(scenes.pccs_and_gains(scenes.traces_of(result.tables[name]), own)[0])
        for own in [scene.truth["own"] - scene.truth["own"].mean(axis=1, keepdims=True)]
        for name in ("traces", "global_subtracted")
    )
    assert local < raw / 2


def test_voltage_spikes_are_timed_to_a_millisecond(simulate):
    specimen = {"kind": "voltage", "cells": 2, "width_um": 45, "height_um": 40, "firing_hz": 12}
    scene = simulate(specimen, 25, 0.8, rate_hz=1000)
    spikes, truth = calcium(scene.recording, Calcium(rate_hz=1000)).tables["spikes"], scene.truth
    true_s = truth["onsets_s"][(truth["onsets_s"] > 0.06) & (truth["onsets_s"] < 0.79)]
    gaps_s = np.abs(spikes["time_s"][:, None] - true_s)
    assert set(spikes["roi"]) == {1, 2}
    assert np.mean(gaps_s.min(axis=0) < 0.001) > 0.9
    assert len(spikes["roi"]) <= len(true_s) + 3


def test_overlapping_cells_are_demixed(scenes, event_file, tmp_path):
    """From ideal pixels with no noise and no leak, which is not how the virtual camera works."""
    times_s, (y, x) = np.arange(4000) / 200, np.indices((24, 36))
    masks = [np.hypot(x - middle, y - 12) <= 7 for middle in (14, 21)]
    ages_s = [times_s - np.array(onsets_s)[:, None] for onsets_s in ((2, 9, 15), (5, 12, 17))]
    own = np.array(
        [0.7 * np.sum((1 - np.exp(-age.clip(0) / 0.1)) * np.exp(-age.clip(0)), axis=0) for age in ages_s]
    )
    random, events = np.random.default_rng(0), []
    steps = np.log(1.13) * random.lognormal(0, 0.1, x.shape)
    reference = steps * random.uniform(-1, 1, x.shape)
    for time_s, level in zip(times_s, np.log1p(np.tensordot(own.T, masks, 1)), strict=True):
        fired = np.abs(level - reference) >= steps
        events += [
            (time_s, *each) for each in zip(x[fired], y[fired], (level > reference)[fired], strict=True)
        ]
        reference += fired * steps * np.sign(level - reference)
    path = event_file(*np.transpose([(0, 0, 0, 1), *events, (20, 35, 23, 1)]))
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 33))
    outlines = [np.column_stack([middle + 7 * circle.real, 12 + 7 * circle.imag]) for middle in (14, 21)]
    write_imagej(tmp_path / "rois.zip", outlines)
    result = calcium(open_recording(path), Calcium(rois=tmp_path / "rois.zip", contrast=0.13))
    truth = own.reshape(2, -1, 20).mean(axis=2)
    mixed, demixed = (
        scenes.pccs_and_gains(
            scenes.traces_of(result.tables[name]), truth - truth.mean(axis=1, keepdims=True)
        )[0]
        for name in ("traces", "demixed")
    )
    assert mixed.max() < 0.95 < demixed.min()


@pytest.mark.parametrize("count", [40, 150_000])
def test_noise_has_no_cells_and_supports_no_trace(event_file, tmp_path, count):
    random = np.random.default_rng(count)
    path = event_file(random.uniform(0, 30, count), *random.integers([[64], [48], [2]], size=(3, count)))
    recording = open_recording(path, {"width": 64, "height": 48})
    result = calcium(recording, Calcium())
    assert list(result.tables["traces"]) == ["time_s"]
    assert "No cell was found" in " ".join(result.notes)
    assert "0.13 is assumed" in " ".join(result.notes)

    tifffile.imwrite(tmp_path / "rois.tif", np.pad(np.full((12, 12), 7, np.uint8), ((9, 27), (9, 43))))
    result = calcium(recording, Calcium(rois=tmp_path / "rois.tif"))
    assert "Too few events" in " ".join(result.notes)
    assert np.isfinite(result.tables["traces"]["roi_7"]).all()
    assert result.numbers["transients"] == 0


def test_progress_rises_and_can_cancel(culture):
    seen = []

    def listen(share):
        seen.append(share)
        if len(seen) == 3:
            raise KeyboardInterrupt

    token = listener.set(listen)
    with pytest.raises(KeyboardInterrupt):
        calcium(culture.recording, Calcium(rois=culture.rois))
    listener.reset(token)
    assert seen == sorted(set(seen))


def test_bad_input_names_its_cause(culture, tmp_path):
    with pytest.raises(BadInput, match="rate_hz"):
        calcium(culture.recording, Calcium(rate_hz=0.1))
    with pytest.raises(BadInput, match="rate_hz"):
        plan("record", "virtual", {"analysis": "calcium", "duration_s": 0.2})
    tifffile.imwrite(tmp_path / "small.tif", np.ones((8, 8), np.uint8))
    with pytest.raises(BadInput, match=r"small\.tif"):
        calcium(culture.recording, Calcium(rois=tmp_path / "small.tif"))


def test_a_real_movie_is_seen_through_the_event_camera(scenes, shared_data, tmp_path):
    movie = {
        "kind": "movie",
        "file": str(shared_data / "frames" / "endoscope_gcamp6f_crop.tif"),
        "um_per_px": 0.7,
    }
    labels = np.pad(np.kron([[1, 2], [3, 4]], np.ones((16, 16), int)), 16)
    scene = scenes.simulate(tmp_path, scenes.scene_rig(movie, 26, (72, 72)), 20, labels=labels)
    errors, _, _ = errors_and_gain(scenes, scene)
    assert errors["likelihood"] < 0.8 * errors["accumulate"]


def test_the_light_coming_on_is_no_transient_under_modulated_light_either(simulate):
    scene = simulate({}, 23, duration_s=2, waveform="sine", frequency_hz=5, dff=0.5)
    assert analyze("calcium", scene.run, {"method": "accumulate"}).numbers["settled_s"] > 0.05
