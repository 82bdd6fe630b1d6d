"""The window's start, live view, event loop, run list and memory. Run it on a display, such as Xvfb's.

--full watches the memory for 30 minutes in place of one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from measuring import table, wait
from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication

from evrig.app.window.analysis_jobs import Job
from evrig.app.window.application import shown_window
from evrig.instruments import load_rig
from evrig.protocols import jobs, plan
from evrig.protocols.runner import start

RUNS = 2000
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


def blocked_ms(window, source):
    """The gaps of a 1 ms timer, while 10 million events/s are recorded and analyses run and are shown."""
    use_firehose(window, 10e6)
    for bin_ms in range(1, 12):
        window.analysis_pane.jobs.add(Job("activity", source, {"bin_ms": bin_ms}))
    ticks, timer = [], QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    window.protocol_pane.start(jobs.run, "record", {"duration_s": 15, "analysis": "none"}, None)
    wait(lambda: not window.link.is_busy, seconds=120)
    assert not window.protocol_pane.error.text()
    return np.diff(ticks) * 1000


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
    seconds = 1800 if "--full" in sys.argv else 60
    rate, before_mb, after_mb = live_view(window, seconds)
    gaps_ms = blocked_ms(window, source)
    window.shut_down()
    rows += [
        ["live view at 20 million events/s (pictures/s)", "30 or more", rate],
        [
            f"memory before and after {seconds // 60} min of it (MB)",
            "flat",
            f"{before_mb:.0f}, {after_mb:.0f}",
        ],
        [
            "event loop blocked while recording and analysing, 99th percentile (ms)",
            "under 50",
            np.quantile(gaps_ms, 0.99),
        ],
        ["the same, longest (ms)", "", gaps_ms.max()],
    ]
    table(f"The window, on Qt's {application.platformName()} platform", ["", "target", "measured"], rows)


if __name__ == "__main__":
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["EVRIG_HOME"] = folder
        main(Path(folder))
