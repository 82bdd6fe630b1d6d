import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from evrig.analysis import StoredResult
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.specimens import specimen_settings
from evrig.protocols import run
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import open_recording
from evrig.recordings.roi_files import write_imagej

START, STOP = (8, 12), (88, 50)
OFF_THE_VESSEL = (5, 58, 60, 60)


@pytest.mark.parametrize(
    ("speed_mm_s", "how"),
    [
        (0.2, {"step_ms": 2}),
        (-1.3, {"step_ms": 0.5, "noise_hz": 100}),
        (2.5, {"tick_us": 1000}),
        (-10, {"step_ms": 0.1}),
    ],
)
def test_speed_is_signed_by_the_line(scenes, event_file, lines_file, result_of, speed_mm_s, how):
    vessel = scenes.vessel(START, STOP, lambda time_ms: speed_mm_s * time_ms)
    events = event_file([vessel], 400 * how.get("step_ms", 0.25), **how)
    lines = lines_file((*START, *STOP), (*STOP, *START), OFF_THE_VESSEL)
    result = result_of("flow", events, lines=lines, um_per_px=1)
    velocity = pd.DataFrame(result.tables["velocity"]).groupby("line")
    assert velocity.speed_mm_s.mean().tolist()[:2] == pytest.approx([speed_mm_s, -speed_mm_s], rel=0.02)
    assert velocity.speed_mm_s.count()[3] == 0
    assert velocity.confidence.mean()[1] > 0.3 > velocity.confidence.max()[3]
    assert "line 3" in result.notes[0]


def test_evenly_spaced_cells_do_not_alias(scenes, event_file, lines_file, result_of):
    vessel = scenes.vessel(START, STOP, lambda time_ms: 8 * time_ms, spacing_um=10, jitter=0)
    result = result_of("flow", event_file([vessel], 50, 0.1), lines=lines_file((*START, *STOP)), um_per_px=1)
    assert result.tables["velocity"]["speed_mm_s"] == pytest.approx(8, rel=0.02)


def test_pulse_flux_and_a_reversal_are_followed(scenes, event_file, lines_file, result_of):
    def pulsing_um(time_ms):
        return time_ms + 0.2 * np.sin(2 * np.pi * 0.007 * time_ms) / (2 * np.pi * 0.007)

    vessels = [
        scenes.vessel((0, 15), (1, 15), pulsing_um),
        scenes.vessel((0, 45), (1, 45), lambda time_ms: 0.8 * min(time_ms, 1400 - time_ms)),
    ]
    lines = lines_file((5, 15, 90, 15), (5, 45, 90, 45))
    result = result_of("flow", event_file(vessels, 1400, 1), lines=lines, um_per_px=1)
    pulsing, turning = result.tables["vessels"].itertuples()
    assert (pulsing.pulse_hz, pulsing.pulsatility) == pytest.approx((7, 0.2), rel=0.1)
    assert pulsing.flux_cells_s == pytest.approx(1000 / 16, rel=0.06)
    velocity = pd.DataFrame(result.tables["velocity"]).set_index("line")
    time_s, speed = velocity.time_s[1][1:-1], velocity.speed_mm_s[1][1:-1]
    assert np.diff(time_s) == pytest.approx(0.01)
    assert speed.to_numpy() == pytest.approx(1 + 0.2 * np.cos(2 * np.pi * 7 * time_s.to_numpy()), abs=0.05)
    away = velocity.loc[2].query("abs(time_s - 0.7) > 0.04")
    assert away.speed_mm_s.to_numpy() == pytest.approx(0.8 * np.sign(0.7 - away.time_s.to_numpy()), rel=0.03)
    assert np.isnan(turning.pulse_hz)


def test_a_polyline_follows_a_bend(scenes, event_file, result_of, tmp_path):
    legs = (
        scenes.vessel((8, 8), (48, 38), lambda time_ms: 2 * time_ms),
        scenes.vessel((8, 68), (48, 38), lambda time_ms: 2 * time_ms),
    )
    write_imagej(tmp_path / "bend.roi", lines=[[(8, 8), (48, 38), (88, 8)]])
    events = event_file([lambda time_ms: np.where(scenes.x < 48, *(leg(time_ms) for leg in legs))], 80)
    (vessel,) = (
        result_of("flow", events, lines=tmp_path / "bend.roi", um_per_px=1).tables["vessels"].itertuples()
    )
    assert (vessel.speed_mm_s, vessel.length_um) == pytest.approx((2, 100), rel=0.02)


@pytest.mark.parametrize("what", ["noise", "flicker", "blotches"])
def test_nothing_that_does_not_flow_gets_a_speed(scenes, event_file, lines_file, result_of, what):
    still = scenes.vessel(START, STOP, lambda time_ms: 0)(0)
    blotches = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(301, 64, 96)), (6, 2, 2))
    lights = {
        "noise": lambda time_ms: still,
        "flicker": lambda time_ms: (1 + still) * (1 + 0.9 * np.sin(time_ms / 3)),
        "blotches": lambda time_ms: np.exp(40 * blotches[int(time_ms)]),
    }
    events = event_file([lights[what]], 300, 1, noise_hz=20)
    for lines in (lines_file((*START, *STOP), (10, 30, 40, 30)), None):
        result = result_of("flow", events, lines=lines, um_per_px=1)
        assert result.numbers["flowing_lines"] == 0
        assert np.isnan(result.tables["velocity"]["speed_mm_s"]).all()


def test_a_stack_with_dropped_frames(scenes, result_of, tmp_path):
    vessel = scenes.vessel(START, STOP, lambda time_ms: -0.6 * time_ms)
    times_s = np.delete(np.arange(120), [20, 21, 70]) * 0.005
    frames = np.random.default_rng(0).poisson([100 + 100 * vessel(1000 * time_s) for time_s in times_s])
    stated = {"axes": "TYX", "PhysicalSizeX": 0.5, "Plane": {"DeltaT": times_s.tolist()}}
    tifffile.imwrite(tmp_path / "stack.ome.tif", frames.astype(np.uint16), metadata=stated)
    (found,) = result_of("flow", tmp_path / "stack.ome.tif").tables["vessels"].itertuples()
    assert found.speed_mm_s == pytest.approx(0.3, rel=0.02)
    assert found.x0 > found.x1  # it points downstream


def test_a_real_line_scan_gives_its_labs_speed(shared_data, evrig, tmp_path):
    scan = shared_data / "frames" / "20250722_A89_0003.tif"
    refused = evrig("analyze", "flow", scan, "--set", "um_per_px=0.45", "--out", tmp_path)
    assert refused.status == 2 and "line_ms" in refused.err
    evrig("analyze", "flow", scan, "--set", "um_per_px=0.45", "--set", "line_ms=1.11397", "--out", tmp_path)
    theirs = pd.read_csv(scan.with_name(f"{scan.stem}_radon.csv")).velocity_mm_s
    assert StoredResult(tmp_path).table("velocity").speed_mm_s.median() == pytest.approx(
        theirs.median(), rel=0.05
    )


@pytest.mark.parametrize(
    ("line", "values", "cause"),
    [
        ((*START, *STOP), {}, "give um_per_px"),
        ((200, 200, 300, 300), {"um_per_px": 1}, "line 1 has 0 px inside"),
        ((5, 5, 8, 5), {"um_per_px": 1}, "a speed needs 8"),
        ((0, 0, 1e12, 0), {"um_per_px": 1}, "past the limit"),
        ((*START, *STOP), {"um_per_px": 1, "line_ms": 1}, "holds events"),
        ((*START, *STOP), {"um_per_px": 1, "show_from_s": 5}, "show_from_s"),
    ],
)
def test_bad_input_names_its_cause(event_file, lines_file, result_of, line, values, cause):
    with pytest.raises(BadInput, match=cause):
        result_of("flow", event_file([], 20, 5), lines=lines_file(line), **values)


@pytest.mark.parametrize("stop_s", [0.0001, 0.003, 0.012])
def test_a_very_short_recording_gives_no_speed(scenes, event_file, lines_file, result_of, stop_s):
    recording = open_recording(event_file([scenes.vessel(START, STOP, lambda time_ms: 2 * time_ms)], 15))
    for lines in (lines_file((*START, *STOP)), None):
        speeds = (
            result_of("flow", recording.cut(0, stop_s), lines=lines, um_per_px=1).tables["vessels"].speed_mm_s
        )
        assert speeds.isna().all()


def test_a_virtual_run_finds_the_network_and_agrees_with_the_frames(tmp_path):
    specimen = {
        "kind": "vessels",
        "generations": 2,
        "length_um": 45,
        "speed_mm_s": 0.9,
        "stall_s": (0.7, 0.9),
    }
    changes = {
        "event_camera": {"width": 200, "height": 180, "mirrored": True, "rotation_deg": 100},
        "frame_camera": {"width": 256, "height": 256},
        "simulation": {"seed": 5, "specimen": specimen},
        "projector": None,
    }
    values = {"analysis": "flow", "duration_s": 1, "frame_rate_hz": 150}
    result = StoredResult(
        run("record", load_rig("virtual", changes), values, tmp_path).path / "analysis/flow"
    )
    vessels = result.table("vessels")
    trunk, *branches = vessels.speed_mm_s.sort_values(ascending=False)
    assert len(branches) == 2
    assert (trunk, sum(branches)) == pytest.approx((0.9, 0.9), rel=0.02)
    assert result.numbers["pulse_hz"] == pytest.approx(specimen_settings(specimen).pulse_hz, abs=0.2)
    assert result.table("stalls").to_numpy()[:, 1:] == pytest.approx(np.array([[0.7, 0.9]]), abs=0.03)
    assert result.numbers["agreement_r2"] > 0.98
    assert result.numbers["agreement_slope"] == pytest.approx(1, abs=0.03)
    assert len(result.table("regions")) == 3
    assert not result.summary.notes
    titles = " ".join(figure.title for figure in result.figures())
    for panel in ("sCMOS", "Accumulated", "deviation", "10 ms", "1 ms", "Kymograph", "passages", "Agreement"):
        assert panel in titles


@pytest.mark.parametrize(("um_per_px", "speed_mm_s", "columns"), [(2, 0.2, 80), (0.2, 2, 28)])
def test_coarse_pixels_and_short_lines_give_no_bias(
    scenes, event_file, lines_file, result_of, um_per_px, speed_mm_s, columns
):
    scenes.x, scenes.y = scenes.x * um_per_px, (scenes.y - 30) * um_per_px
    vessel = scenes.vessel((0, 0), (1, 0), lambda time_ms: speed_mm_s * time_ms)
    events = event_file([vessel], 100 / speed_mm_s, 0.5 / speed_mm_s)
    result = result_of("flow", events, lines=lines_file((5, 30, 5 + columns, 30)), um_per_px=um_per_px)
    assert result.tables["vessels"].speed_mm_s[0] == pytest.approx(speed_mm_s, rel=0.02)


@pytest.mark.parametrize(("analysis", "table"), [("flow", "velocity"), ("beads", "tracks")])
def test_a_file_with_nothing_to_see_still_gets_its_table(event_file, evrig, tmp_path, analysis, table):
    done = evrig(
        "analyze", analysis, event_file([], 100, 5), "--set", "um_per_px=1", "--out", tmp_path / "out"
    )
    assert done.status == 0 and "No " in done.err
    assert StoredResult(tmp_path / "out").table(table).speed_mm_s.empty


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_frames_that_are_too_slow_give_no_wrong_speed(result_of, tmp_path, rate_hz):
    random = np.random.default_rng(2)
    vessels = specimen_settings({"kind": "vessels", "spacing_um": 10, "speed_mm_s": 2}).build(random)
    frames = random.poisson([20 * vessels.emission(frame / rate_hz, np.float32(1)) for frame in range(60)])
    tifffile.imwrite(tmp_path / "stack.tif", frames.astype(np.uint16))
    result = result_of(
        "flow", tmp_path / "stack.tif", {"frame_rate_hz": rate_hz}, um_per_px=vessels.um_per_px
    )
    for speed_mm_s in result.tables["vessels"].speed_mm_s.dropna():
        assert any(speed_mm_s == pytest.approx(branch.speed_mm_s, rel=0.05) for branch in vessels.branches)
    assert "frame" in result.notes[-1]


@pytest.mark.parametrize(
    ("speed_mm_s", "jitter", "fastest_mm_s", "is_given"),
    [
        (0.9, 0.1, 10, False),
        (0.9, 0, 10, False),
        (0.1, 0, 10, False),
        (0.1, 0, 0.3, True),
        (0.1, 0.3, 10, True),
    ],
)
def test_frames_give_a_speed_only_if_no_faster_flow_looks_the_same(
    scenes, lines_file, result_of, tmp_path, speed_mm_s, jitter, fastest_mm_s, is_given
):
    """At 50 Hz and 0.9 mm/s, each cell lands where one at 0.1 mm/s would."""
    vessel = scenes.vessel(START, STOP, lambda time_ms: speed_mm_s * time_ms, jitter=jitter)
    frames = np.random.default_rng(0).poisson([100 + 100 * vessel(20 * frame) for frame in range(60)])
    tifffile.imwrite(tmp_path / "stack.tif", frames.astype(np.uint16))
    values = {"um_per_px": 1, "lines": lines_file((*START, *STOP)), "fastest_mm_s": fastest_mm_s}
    result = result_of("flow", tmp_path / "stack.tif", {"frame_rate_hz": 50}, **values)
    if is_given:
        assert result.numbers["mean_speed_mm_s"] == pytest.approx(speed_mm_s, rel=0.03) and not result.notes
    else:
        assert np.isnan(result.tables["velocity"]["speed_mm_s"]).all() and "aliased" in result.notes[0]
