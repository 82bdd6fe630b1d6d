"""Find a run, and do something with it."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QInputDialog, QLineEdit, QWidget

from evrig.app.window.background import Desk, Lane
from evrig.app.window.comparison import Comparison
from evrig.app.window.dialogs import reveal
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import Choice, button, column, menu_button, row
from evrig.recordings.files import data_folder
from evrig.recordings.run import Run
from evrig.recordings.run_list import Listed, list_runs, listed

ANY_STATUS = "any status"
RESUMABLE = ("interrupted", "aborted", "failed")


class RunsPane(QWidget):
    chosen = Signal(object)
    repeat_wanted = Signal(object)
    resume_wanted = Signal(object, bool)  # and whether a stimulus that was cut is given again
    many_wanted = Signal()
    opened = Signal(object)
    loaded = Signal()

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._listing = desk, Lane(self)
        self.runs: dict[Path, Listed] = {}
        self.shown: list[Listed] = []
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setToolTip("Words from the date, protocol, sample, status or notes")
        self.search.textChanged.connect(self._filter)
        self.status = Choice([ANY_STATUS, "complete", "running", *RESUMABLE])
        self.status.setMinimumContentsLength(9)
        self.status.activated.connect(self._filter)
        self.table = TextTable()
        self._choosing = True
        self.table.selectionModel().selectionChanged.connect(self._selection_changed)
        self.table.doubleClicked.connect(lambda: self.opened.emit(self._first))
        self.repeat_button = button(
            "Repeat", lambda: self.repeat_wanted.emit(self._first), "Fill the form with its values"
        )
        self.resume_button = button(
            "Resume", lambda: self.resume_wanted.emit(self._first, False), "Do the steps that are left"
        )
        self.note_button = button("Note…", self._add_note)
        self.compare_button = button("Compare", self._compare, "Select two to four runs, with Ctrl")
        more, self.menu = menu_button("More")
        self._folder_action = self.menu.addAction("Open its folder", lambda: reveal(self._first))
        self._stimuli_action = self.menu.addAction(
            "Resume, and give a cut stimulus again", lambda: self.resume_wanted.emit(self._first, True)
        )
        self.menu.addAction("Analyse the selected runs together…", lambda: self.many_wanted.emit())
        self.menu.addAction("Look for new runs", self.reload)
        actions = self.repeat_button, self.resume_button, self.note_button, self.compare_button, more
        column(row((self.search, 1), self.status, *actions), (self.table, 1), into=self, margin=4)
        self._filter()

    def reload(self) -> None:
        folders = [data_folder() / "runs", data_folder() / "queues"]
        self._listing.ask(self, list_runs, folders, then=self._take)

    def _take(self, runs: list[Listed]) -> None:
        self.runs |= {run.path: run for run in runs}
        self._filter()
        self.loaded.emit()

    def update_run(self, path: Path, select: bool = False) -> None:
        """Also one from another folder."""
        self.runs[path] = listed(path)
        self._filter(selected=[path] if select else None)

    def latest(self, protocol: str, simulated: bool) -> Path | None:
        wanted = protocol, simulated, "complete"
        runs = [run for run in self.runs.values() if (run.protocol, run.simulated, run.status) == wanted]
        return max(runs, key=lambda run: run.started).path if runs else None

    @property
    def selected(self) -> list[Listed]:
        return [self.shown[place] for place in self.table.selected_rows()]

    @property
    def _first(self) -> Path:
        return self.selected[0].path

    def _filter(self, *_: Any, selected: list[Path] | None = None) -> None:
        kept = set(selected or [run.path for run in self.selected])
        search, status = self.search.text(), self.status.currentText()
        runs = [
            run for run in self.runs.values() if status in (ANY_STATUS, run.status) and run.matches(search)
        ]
        self._choosing = False
        self.shown = sorted(runs, key=lambda run: (run.started, run.path.name), reverse=True)
        rows = [
            (
                run.started[:16],
                run.protocol,
                run.sample,
                run.status + ", simulated" * run.simulated,
                run.notes,
            )
            for run in self.shown
        ]
        self.table.show_rows(["started", "protocol", "sample", "status", "notes"], rows)
        for place, run in enumerate(self.shown):
            if run.path in kept:
                self.table.select_too(place)
        self._selection_changed()
        self._choosing = True

    def _selection_changed(self) -> None:
        selected = [run for run in self.selected if run.status != "unreadable"]
        for widget in (self.repeat_button, self.note_button):
            widget.setEnabled(len(selected) == 1)
        self._folder_action.setEnabled(len(self.selected) == 1)
        self.resume_button.setEnabled(len(selected) == 1 and selected[0].status in RESUMABLE)
        self._stimuli_action.setEnabled(self.resume_button.isEnabled())
        self.compare_button.setEnabled(2 <= len(selected) <= 4)
        if len(selected) == 1 and self._choosing:
            self.chosen.emit(selected[0].path)

    def _add_note(self) -> None:
        path = self._first
        text, accepted = QInputDialog.getText(
            self, "Add a note", "It is kept with the run, under today's date."
        )
        if accepted and text.strip():
            Run(path, recover=False).add_note(text)
            self.update_run(path)

    def _compare(self) -> None:
        self.comparison = Comparison(
            [Run(run.path, recover=False) for run in self.selected], self._desk, self
        )
        self.comparison.show()
