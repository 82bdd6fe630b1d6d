"""The same job through the command line, Python and the window."""

import os
import secrets
import shutil
import sys
from itertools import count
from pathlib import Path

from measuring import best_seconds, command, wait

from evrig.analysis import analyze
from evrig.analysis.report import write_report
from evrig.app import file_jobs
from evrig.app.export import convert
from evrig.app.fields import as_toml
from evrig.app.window.analysis_jobs import Job
from evrig.app.window.main_window import MainWindow
from evrig.instruments.rig_file import SHIPPED
from evrig.protocols import jobs, run

HEADER = ["command line (s)", "its peak MB", "Python (s)", "window (s)"]


class Interfaces:
    """Each method gives the figures of HEADER. Python and the window have loaded their libraries already."""

    def __init__(self, folder):
        self._names = (folder / str(number) for number in count())
        self._seed = secrets.randbelow(10**6)
        self.window = MainWindow()
        self.window.show()
        self.window.rig_bar.real_time.setChecked(False)
        self.rig, self.compiled = None, []

    def new(self, suffix=""):
        return Path(f"{next(self._names)}{suffix}")

    def use_rig(self, camera=""):
        """The virtual one on a fresh seed, with more lines for its event camera."""
        text = (SHIPPED / "virtual.toml").read_text("utf-8").replace("seed = 0", f"seed = {self._seed}")
        text = text.replace("[event_camera]", f"[event_camera]\n{camera}")
        if self.rig and self.rig.read_text("utf-8") == text:
            return
        self.rig, before = self.new(".toml"), self.window.link.devices
        self.rig.write_text(text, "utf-8")
        self.window.rig_bar.use(str(self.rig))
        wait(lambda: self.window.link.devices and self.window.link.devices is not before)
        self.window.link.call(jobs.set_live, False)

    def run(self, protocol, values, out):
        python_s = best_seconds(lambda: run(protocol, self.rig, values, self.new()), 1)
        window_s = best_seconds(lambda: self._run_in_window(protocol, values), 1)
        return (
            *self._command("run", protocol, "--rig", self.rig, "--out", out, *_sets(values)),
            python_s,
            window_s,
        )

    def analyse(self, name, source, values):
        """Also the parts of Python's time: the analysis with its tables and images, and the report."""
        out = self.new()
        python_s = best_seconds(lambda: analyze(name, source, values, out), 1)
        result = analyze(name, source, values, out)
        stored = result.summary, result.figures(), {name: result.table(name) for name in result.table_names()}
        report_s = best_seconds(lambda: write_report(*stored, out), 1)
        shutil.rmtree(source / "analysis", ignore_errors=True)  # or the window finds it up to date
        window_s = best_seconds(lambda: self._analyse_in_window(Job(name, source, values)), 1)
        cost = self._command("analyze", name, source, "--out", self.new(), *_sets(values))
        return *cost, python_s, window_s, max(python_s - report_s, 0.0), report_s

    def export(self, source, target):
        suffix = "".join(target.suffixes)
        python_s = best_seconds(lambda: convert(source, self.new(suffix)), 1)
        window_s = best_seconds(lambda: self._export_in_window(source, self.new(suffix)), 1)
        return *self._command("convert", source, target), python_s, window_s

    def _command(self, *arguments):
        """It is never the first use, so numba should compile nothing."""
        log = self.new(".txt")
        with log.open("wb") as output:
            cost = command(*arguments, stdout=output, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
        self.compiled += [line for line in log.read_bytes().splitlines() if b"data saved" in line]
        return cost

    def _run_in_window(self, protocol, values):
        self.window.protocol_pane.start(jobs.run, protocol, values, None)
        wait(lambda: not self.window.link.is_busy)
        assert not self.window.protocol_pane.error.text()
        self._wait_for_analysis()

    def _analyse_in_window(self, job):
        self.window.analysis_pane.jobs.add(job)
        self._wait_for_analysis()

    def _wait_for_analysis(self):
        analyses = self.window.analysis_pane.jobs
        wait(lambda: not analyses.running)
        assert analyses.jobs[-1].state == "done", analyses.jobs[-1].error

    def _export_in_window(self, source, target):
        ended = []
        self.window.desk.ask(
            "", file_jobs.export, source, target, {}, False, then=ended.append, failed=sys.exit
        )
        wait(lambda: ended)


def _sets(values):
    return [f"--set={key}={as_toml(value)}" for key, value in values.items()]
