import contextlib
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from evrig.analysis import analyze
from evrig.analysis.sensor.measuring import flicker_hz
from evrig.instruments import Devices, load_rig
from evrig.instruments.virtual.pixels import OFF, ON
from evrig.protocols import runner
from evrig.protocols.checklist import checklist
from evrig.recordings import BadInput, Events, EvrigError, Run, open_recording
from evrig.recordings.sensor_maps import sensor_maps

CAMERA = {"width": 96, "height": 80, "hot_share": 0.001, "dead_share": 0.001, "contrast_scale": 1.2}
QUICK = {"irradiances_uw_mm2": [0.2, 1], "ramp_hz": 1}


def small_rig(name, seed=5, **changes):
    camera = CAMERA | {"off_scale": 0.85} | changes
    frames = {"width": 160, "height": 128}
    tables = {"event_camera": camera, "frame_camera": frames, "simulation": {"seed": seed}}
    return load_rig("virtual", tables | {"name": name, "projector": None})


def acquire(protocol, rig, out, **params):
    truth = SimpleNamespace()

    @contextlib.contextmanager
    def opener(rig):
        with Devices(rig) as devices:
            truth.camera = devices.event_camera._device
            yield devices

    return runner.start(runner.plan(protocol, rig, params), out, opener=opener), truth.camera


def record(rig, out, **params):
    return acquire("record", rig, out, duration_s=0.2, cameras="events", **params)[0].recordings()[0]


def sensor_verdict(rig):
    return next(found.verdict for found in checklist(rig, {}) if found.protocol == "calibrate-sensor")


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    rig = small_rig("calibrated")
    run, camera = acquire("calibrate-sensor", rig, tmp_path_factory.mktemp("sensor"), **QUICK)
    return SimpleNamespace(rig=rig, run=run, camera=camera, maps=sensor_maps(run.recordings()[0]))


def test_the_maps_match_the_sensor(calibrated):
    maps, camera = calibrated.maps, calibrated.camera
    for found, true in ((maps.on, camera.pixels.state[ON]), (maps.off, camera.pixels.state[OFF])):
        assert np.corrcoef(found.ravel(), true.ravel())[0, 1] > 0.97
        assert np.median(found / true) == pytest.approx(1, abs=0.05)
    assert set(np.flatnonzero(maps.hot)) == set(camera.hot_pixels)
    assert set(np.flatnonzero(maps.dead)) == set(camera.dead_pixels)


def test_the_report_gives_speed_and_background_against_light(calibrated):
    result = analyze("sensor", calibrated.run)
    assert result.numbers["verdict"] == "pass"
    dark, dim, bright = result.table("by_irradiance").itertuples()
    assert (dim.bandwidth_hz, bright.bandwidth_hz) == pytest.approx((29.7, 142.6), rel=0.08)
    assert dim.latency_ms > 2 * bright.latency_ms > 0
    assert 0 < dark.background_hz_per_pixel < bright.background_hz_per_pixel


def test_pixels_that_are_not_read_count_for_nothing(calibrated, tmp_path):
    run, _ = acquire("calibrate-sensor", small_rig("region", region=(10, 10, 48, 40)), tmp_path, **QUICK)
    part, whole = (made.record.calibrations["calibrate-sensor"] for made in (run, calibrated.run))
    assert not [failure for failure in part["failures"] if "unmeasured" in failure]
    rates_hz = [made["figures"][0]["by_irradiance"]["background_hz_per_pixel"][-1] for made in (part, whole)]
    assert rates_hz[0] == pytest.approx(rates_hz[1], rel=0.3)


def test_the_dim_rim_of_the_projectors_patch_does_not_lower_the_bandwidth(tmp_path):
    tables = {"event_camera": CAMERA, "frame_camera": {"width": 160, "height": 128}, "name": "patch"}
    rig = load_rig("virtual", tables | {"projector": {"width": 400, "height": 300, "offset_um": (14, -8)}})
    run, _ = acquire("calibrate-sensor", rig, tmp_path, **QUICK, steady_s=0.2)
    by_light = run.record.calibrations["calibrate-sensor"]["figures"][0]["by_irradiance"]
    assert by_light["bandwidth_hz"][1:] == pytest.approx([29.7, 142.6], rel=0.1)


def test_a_run_carries_its_maps_to_another_computer(calibrated, tmp_path, monkeypatch):
    record(calibrated.rig, tmp_path / "run")
    assert (tmp_path / "run/run.json").stat().st_size < 20_000
    shutil.move(tmp_path / "run", tmp_path / "moved")
    monkeypatch.setenv("EVRIG_HOME", str(tmp_path / "elsewhere"))
    recording = Run(tmp_path / "moved").recordings()[0]
    assert np.array_equal(sensor_maps(recording).on, calibrated.maps.on)
    twice_cut = recording.cut(region=(10, 20, 50, 40)).cut(region=(3, 4, 7, 8))
    assert np.array_equal(sensor_maps(twice_cut).off, calibrated.maps.off[24:32, 13:20])
    assert sensor_maps(open_recording(shutil.copy(recording.path, tmp_path))) is None

    next((tmp_path / "moved/calibrations").iterdir()).write_bytes(b"")
    with pytest.raises(BadInput, match="missing or damaged"):
        sensor_maps(recording)


def test_maps_serve_only_their_own_threshold_and_camera(calibrated, tmp_path):
    assert sensor_maps(record(calibrated.rig, tmp_path / "threshold", threshold=7)) is None
    assert sensor_maps(record(small_rig("calibrated", seed=6), tmp_path / "camera")) is None


def test_a_failed_calibration_is_in_the_trend_and_leaves_the_old_one_in_force(calibrated, tmp_path):
    params = QUICK | {"max_hot_share": 0, "steady_s": 0.3}
    assert sensor_verdict(calibrated.rig) == "passed today"
    run, _ = acquire("calibrate-sensor", calibrated.rig, tmp_path / "again", **params)
    assert sensor_verdict(calibrated.rig).startswith("FAILED today: ")
    result = analyze("sensor", run)
    assert (result.numbers["verdict"], result.numbers["used_by_later_runs"]) == ("fail", False)
    assert "hot_share" in result.summary.notes[0]
    assert result.table("trends")["passed"].tolist() == [True, False]
    assert np.array_equal(sensor_maps(record(calibrated.rig, tmp_path / "run")).on, calibrated.maps.on)


def test_a_dim_slide_is_named(calibrated, tmp_path):
    with pytest.raises(EvrigError, match="the slide gives"):
        acquire("calibrate-sensor", calibrated.rig, tmp_path, specimen={"brightness": 0.1})


@pytest.mark.parametrize(("depth", "found"), [(0, None), (0.5, 120)])
def test_room_lamps_are_noticed(depth, found):
    random = np.random.default_rng(0)
    t_us = np.sort(random.integers(10**6, size=20_000))
    on = random.random(len(t_us)) < 0.5 + depth / 2 * np.sin(2 * np.pi * 120e-6 * t_us)
    steady = SimpleNamespace(
        span_us=(0, 10**6),
        metadata=SimpleNamespace(tags={"settle_s": 0}),
        events=lambda *_: [Events(t_us, 0 * t_us, 0 * t_us, on)],
    )
    assert flicker_hz(steady, np.zeros((1, 1), bool)) == found


@pytest.fixture(scope="module")
def sweep(calibrated, tmp_path_factory):
    grid = {"thresholds": [5, 9], "irradiances_uw_mm2": [0.2, 1], "dffs": [0.1, 0.25, 0.5]}
    times = {"duration_s": 0.4, "settle_s": 0.2, "repeats": 1}
    return acquire("characterize", calibrated.rig, tmp_path_factory.mktemp("sweep"), **grid, **times)[0]


def test_characterization_masks_the_stored_hot_pixels(calibrated, sweep):
    hot = analyze("characterization", sweep).image("hot_pixels") > 0
    assert hot[calibrated.maps.hot].all()


def test_the_planner_repeats_what_was_measured_and_never_extrapolates(sweep):
    def plan(**params):
        return analyze("planner", sweep, params).numbers

    table = analyze("characterization", sweep).table("conditions")
    measured = table.query("threshold == 5 and irradiance_uw_mm2 == 1 and set_dff == 0.25").iloc[0]
    strong = plan(dff=measured["dff"], irradiance_uw_mm2=1)
    assert (strong["feasible"], strong["threshold"]) == ("yes", 5)
    assert strong["sbr"] == pytest.approx(measured["sbr"], rel=0.05)
    weak = plan(dff=0.02, irradiance_uw_mm2=0.4, target_sbr=50)
    assert (weak["feasible"], weak["sbr_is"]) == ("no", "upper bound")
    assert plan(dff=3, target_sbr=1e5)["feasible"] == "unknown"
    with pytest.raises(BadInput, match="outside what this run measured"):
        plan(irradiance_uw_mm2=30)


def test_the_planner_fits_the_pixel_and_compares_the_cameras(sweep):
    def plan(**params):
        return analyze("planner", sweep, {"irradiance_uw_mm2": 1, **params})

    fits = plan().table("pixel_model").query("irradiance_uw_mm2 == 1").set_index("threshold")
    assert list(fits["contrast"]) == pytest.approx([0.122, 0.199], rel=0.2)
    assert 0.015 < fits["noise"][5] < 0.04  # the difference of two levels, each with 0.015
    slow, fast = plan(speed_px_s=1).numbers, plan(speed_px_s=2).numbers
    assert slow["better_camera"] == "frames"
    assert fast["events_per_s"] == pytest.approx(2 * slow["events_per_s"])
    scarce = {"speed_px_s": 1e5, "bandwidth_msamples_s": 5}
    assert plan(**scarce, slope_per_px=1e-4).numbers["better_camera"] == "events"
    assert plan(**scarce, slope_per_px=1).numbers["events_pass_bandwidth"]
