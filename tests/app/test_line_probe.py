from importlib.resources import files

import numpy as np
import pytest

from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.protocols.previews import RING_EVENTS, RING_WANTED, Previews, PreviewWriter
from evrig.protocols.runner import plan, start
from evrig.recordings.data import Events

VESSEL = 'specimen = { kind = "vessels", generations = 1, length_um = 50, speed_mm_s = 0.8, pulsatility = 0 }'


@pytest.fixture
def rig_path(tmp_path):
    """A small event camera, which looks at one vessel."""
    text = (files("evrig.resources") / "rigs" / "virtual.toml").read_text(encoding="utf-8")
    text = text.replace("[simulation]", f"[simulation]\n{VESSEL}")
    text = text.replace("[event_camera]", "[event_camera]\nwidth = 120\nheight = 90\noffset_um = [0, 0]")
    (tmp_path / "vessel.toml").write_text(text, encoding="utf-8")
    return tmp_path / "vessel.toml"


def downstream(rig):
    """Two points on the vessel, in the event camera's pixels."""
    with Devices(rig) as devices:
        points_um = Bench.of(devices.site).specimen.branches[0].points_um[[20, -20]]
    camera = rig.event_camera
    to_px = np.linalg.inv(camera.view((camera.height, camera.width), rig.event_um_per_px).to_um)
    return points_um @ to_px[:2, :2].T + to_px[:2, 2]


def speed_shown(user, pane, points):
    user.click(pane.editor.tools["line"])
    user.drag(pane.events, pane.events.box, *points)
    user.wait(lambda: "mm/s" in pane.probe.speed.text())
    assert pane.probe.kymograph.isVisible() and pane.probe.kymograph.figure.image.any()
    return float(pane.probe.speed.text().split()[0])


def test_a_line_on_the_live_picture_gives_its_speed(window, user, rig_path):
    window.rig_bar.use(str(rig_path))
    user.wait(lambda: window.link.devices)
    user.press(window, "Ctrl+L")
    pane = window.live_pane
    assert speed_shown(user, pane, downstream(load_rig(rig_path))) == pytest.approx(0.8, rel=0.05)
    user.press(window, "Esc")
    user.wait(lambda: "No flow" in pane.probe.speed.text())
    user.click(pane.editor.clear_button)
    assert not pane.probe.isVisible()


def test_a_line_on_a_recording_gives_its_speed(open_window, user, rig_path, tmp_path):
    rig = load_rig(rig_path)
    run = start(plan("record", rig, {"duration_s": 0.3, "cameras": "events"}), tmp_path / "run")
    player = open_window(run.path).player
    user.wait(lambda: player.events.image.image is not None)
    assert speed_shown(user, player, downstream(rig)[::-1]) == pytest.approx(-0.8, rel=0.05)


def test_the_latest_events_cross_to_the_window_whole():
    previews = Previews(load_rig("virtual"))
    previews.numbers[RING_WANTED] = 1
    writer, t_us = PreviewWriter(previews), np.arange(RING_EVENTS + 500)
    events = Events(t_us, t_us % 640, t_us % 480, t_us % 2)
    writer.show_events(events[:1000])
    writer.show_events(events[1000:])
    assert previews.recent_events(0, 999) == events[-1000:]
