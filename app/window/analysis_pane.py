"""The analysis pane. It fills by itself when a run ends, and never holds up the next."""

import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.analysis.storage import StoredResult
from evrig.app import desk_jobs
from evrig.app.window.analysis_jobs import AnalysisJobs, Job
from evrig.app.window.background import Desk
from evrig.app.window.form import Form
from evrig.app.window.result_view import ResultView, reveal
from evrig.app.window.shapes import Shape
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import STRETCH, Choice, Message, button, column, label, panel, row, scrolling
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import data_folder, file_name, now
from evrig.recordings.parameters import BadParameters, parse
from evrig.recordings.run import Run, read_record

FIRST_LOOK_S, LOOK_INTERVAL_S = 10, 20
AWAITED_RUNS = 4  # of a queue, whose results are shown as they appear


class AnalysisPane(QWidget):
    problem = Signal(str)
    finished = Signal(object)  # the source

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.source: Path | None = None
        self.jobs = AnalysisJobs(self)
        self.jobs.changed.connect(self._show_jobs)
        self.jobs.ended.connect(self._job_ended)
        self._results: list[Path] = []
        self._going: Path | None = None
        self._awaited: deque[Run] = deque(maxlen=AWAITED_RUNS)
        self._next_look_at = 0.0
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

        self.title = label("Each run is analysed here when it ends.", "faint", wrap=True)
        self.result_choice = Choice()
        self.result_choice.activated.connect(lambda place: self._show_result(self._results[place]))
        self.report_button = button("Report", self._open_report, "Open it in the browser")
        self.view = ResultView(desk)
        self.view.shapes_wanted.connect(self._run_with_shapes)
        self.analysis_choice, self.form, self.error = Choice(ANALYSES.names()), Form(), Message()
        self.analysis_choice.activated.connect(
            lambda: self._set_analysis(self.analysis_choice.currentText(), {})
        )
        self.analyse_button = button("Analyse", self.analyse, "Earlier results are kept", "go")
        self._summary = label(role="faint", wrap=True)
        self.settings_tab = panel(
            row((self.analysis_choice, 1), self.analyse_button), self._summary, scrolling(self.form), margin=4
        )
        self.view.addTab(self.settings_tab, "Settings")
        self.job_table = TextTable()
        self.cancel_button = button("Cancel", lambda: self._on_selected(self.jobs.cancel))
        self.retry_button = button("Retry", lambda: self._on_selected(self.jobs.retry))
        self.jobs_tab = panel(self.job_table, row(self.cancel_button, self.retry_button, STRETCH), margin=4)
        self.view.addTab(self.jobs_tab, "Jobs")
        self._bar = QProgressBar()
        self.stop_button = button("Cancel", self.jobs.worker.cancel)
        self._working = panel(row((self._bar, 1), self.stop_button))
        column(
            self.title,
            row((self.result_choice, 1), self.report_button),
            (self.view, 1),
            self.error,
            self._working,
            into=self,
        )
        self._set_analysis("activity", {})
        self._show_jobs()
        self._show_result(None)
        timer = QTimer(self, interval=200)
        timer.timeout.connect(self._tick)
        timer.start()

    def run_began(self, folder: Path) -> None:
        self._going, self._next_look_at = folder, time.monotonic() + FIRST_LOOK_S

    def run_ended(self, folder: Path, analyse: bool = True) -> None:
        """A queue analyses its own runs."""
        self._going, run = None, Run(folder, recover=False)
        if analyse and run.record.analysis and run.recording_paths():
            if not self._is_being_worked_on():
                self.show_source(folder)
            self.jobs.add(Job(run.record.analysis, folder, run.record.analysis_parameters))
        elif not analyse and run.record.analysis:
            self._awaited.append(run)

    def show_source(self, source: Path, result: Path | None = None) -> None:
        self.source = source
        self.error.say()
        is_run = (source / "run.json").exists()
        self._results = [found for folder in _results_of(source, is_run) for found in _with_parts(folder)]
        self.result_choice.refill(_result_name(folder) for folder in self._results)
        self._show_result(
            result or next((path for path in reversed(self._results) if not _is_part(path)), None)
        )
        if not self._results:
            record = read_record(source) if is_run else None
            self.offer(
                (record and record.analysis) or "activity", record.analysis_parameters if record else {}
            )

    def offer(self, name: str, values: dict[str, object]) -> None:
        """Show that analysis' form."""
        self._set_analysis(name, values)
        self.view.setCurrentWidget(self.settings_tab)

    def analyse(self) -> None:
        if self.source is None:
            return
        analysis = load_analysis(self.analysis_choice.currentText())
        try:
            values = self.form.values()
            parse(analysis.model, values)
        except BadParameters as error:
            self.error.say("" if self.form.show_errors(error.by_field) else error)
            self.view.setCurrentWidget(self.settings_tab)
            return
        self.form.show_errors({})
        self.error.say()
        self.jobs.add(Job(analysis.name, self.source, values))

    def shut_down(self) -> None:
        self.jobs.close()
        self._scratch.cleanup()

    def _open_report(self) -> None:
        if self.view.result:
            reveal(self.view.result.report)

    def _is_being_worked_on(self) -> bool:
        """Shapes that the user is drawing are not swept away by a result that arrives."""
        return self.view.editor.is_edited

    def _show_result(self, folder: Path | None, suffix: str = "") -> None:
        try:
            result = StoredResult(folder) if folder else None
            self.view.show_result(result)
        except (EvrigError, OSError, ValueError) as error:
            self.error.say(f"{folder} cannot be shown: {error}")
            return
        self.report_button.setEnabled(result is not None)
        self.analyse_button.setEnabled(self.source is not None)
        if self.source:
            self.title.setText(
                self.source.name + suffix + " · simulated" * bool(result and result.summary.simulated)
            )
        if result:
            self.result_choice.setCurrentIndex(self._results.index(folder) if folder in self._results else -1)
            if result.summary.analysis in ANALYSES.names():
                self._set_analysis(result.summary.analysis, result.summary.parameters)
            if self.view.currentWidget() is self.settings_tab:
                self.view.setCurrentIndex(0)

    def _set_analysis(self, name: str, values: dict[str, object]) -> None:
        analysis = load_analysis(name)
        self.analysis_choice.setCurrentText(analysis.name)
        if analysis.summary != self._summary.text():
            self._summary.setText(analysis.summary)
            self.form.set_model(analysis.model)
        self.form.set_values(values)

    def _run_with_shapes(self, parameter: str, shapes: list[Shape]) -> None:
        assert self.source
        try:
            self.form.set_value(parameter, save_shapes(shapes, self.source.stem) if shapes else None)
        except (BadInput, OSError) as error:
            self.error.say(error)
            return
        self.view.editor.reset(shapes)
        self.analyse()

    def _job_ended(self, job: Job) -> None:
        if job.scratch:
            if job.result and job.source == self._going and not self._is_being_worked_on():
                self.source, self._results = job.source, []
                self.result_choice.refill([])
                self._show_result(job.result, " · so far")
                for earlier in Path(self._scratch.name).iterdir():
                    if earlier != job.result:
                        shutil.rmtree(earlier, ignore_errors=True)
            self._next_look_at = time.monotonic() + LOOK_INTERVAL_S
        elif job.result:
            if not self._is_being_worked_on():
                self.show_source(job.source, job.result)
            self.finished.emit(job.source)
        elif job.state == "failed":
            self.error.say(f"{job.analysis} failed: {job.error}")
            self.problem.emit(
                f"The analysis of {job.source.name} failed: {job.error}. The recordings are unharmed."
            )

    def _tick(self) -> None:
        for run in [run for run in self._awaited if run.results()]:
            self._awaited.remove(run)
            if not self._is_being_worked_on():
                self.show_source(run.path)
        job = self.jobs.running
        if job:
            self._bar.setValue(round(100 * self.jobs.worker.fraction))
        elif self._going and time.monotonic() > self._next_look_at:
            self._next_look_at, record = float("inf"), read_record(self._going)
            if record.analysis and load_analysis(record.analysis).takes_run:
                scratch = Path(self._scratch.name) / str(time.monotonic_ns())
                self.jobs.add(Job(record.analysis, self._going, record.analysis_parameters, scratch))

    def _listed(self) -> list[Job]:
        return [job for job in reversed(self.jobs.jobs) if not job.scratch]

    def _show_jobs(self) -> None:
        rows = [(job.analysis, job.state, job.source.name, job.error) for job in self._listed()]
        self.job_table.show_rows(["analysis", "state", "source", "cause"], rows)
        job = self.jobs.running
        self._working.setVisible(bool(job and not job.scratch))
        self._bar.setValue(0)
        self._bar.setFormat(f"{job.analysis}: %p%" if job else "")

    def _on_selected(self, action: Callable[[Job], None]) -> None:
        listed = self._listed()
        for place in self.job_table.selected_rows() or range(len(listed[:1])):
            action(listed[place])


def _results_of(source: Path, is_run: bool) -> list[Path]:
    if is_run:
        return Run(source, recover=False).results()
    summaries = sorted(
        desk_jobs.results_folder().glob(f"{file_name(source.stem)}-*/summary.json"),
        key=lambda path: path.stat().st_mtime,
    )
    return [
        path.parent
        for path in summaries
        if StoredResult(path.parent).summary.source == str(source.absolute())
    ]


def _with_parts(folder: Path) -> list[Path]:
    return [folder, *sorted(path.parent for path in folder.glob("*/summary.json"))]


def _is_part(folder: Path) -> bool:
    return (folder.parent / "summary.json").exists()


def _result_name(folder: Path) -> str:
    return f"{folder.parent.name} / {folder.name}" if _is_part(folder) else folder.name


def save_shapes(shapes: list[Shape], name: str) -> Path:
    """As ImageJ ROIs, in a file that stays, since results refer to it."""
    from evrig.recordings.roi_files import write_imagej

    path = data_folder() / "shapes" / f"{now():%Y%m%d-%H%M%S-%f}-{file_name(name)}.zip"
    path.parent.mkdir(parents=True, exist_ok=True)
    areas, lines = ([shape.points for shape in shapes if shape.closed == closed] for closed in (True, False))
    write_imagej(path, areas, lines)
    return path
