import numpy as np
import pytest

from evrig.analysis import StoredResult
from evrig.instruments.rig_file import load_rig
from evrig.protocols import run
from evrig.recordings.errors import BadInput


def straight(start, velocity):
    return lambda time_ms: np.add(start, np.multiply(velocity, time_ms))


@pytest.mark.parametrize(
    "velocities", [[(2.2, 0), (-1.5, 0)], [(2.0, 1.0), (1.8, -1.2)], [(0.3, 0.3), (0, -0.5)]], ids=str
)
def test_beads_that_cross_keep_their_own_tracks(scenes, event_file, result_of, velocities):
    half_ms = 38 / np.hypot(*np.transpose(velocities)).max() * 0.75
    beads = [scenes.bead(straight(np.subtract((48, 32), np.multiply(v, half_ms)), v)) for v in velocities]
    events = event_file(beads, 2 * half_ms, half_ms / 80, noise_hz=10)
    tracks = result_of("beads", events, um_per_px=1).tables["tracks"].sort_values("vx_mm_s", ascending=False)
    assert tracks[["vx_mm_s", "vy_mm_s"]].to_numpy() == pytest.approx(np.array(velocities), abs=0.02)
    assert (tracks.stop_s - tracks.start_s > 1.5 * half_ms / 1000).all()


def test_a_turn_starts_a_new_track(scenes, event_file, result_of):
    bead = scenes.bead(lambda time_ms: (8 + 0.8 * time_ms, 10 + 0.6 * min(time_ms, 100 - time_ms)))
    tracks = result_of("beads", event_file([bead], 100, 0.5), um_per_px=1).tables["tracks"]
    assert tracks.speed_mm_s.tolist() == pytest.approx([1, 1], rel=0.01)


def test_noise_and_a_blinking_bead_make_no_track(scenes, event_file, result_of):
    still = scenes.bead(lambda time_ms: (40, 30))(0)
    events = event_file([lambda time_ms: still * (1 + np.sin(time_ms))], 200, 0.5, noise_hz=30)
    result = result_of("beads", events, um_per_px=1)
    assert result.numbers["tracks"] == 0 and "No moving bead" in result.notes[0]


def test_the_pixel_size_is_never_guessed_and_a_wrong_one_shows(scenes, event_file, result_of):
    events = event_file([scenes.bead(straight((10, 30), (2, 0)))], 30)
    with pytest.raises(BadInput, match="give um_per_px"):
        result_of("beads", events)
    assert "-20%" in result_of("beads", events, um_per_px=0.8, stage_mm_s=2).notes[0]


def test_a_virtual_scan_gives_the_stages_speed(tmp_path):
    changes = {
        "event_camera": {"driver": "virtual-imx636", "width": 240, "height": 200},
        "frame_camera": {"width": 160, "height": 160},
        "simulation": {
            "seed": 2,
            "specimen": {"kind": "beads", "width_um": 230, "height_um": 160, "per_mm2": 900},
        },
        "projector": None,
    }
    finished = run("scan", load_rig("virtual", changes), {"path_um": [[-40, -10], [40, 10]]}, tmp_path)
    result = StoredResult(finished.path / "analysis" / "beads")
    speeds = result.table("tracks").speed_mm_s
    assert len(speeds) >= 4
    assert speeds.mean() == pytest.approx(2.2, rel=0.01) and speeds.std() < 0.03 * 2.2
    assert result.numbers["stage_mm_s"] == 2.2 and not result.summary.notes
    assert {"sCMOS", "Event frames of 0.5 ms", "Clusters"} < {figure.title for figure in result.figures()}
