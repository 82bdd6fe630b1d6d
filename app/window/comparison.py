"""Runs side by side: what differs in their parameters, and their newest results."""

from functools import partial

from PySide6.QtWidgets import QDialog, QWidget

from evrig.analysis.wording import shown
from evrig.app.result_files import Findings, look_up
from evrig.app.window.background import Desk
from evrig.app.window.result_view import ResultView
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import column, label, row
from evrig.recordings.run import Run


class Comparison(QDialog):
    def __init__(self, runs: list[Run], desk: Desk, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Compare runs")
        self.resize(1200, 680)
        settings = [
            {"protocol": run.record.protocol, "sample": run.record.sample}
            | run.record.parameters
            | run.record.analysis_parameters
            for run in runs
        ]
        names = [
            name
            for name in dict.fromkeys(name for one in settings for name in one)
            if len({repr(one.get(name)) for one in settings}) > 1
        ]
        self.differences = TextTable()
        rows = [[name, *(shown(one.get(name)) for one in settings)] for name in names]
        self.differences.show_rows(["what differs", *(run.path.name for run in runs)], rows)
        self.views = [ResultView(desk, editable=False) for _ in runs]
        for run, view in zip(runs, self.views, strict=True):
            desk.disk.ask(run.path, look_up, run.path, then=partial(_show, view), failed=view.notes.say)
            for other in self.views:
                view.figure_choice.currentTextChanged.connect(other.figure_choice.setCurrentText)
        titles = [label(run.path.name + " · simulated" * run.simulated) for run in runs]
        sides = [(column(title, view), 1) for title, view in zip(titles, self.views, strict=True)]
        column((self.differences, 1), (row(*sides), 4), into=self)


def _show(view: ResultView, found: Findings) -> None:
    view.show_result(found.shown)
