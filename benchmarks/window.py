"""The window's start, live view, event loop, run list and memory. Run it on a display, such as Xvfb's.

--full watches the memory for 30 minutes in place of half a minute.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from measuring import table, wait
from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication

from evrig.analysis import analyze
from evrig.analysis.figures import Picture, Plot, Series
from evrig.analysis.result import Result
from evrig.analysis.storage import write_result
from evrig.app.window.analysis_jobs import Job
from evrig.app.window.application import shown_window
from evrig.instruments import load_rig
from evrig.protocols import jobs, plan
from evrig.protocols.runner import start

RUNS = 2000
RECORDING = {"duration_s": 15, "analysis": "none"}
UNTIL_PAINTED = """
from PySide6.QtWidgets import QApplication, QMainWindow
QMainWindow.paintEvent = lambda *_: (print(flush=True), QApplication.exit())
from evrig.app.cli import main
main([])
"""


class Paints(QObject):
    count = 0

    def eventFilter(self, watched, event):
        self.count += event.type() == QEvent.Type.Paint
        return False


def start_up_s():
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", UNTIL_PAINTED], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        wall_s, used = time.perf_counter() - started, psutil.Process(child.pid).cpu_times()
        child.communicate()
        return wall_s, used.user + used.system


def many_runs(home):
    model = start(plan("record", "virtual", {"duration_s": 10, "waveform": "triangle"}), home / "model")
    record = json.loads((model.path / "run.json").read_bytes())
    for number in range(RUNS):
        (home / "runs" / str(number)).mkdir(parents=True)
        (home / "runs" / str(number) / "run.json").write_text(
            json.dumps(record | {"sample": str(number)}), "utf-8"
        )
    return model.path


def use_firehose(window, events_per_s):
    camera = {"driver": "_firehose:Firehose", "events_per_s": events_per_s}
    window.link.open(load_rig("virtual", {"event_camera": camera}))
    wait(lambda: window.link.devices, seconds=120)
    window.link.call(jobs.set_light, 1)
    wait(seconds=3)


def megabytes(window):
    return (
        sum(psutil.Process(pid).memory_info().rss for pid in (os.getpid(), window.link.process.process.pid))
        / 1e6
    )


def live_view(window, seconds):
    use_firehose(window, 20e6)
    paints = Paints()
    window.live_pane.events.viewport().installEventFilter(paints)
    wait(seconds=5)
    paints.count, shown, before_mb = 0, window.live_pane.pictures_shown, megabytes(window)
    wait(seconds=seconds)
    return min(paints.count, window.live_pane.pictures_shown - shown) / seconds, before_mb, megabytes(window)


@contextmanager
def ticking():
    """The moments of a 1 ms timer: by the wall clock, and by the CPU time of the window's thread."""
    ticks, timer = [], QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append((time.perf_counter(), time.thread_time())))
    timer.start()
    yield ticks
    timer.stop()


def gaps_ms(ticks):
    return np.diff(ticks, axis=0).T * 1000


def recording_and_analysing(window, source):
    """10 million events/s are recorded, while analyses run and are shown."""
    use_firehose(window, 10e6)
    for bin_ms in range(1, 12):
        window.analysis_pane.jobs.add(Job("activity", source, {"bin_ms": bin_ms}))
    with ticking() as ticks:
        QTimer.singleShot(0, lambda: window.protocol_pane.start(jobs.run, "record", RECORDING, None))
        wait(seconds=1)
        wait(lambda: not window.link.is_busy, seconds=120)
    assert not window.protocol_pane.error.text()
    return gaps_ms(ticks)


def large_result(source, folder):
    random, time_s = np.random.default_rng(), np.arange(60_000) / 100
    traces = {f"roi_{number}": random.normal(number, 0.1, len(time_s)) for number in range(12)}
    figures = [
        Picture("picture", random.random((2400, 2400), np.float32), value_label="counts"),
        Plot("traces", "time (s)", "", [Series(time_s, trace, name) for name, trace in traces.items()]),
    ]
    write_result(
        Result(tables={"traces": traces}, figures=figures), analyze("activity", source).summary, folder
    )
    return folder


def large_things(window, result):
    """Live frames of 2400 x 2400, a result with such a picture and long traces, its table, and a search of the runs."""
    window.link.open(load_rig("virtual", {"frame_camera": {"width": 2400, "height": 2400}}))
    wait(lambda: window.live_pane.frames.image.image is not None, seconds=120)
    view = window.analysis_pane.view
    steps = (
        lambda: window.open_source(result),
        lambda: view.figure_choice.setCurrentText("traces"),
        lambda: view.setCurrentIndex(2),
        lambda: window.runs_pane.search.setText("record"),
    )
    with ticking() as ticks:
        for step in steps:
            QTimer.singleShot(10, step)
            wait(seconds=1.5)
            wait(lambda: not window.desk.disk.is_busy)
    assert view.figure.title == "traces" and view.table.rows
    return gaps_ms(ticks)


def main(home):
    source = many_runs(home)
    wall_s, cpu_s = min(start_up_s() for _ in range(3))
    rows = [["start to first paint (s)", "under 2", wall_s], ["the same, CPU time (s)", "", cpu_s]]
    application = QApplication([])
    window = shown_window()
    started = time.perf_counter()
    window.begin()
    wait(lambda: len(window.runs_pane.shown) == RUNS, seconds=120)
    rows.append([f"{RUNS} runs listed (s)", "under 1", time.perf_counter() - started])
    seconds = 1800 if "--full" in sys.argv else 30
    rate, before_mb, after_mb = live_view(window, seconds)
    large = large_things(window, large_result(source, home / "large"))
    busy = recording_and_analysing(window, source)
    window.shut_down()
    rows += [
        ["live view at 20 million events/s (pictures/s)", "30 or more", rate],
        [
            f"memory before and after {seconds} s of it (MB)",
            "flat",
            f"{before_mb:.0f}, {after_mb:.0f}",
        ],
    ]
    for what, (wall_ms, cpu_ms) in (("recording and analysing", busy), ("showing large things", large)):
        rows += [
            [
                f"event loop blocked while {what}, 99th percentile (ms)",
                "under 50",
                np.quantile(wall_ms, 0.99),
            ],
            ["the same, longest (ms)", "", wall_ms.max()],
            ["the same, longest by its CPU time (ms)", "", cpu_ms.max()],
        ]
    table(f"The window, on Qt's {application.platformName()} platform", ["", "target", "measured"], rows)


if __name__ == "__main__":
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["EVRIG_HOME"] = folder
        main(Path(folder))
