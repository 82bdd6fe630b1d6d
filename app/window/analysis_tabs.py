"""The analysis pane's tabs beside the result: the settings for another go, and the jobs."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QWidget

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.app.window.analysis_jobs import AnalysisJobs, Job
from evrig.app.window.form import Form
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import STRETCH, Choice, button, column, label, row, scrolling


class AnalysisSettings(QWidget):
    def __init__(self, analyse: Callable[[], None]) -> None:
        super().__init__()
        self.name = ""
        self.is_edited = False  # by the user, and not yet used
        self.choice, self.form = Choice(ANALYSES.names()), Form()
        self.choice.textActivated.connect(self._chosen)
        self.form.changed.connect(lambda: setattr(self, "is_edited", True))
        self.analyse_button = button("Analyse", analyse, "Earlier results are kept", "go")
        self._summary = label(role="faint", wrap=True)
        column(
            row((self.choice, 1), self.analyse_button),
            self._summary,
            scrolling(self.form),
            into=self,
            margin=4,
        )
        self.show_values("activity", {})

    def show_values(self, name: str, values: dict[str, Any]) -> None:
        """Nothing happens for an analysis that is not installed here."""
        if name not in ANALYSES.names():
            return
        if name != self.name:
            self.name, analysis = name, load_analysis(name)
            self.choice.setCurrentText(name)
            self._summary.setText(analysis.summary)
            self.form.set_model(analysis.model)
        self.form.set_values(values)
        self.is_edited = False

    def _chosen(self, name: str) -> None:
        if name != self.name:
            self.show_values(name, {})
            self.is_edited = True


class JobList(QWidget):
    def __init__(self, jobs: AnalysisJobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.table = TextTable()
        self.cancel_button = button("Cancel", lambda: self._on_selected(jobs.cancel))
        self.retry_button = button("Retry", lambda: self._on_selected(jobs.retry))
        column(self.table, row(self.cancel_button, self.retry_button, STRETCH), into=self, margin=4)
        jobs.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        rows = [(job.analysis, job.state, job.source.name, job.error) for job in self._jobs.jobs[::-1]]
        self.table.show_rows(["analysis", "state", "source", "cause"], rows)

    def _on_selected(self, action: Callable[[Job], None]) -> None:
        """Or on the newest."""
        listed = self._jobs.jobs[::-1]
        for job in [listed[place] for place in self.table.selected_rows()] or listed[:1]:
            action(job)


class JobProgress(QWidget):
    """It takes no room while no analysis is running."""

    def __init__(self, jobs: AnalysisJobs) -> None:
        super().__init__()
        self._jobs, self._bar = jobs, QProgressBar()
        column(row((self._bar, 1), button("Cancel", jobs.worker.cancel)), into=self, margin=0)
        self._timer = QTimer(self, interval=200)
        self._timer.timeout.connect(self._show)
        jobs.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        job = self._jobs.running
        self.setVisible(bool(job and not job.scratch))
        if job:
            self._bar.setFormat(f"{job.analysis}: %p%")
            self._bar.setValue(round(100 * self._jobs.worker.fraction))
            self._timer.start()
        else:
            self._timer.stop()
