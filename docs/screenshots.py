"""Make the manual's pictures of the window again. Run it on a display, or under xvfb-run."""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps
from PySide6.QtWidgets import QApplication

from evrig.app.drawn import Shape
from evrig.app.window.main_window import MainWindow
from evrig.protocols.previews import EVENTS_PER_S
from evrig.recordings.rois import Circle

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from measuring import wait

IMAGES = Path(__file__).parent / "images"
BURST_PER_S = 90_000
SHORT_SWEEP = {
    "dffs": [0.05, 0.1, 0.2, 0.5],
    "duration_s": 0.5,
    "settle_s": 0.3,
    "repeats": 1,
    "thresholds": [5],
    "sample": "pollen grain",
}


def shoot(window, name, after_s=1.5):
    wait(lambda: "Checking" not in window.protocol_pane.cost.text())
    wait(seconds=after_s)
    window.status.clearMessage()
    path = IMAGES / f"{name}.png"
    window.grab().save(str(path))
    ImageOps.posterize(Image.open(path).convert("RGB"), 6).save(path, optimize=True)  # a third smaller


def run(window, protocol, values):
    window.protocol_pane.choose(protocol, values)
    window.protocol_pane.run()
    wait(lambda: not window.link.is_busy and not window.analysis_pane.jobs.running)
    wait(lambda: not window.desk.disk.is_busy)
    assert not window.protocol_pane.error.text(), window.protocol_pane.error.text()


def technician(window):
    for protocol in ("calibrate-irradiance", "calibrate-dmd", "register-cameras"):
        run(window, protocol, {})
    run(window, "characterize", SHORT_SWEEP)
    window.analysis_pane.view.figure_choice.setCurrentText("SBR, threshold 5")
    window.docks.lay_out("Technician")
    controls = window.live_pane.controls
    controls.toggle_light()
    window.live_pane.events.box.setRange(xRange=(255, 345), yRange=(210, 300))
    wait(lambda: window.link.process.previews.frame.max() > 1000)
    shoot(window, "technician")
    controls.toggle_light()


def overnight(window):
    window.docks.lay_out("Overnight")
    for protocol, values in (
        ("calibrate-sensor", {}),
        ("record", {"duration_s": 60}),
        ("characterize", {"repeats": 10}),
    ):
        window.protocol_pane.choose(protocol, values)
        window.queue_pane.add()
    wait(lambda: "runs" in window.queue_pane.cost.text() and "steps" in window.protocol_pane.cost.text())
    window.analysis_pane.view.figure_choice.setCurrentText("Minimum ΔF/F₀, threshold 5")
    shoot(window, "overnight")


def experimenter(window):
    window.docks.lay_out("Experimenter")
    run(
        window,
        "record",
        {"analysis": "calcium", "duration_s": 20, "sample": "culture 3", "specimen": "culture"},
    )
    view, live = window.analysis_pane.view, window.live_pane
    busiest = view.result.table("traces").drop(columns="time_s").std().nlargest(3).index
    outlines = {outline.label: outline.points for outline in view.figure.outlines}
    view.figure_view.outline_clicked.emit(busiest[0])
    live.events.box.setRange(view.figure_view.plotItem.vb.targetRect())
    live.editor.set_shapes([Shape(Circle(*outlines[name].mean(axis=0), 14).outline()) for name in busiest])
    window.rig_bar.real_time.setChecked(True)
    window.protocol_pane.run()
    wait(lambda: window.protocol_pane.controls.bar.value() > 66)
    wait(
        lambda: (
            window.link.process.previews.numbers[EVENTS_PER_S] > BURST_PER_S
            or window.protocol_pane.controls.bar.value() > 90
        )
    )
    shoot(window, "experimenter", after_s=0.1)


def main():
    application, window = QApplication([]), MainWindow()
    window.resize(1366, 768)
    window.show()
    window.begin()
    window.rig_bar.use("virtual")
    window.rig_bar.real_time.setChecked(False)
    wait(lambda: window.link.devices)
    try:
        for day in (technician, overnight, experimenter):
            day(window)
    finally:
        window.shut_down()
        application.quit()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["EVRIG_HOME"] = home
        main()
