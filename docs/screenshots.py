"""Make the manual's pictures of the window again. Run it on a display, or under xvfb-run."""

import os
import tempfile
import time
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from evrig.app.window.main_window import MainWindow
from evrig.app.window.shapes import Shape
from evrig.recordings.rois import Circle

IMAGES = Path(__file__).parent / "images"
SHORT_SWEEP = {"duration_s": 1, "settle_s": 0.5, "repeats": 1, "thresholds": [5], "sample": "pollen grain"}


def wait(condition=lambda: False, seconds=600):
    loop, timer, deadline = QEventLoop(), QTimer(interval=20), time.monotonic() + seconds
    timer.timeout.connect(lambda: (condition() or time.monotonic() > deadline) and loop.quit())
    timer.start()
    loop.exec()


def shoot(window, name):
    wait(seconds=1.5)
    window.status.clearMessage()
    window.grab().save(str(IMAGES / f"{name}.png"))


def run(window, protocol, values, figure):
    window.protocol_pane.choose(protocol, values)
    window.protocol_pane.run()
    wait(lambda: not window.link.is_busy and not window.analysis_pane.jobs.running)
    view = window.analysis_pane.view
    view.figure_choice.setCurrentIndex(
        next(place for place, found in enumerate(view.result.figures()) if figure(found))
    )


def main():
    application, window = QApplication([]), MainWindow()
    window.resize(1366, 768)
    window.show()
    window.begin()
    window.rig_bar.use("virtual")
    window.rig_bar.real_time.setChecked(False)
    wait(lambda: window.link.devices)

    run(window, "characterize", SHORT_SWEEP, lambda figure: figure.title.startswith("SBR"))
    window.docks.lay_out("Technician")
    window.live_pane.controls.toggle_light()
    window.live_pane.events.box.setRange(xRange=(240, 380), yRange=(190, 300))
    shoot(window, "technician")
    window.live_pane.controls.toggle_light()

    window.docks.lay_out("Overnight")
    for protocol, values in (
        ("calibrate-irradiance", {}),
        ("characterize", {"repeats": 10}),
        ("record", {"duration_s": 60}),
    ):
        window.protocol_pane.choose(protocol, values)
        window.queue_pane.add()
    wait(lambda: window.queue_pane.cost.text())
    shoot(window, "overnight")

    window.docks.lay_out("Experimenter")
    values = {"analysis": "calcium", "duration_s": 30, "sample": "culture 3"}
    run(window, "record", values, lambda figure: getattr(figure, "linked_tables", None))
    view = window.analysis_pane.view
    view.figure_view.outline_clicked.emit("roi_1")
    window.live_pane.events.box.autoRange()
    window.live_pane.editor.set_shapes(
        [Shape(Circle(*view.figure.outlines[0].points.mean(axis=0), 14).outline())]
    )
    window.rig_bar.real_time.setChecked(True)
    window.protocol_pane.run()
    wait(lambda: window.protocol_pane.bar.value() > 25)
    shoot(window, "experimenter")
    window.shut_down()
    application.quit()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["EVRIG_HOME"] = home
        main()
