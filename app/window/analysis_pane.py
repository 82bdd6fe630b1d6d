"""The analysis pane. It fills by itself when a run ends, and never holds up the next."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from evrig.app.drawn import Shape, save_shapes
from evrig.app.result_files import Findings, look_up
from evrig.app.window.analysis_jobs import AnalysisJobs, Job
from evrig.app.window.analysis_tabs import AnalysisSettings, JobList, JobProgress
from evrig.app.window.background import Desk
from evrig.app.window.dialogs import reveal
from evrig.app.window.result_view import ResultView
from evrig.app.window.widgets import Choice, Message, button, column, label, refusals, row
from evrig.recordings.run import Run, read_record


class AnalysisPane(QWidget):
    problem = Signal(str)

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._disk = desk.disk
        self.source: Path | None = None  # of the result in view
        self._path = Path()  # the same, or a result that stands alone
        self._results: list[Path] = []
        self._show_newer: Callable[[], None] = lambda: None
        self.jobs = AnalysisJobs(self)
        self.jobs.ended.connect(self._job_ended)
        self.jobs.looked.connect(lambda job: self.arrive(job.source, job.result))

        self.title = label("Each run is analysed here when it ends.", "faint", wrap=True)
        self.newer_button = button("Show the new result", lambda: self._show_newer(), role="go")
        self.newer_button.hide()
        self.result_choice = Choice()
        self.result_choice.activated.connect(self._result_chosen)
        self.report_button = button("Report", self._open_report, "Open it in the browser")
        self.view, self.error = ResultView(desk), Message()
        self.view.shapes_wanted.connect(self._run_with_shapes)
        self.settings, self.job_list = AnalysisSettings(self.analyse), JobList(self.jobs)
        self.view.addTab(self.settings, "Settings")
        self.view.addTab(self.job_list, "Jobs")
        column(
            row((self.title, 1), self.newer_button),
            row((self.result_choice, 1), self.report_button),
            (self.view, 1),
            self.error,
            JobProgress(self.jobs),
            into=self,
        )
        self._enable()

    def run_began(self, folder: Path, analyse: bool) -> None:
        self.jobs.follow(folder)
        if analyse and read_record(folder).analysis:
            self.jobs.warm_up()

    def run_ended(self, folder: Path, analyse: bool) -> None:
        self.jobs.follow(None)
        run = Run(folder, recover=False)
        if analyse and run.record.analysis and run.recording_paths():
            self.arrive(folder)
            self.jobs.add(Job(run.record.analysis, folder, run.record.analysis_parameters))

    def show_source(self, path: Path, result: Path | None = None, offer: str = "") -> None:
        """At the user's wish. `offer` is an analysis whose form comes to the front."""
        if self.view.may_drop_shapes():
            self._look_up(path, result, partial(self._show, path, offer))

    def arrive(self, source: Path, result: Path | None = None) -> None:
        """Unasked, so it does not sweep away shapes or settings that the user is at."""

        def show_or_hold(found: Findings) -> None:
            at_settings = self.settings.is_edited and self.view.currentWidget() is self.settings
            if at_settings or self.view.editor.is_edited:
                self._show_newer = partial(self.show_source, source, result)
                self.newer_button.setVisible(found.shown is not None)
            else:
                self._show(source, "", found)

        self._look_up(source, result, show_or_hold)

    def analyse(self) -> None:
        values = self.settings.form.checked_values(self.error)
        if values is None:
            self.view.setCurrentWidget(self.settings)
        elif self.source:
            self.settings.is_edited = False
            self.jobs.add(Job(self.settings.name, self.source, values))

    def _look_up(self, path: Path, result: Path | None, then: Callable[[Findings], None]) -> None:
        def failed(error: BaseException) -> None:
            then(Findings(path, {}, None, "activity", {}))
            self.error.say(error)

        self._disk.drop(self)
        self._disk.ask(self, look_up, path, result, then=then, failed=failed)

    def _show(self, path: Path, offer: str, found: Findings) -> None:
        result, self._path, self.source, self._results = found.shown, path, found.source, list(found.folders)
        place = self._results.index(result.path) if result and result.path in self._results else -1
        so_far = " · so far" * bool(result and place < 0)
        self.title.setText(path.name + so_far + " · simulated" * bool(result and result.summary.simulated))
        self.result_choice.refill(found.folders.values(), place)
        self.view.show_result(result)
        self.settings.show_values(*((offer, {}) if offer else (found.analysis, found.parameters)))
        if offer or not result:
            self.view.setCurrentWidget(self.settings)
        elif self.view.currentWidget() is self.settings:
            self.view.setCurrentIndex(0)
        self.newer_button.hide()
        self.error.say()
        self._enable()

    def _enable(self) -> None:
        self.report_button.setEnabled(self.view.result is not None)
        self.settings.analyse_button.setEnabled(self.source is not None)

    def _result_chosen(self, place: int) -> None:
        shown = self.view.result.path if self.view.result else None
        self.result_choice.setCurrentIndex(self._results.index(shown) if shown in self._results else -1)
        self.show_source(self._path, self._results[place])

    def _open_report(self) -> None:
        if self.view.result:
            reveal(self.view.result.report)

    def _run_with_shapes(self, parameter: str, shapes: list[Shape]) -> None:
        assert self.view.result
        summary = self.view.result.summary
        if self.source is None:
            self.error.say(f"Open {summary.source} to analyse it again.")
            return
        if self.settings.name != summary.analysis:
            self.settings.show_values(summary.analysis, summary.parameters)
        with refusals(self.error.say):
            self.settings.form.set_value(parameter, save_shapes(shapes, self.source.stem) if shapes else None)
            self.view.editor.reset(shapes)
            self.analyse()

    def _job_ended(self, job: Job) -> None:
        if job.result:
            self.arrive(job.source, job.result)
        elif job.state == "failed":
            self.error.say(f"{job.analysis} failed: {job.error}")
            self.problem.emit(
                f"The analysis of {job.source.name} failed: {job.error}. The recordings are unharmed."
            )
