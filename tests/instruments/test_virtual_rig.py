import json

import numpy as np
import pytest
from scipy import ndimage

from evrig.analysis import analyze
from evrig.analysis.kernels.binning import count_image
from evrig.instruments import Devices, load_rig
from evrig.instruments.virtual.view import View
from evrig.protocols import plan
from evrig.protocols.runner import start
from evrig.recordings import Events, open_recording


def record(folder, changes=None, **values):
    values = {"duration_s": 0.4, "waveform": "triangle", "exposure_ms": 5} | values
    return start(plan("record", load_rig("virtual", changes), values), folder).recordings()[0]


def test_without_light_or_behind_the_wrong_filter_the_signal_is_gone(tmp_path):
    quiet = {"event_camera": {"hot_share": 0, "leak_hz": 0}}
    lit, dark, filtered = (
        record(tmp_path / name, quiet, **values)
        for name, values in {
            "lit": {},
            "dark": {"excitation_mw_mm2": 0},
            "filtered": {"filter": "RFP"},
        }.items()
    )
    peaks = [next(recording.frames()).image.max() - 100 for recording in (lit, dark, filtered)]
    assert lit.counts.events > 50_000
    assert dark.counts.events < 500
    assert peaks[1] < 25 < peaks[0] / 30
    assert peaks[2] < peaks[0] / 25


@pytest.mark.parametrize(
    ("driver", "shape"), [("virtual-dvxplorer", (480, 640)), ("virtual-imx636", (720, 1280))]
)
def test_each_sensor_has_its_size_its_readout_and_a_clock_of_its_own(tmp_path, driver, shape):
    recording = record(tmp_path, {"event_camera": {"driver": driver, "drift_ppm": 80}}, cameras="events")
    assert recording.shape == shape
    assert recording.simulated
    assert recording.metadata.clock.drift_ppm == pytest.approx(80, abs=5)
    t_us = Events.join(list(recording.events())).t_us
    assert (np.diff(t_us) >= 0).all()
    assert (t_us % 200 == 0).all() == (driver == "virtual-dvxplorer")


@pytest.mark.parametrize(("rotation_deg", "mirrored"), [(2.5, False), (-100, True), (180, False)])
def test_a_view_interpolates_its_source_and_is_dark_beyond_it(rotation_deg, mirrored):
    image = np.random.default_rng(0).random((50, 70), np.float32)
    source, view = View(image.shape, 0.5), View((45, 61), 0.61, rotation_deg, mirrored, (3.01, -2.02))
    y, x = np.indices(view.shape).reshape(2, -1)
    u, v, _ = view.to(source) @ [x, y, np.ones(len(x))]
    assert view.sees(image, source).ravel() == pytest.approx(
        ndimage.map_coordinates(image, [v, u], order=1), abs=1e-4
    )


def test_the_projectors_pattern_stays_in_place_while_the_stage_moves():
    specimen = {"kind": "beads", "per_mm2": 0}
    with Devices(load_rig("virtual", {"simulation": {"specimen": specimen}})) as devices:
        pattern = np.zeros((768, 1024), bool)
        pattern[300:400, 400:600] = True
        devices.projector.show(pattern)
        devices.light.shine(1)
        spots = []
        for x_um in (0, 40):
            devices.stage.move_to(x_um, 0)
            devices.clock.sleep(0.1)
            image = devices.frame_camera.snap()
            spots.append(np.argwhere(image > image.max() / 2))
    assert len(spots[0]) == pytest.approx(100 * 200 * (10.5 / 13) ** 2, rel=0.05)
    assert spots[1].mean(axis=0) == pytest.approx(spots[0].mean(axis=0), abs=0.3)


def test_a_flooded_readout_is_counted(tmp_path):
    recording = record(tmp_path, {"event_camera": {"max_events_per_s": 1e5}}, cameras="events")
    assert any("lost data" in problem for problem in recording.metadata.problems)


@pytest.mark.parametrize("name", ["davis346_demo.aedat4", "vga_triggers_evt3.raw"])
def test_real_files_are_replayed_and_analysed(tmp_path, shared_data, name):
    path = shared_data / "events" / name
    expected = json.loads((shared_data / "expected.json").read_text("utf-8"))[f"events/{name}"]
    replay = {"event_camera": {"driver": "replay", "file": str(path)}}
    original, replayed = (
        open_recording(path),
        record(tmp_path / "run", replay, cameras="events", duration_s=2.5),
    )
    assert replayed.simulated
    assert np.array_equal(*(count_image(found.events(), found.shape) for found in (original, replayed)))
    assert replayed.metadata.problems == ()

    result = analyze("activity", path, out=tmp_path / "activity")
    assert result.table("rate")["events"].sum() == result.image("accumulated").sum() == expected["events"]
    assert not result.summary.simulated
