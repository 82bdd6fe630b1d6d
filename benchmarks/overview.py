"""Every protocol, analysis, exporter and reader, through the command line, Python and the window.

Each runs on a fresh seed, small and ten times as large. Calibrations have one size. The large size goes through the
command line alone, unless --full is given. The other benchmarks set each feature beside its peer or baseline.
Name cases to run only those: python benchmarks/overview.py flow files
"""

import os
import secrets
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from measuring import best_seconds, command, table, wait
from PySide6.QtWidgets import QApplication

from evrig.analysis import analyze
from evrig.app import file_jobs
from evrig.app.export import convert
from evrig.app.fields import as_toml
from evrig.app.window.analysis_jobs import Job
from evrig.app.window.main_window import MainWindow
from evrig.instruments.rig_file import SHIPPED
from evrig.protocols import jobs, plan, run
from evrig.recordings import Run

ONE_SETTING = {
    "thresholds": [5],
    "irradiances_uw_mm2": [0.3],
    "dffs": [0.1, 0.3],
    "duration_s": 0.5,
    "settle_s": 0.3,
}
# By analysis: its protocol, and that one's values for a size.
CASES = {
    "activity": ("record", lambda size: {"waveform": "triangle", "duration_s": 2 * size}),
    "characterization": ("characterize", lambda size: ONE_SETTING | {"repeats": size}),
    "calcium": ("record", lambda size: {"analysis": "calcium", "duration_s": 6 * size}),
    "flow": ("record", lambda size: {"analysis": "flow", "duration_s": 0.3 * size, "cameras": "events"}),
    "beads": ("scan", lambda size: {"path_um": [[110 * (-1) ** leg, 0] for leg in range(size + 1)]}),
    "stimulation": ("stimulate", lambda size: {"cells": 3, "repeats": 2 * size}),
    "decisions": ("closed-loop", lambda size: {"duration_s": 2 * size}),
    "superres": ("scan", {"analysis": "superres"}),
    "irradiance": ("calibrate-irradiance", {}),
    "dmd": ("calibrate-dmd", {}),
    "registration": ("register-cameras", {}),
    "sensor": ("calibrate-sensor", {}),
}
WRITTEN = (".h5", ".aedat4", ".npy", ".csv", ".ome.tif", ".mp4", ".gif", ".nwb")
READ_BACK = WRITTEN[:5]
SIZES = (1, 10)
FULL = "--full" in sys.argv
HEADER = ["size", "command line (s)", "peak MB", "Python (s)", "window (s)"]


class Bench:
    def __init__(self, folder):
        self._names = (folder / str(number) for number in count())
        self.rig = folder / "rig.toml"
        virtual = (SHIPPED / "virtual.toml").read_text("utf-8")
        self.rig.write_text(virtual.replace("seed = 0", f"seed = {secrets.randbelow(10**6)}"), "utf-8")
        self.window = MainWindow()
        self.window.show()
        self.window.rig_bar.real_time.setChecked(False)
        self.window.rig_bar.use(str(self.rig))
        wait(lambda: self.window.link.devices)
        self.window.link.call(jobs.set_live, False)

    def new(self, suffix=""):
        return Path(f"{next(self._names)}{suffix}")

    def others(self, size, in_python, in_window):
        return [best_seconds(way, 1) if size == 1 or FULL else "" for way in (in_python, in_window)]

    def run_in_window(self, protocol, values):
        self.window.protocol_pane.start(jobs.run, protocol, values, None)
        wait(lambda: not self.window.link.is_busy)
        assert not self.window.protocol_pane.error.text()
        self._wait_for_analysis()

    def analyse_in_window(self, name, source):
        self.window.analysis_pane.jobs.add(Job(name, source, {}))
        self._wait_for_analysis()

    def _wait_for_analysis(self):
        analyses = self.window.analysis_pane.jobs
        wait(lambda: not analyses.running)
        assert analyses.jobs[-1].state == "done", analyses.jobs[-1].error

    def export_in_window(self, source, suffix):
        ended = []
        self.window.desk.ask(
            "", file_jobs.export, source, self.new(suffix), {}, False, then=ended.append, failed=sys.exit
        )
        wait(lambda: ended)


def protocol_rows(bench, name):
    protocol, sized = CASES[name]
    for size in SIZES if callable(sized) else SIZES[:1]:
        values, out = sized(size) if callable(sized) else sized, bench.new()
        plan(protocol, bench.rig, values)  # makes the calibrations that it needs
        others = bench.others(
            size,
            partial(run, protocol, bench.rig, values, bench.new()),
            partial(bench.run_in_window, protocol, values),
        )
        settings = [f"--set={key}={as_toml(value)}" for key, value in values.items()]
        cost = command("run", protocol, "--rig", bench.rig, "--out", out, *settings)
        analysis_s = time.time() - Run(out).record.ended.timestamp()
        yield [f"{protocol}, {name}", size, *cost, *others, analysis_s]
        if name == "characterization":
            others = bench.others(
                size,
                partial(analyze, "planner", out, {}, bench.new()),
                partial(bench.analyse_in_window, "planner", out),
            )
            cost = command("analyze", "planner", out, "--out", bench.new())
            yield ["planner", size, *cost, *others, cost[0]]


def file_rows(bench):
    sources = {}
    for size in SIZES:
        values = {
            "waveform": "triangle",
            "dff": 0.5,
            "duration_s": size,
            "cameras": "events",
            "analysis": "none",
        }
        sources[size] = run("record", bench.rig, values | {"specimen": {"diameter_um": 80}}, bench.new())
    for suffix in WRITTEN:
        for size, source in sources.items():
            target, path = bench.new(suffix), source.recording_paths()[0]
            others = bench.others(
                size, partial(convert, path, bench.new(suffix)), partial(bench.export_in_window, path, suffix)
            )
            millions = source.recordings()[0].counts.events / 1e6
            yield [f"write {suffix}", size, *command("convert", path, target), *others, millions]
            if suffix in READ_BACK:
                others = bench.others(
                    size,
                    partial(analyze, "activity", target, {}, bench.new()),
                    partial(bench.analyse_in_window, "activity", target),
                )
                yield [
                    f"read {suffix}, activity",
                    size,
                    *command("analyze", "activity", target, "--out", bench.new()),
                    *others,
                    millions,
                ]


def main(folder):
    names = [name for name in sys.argv[1:] if name != "--full"] or [*CASES, "files", "quick"]
    application, bench = QApplication([]), Bench(folder)
    try:
        rows = (row for name in names if name in CASES for row in protocol_rows(bench, name))
        table(
            "Simulating, recording and analysing",
            ["", *HEADER, "of the command, analysis and report (s)"],
            rows,
        )
        if "files" in names:
            table("Files", ["", *HEADER, "million events"], file_rows(bench))
        if "quick" in names:
            small = run("record", bench.rig, {"duration_s": 1, "analysis": "none"}, bench.new())
            quick = {
                "--help": [],
                "info RUN": [small.path],
                "info RECORDING": small.recording_paths(),
                "list": [],
            }
            rows = (
                [name, min(command(name.split()[0], *rest)[0] for _ in range(3))]
                for name, rest in quick.items()
            )
            table("Quick commands", ["", "seconds"], rows)
    finally:
        bench.window.shut_down()
        application.quit()


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["EVRIG_HOME"] = home
        main(Path(home))
