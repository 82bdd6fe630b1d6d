"""The File menu's dialogs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evrig.app import file_jobs
from evrig.app.result_files import is_run
from evrig.app.window.file_dialogs import ExportDialog, ManyDialog, PairDialog, ReadDialog
from evrig.app.window.job_dialog import JobDialog

if TYPE_CHECKING:
    from evrig.app.window.main_window import MainWindow


class FileActions:
    def __init__(self, window: "MainWindow") -> None:
        self._window = window
        self.dialog: Any = None  # the latest

    @property
    def _file(self) -> Path | None:
        source = self._window.source
        return source if source and not is_run(source) else None

    def look_over(self) -> None:
        """Ask what the open file leaves open, and show what was assumed or lost."""
        if source := self._file:
            arguments = source, file_jobs.told(source)
            self._window.desk.ask(
                self, file_jobs.open_questions, *arguments, then=partial(self._report, source)
            )

    def _report(self, source: Path, outcome: tuple[str, tuple[str, ...]]) -> None:
        question, problems = outcome
        if question:
            self._show(ReadDialog(self._window, source, question), self._window.open_source)
        elif problems:
            text = f"{source.name}: {'; '.join(problems)}"
            self._window.log.add(text)
            self._window.banner.say(
                text,
                "Read options…" * ("read option" in text),
                self.ask_how_to_read if "read option" in text else None,
            )

    def ask_how_to_read(self) -> None:
        if self._file:
            self._show(ReadDialog(self._window, self._file), self._window.open_source)
        else:
            self._window.warn("Read options are for another program's file. Open one first.")

    def pair(self) -> None:
        self._show(PairDialog(self._window, self._file), self._window.open_source)

    def analyse_many(self) -> None:
        window = self._window
        sources = [run.path for run in window.runs_pane.selected]
        self._show(ManyDialog(window, sources, window.analysis_pane.settings.name), window.open_source)

    def export(self) -> None:
        """Of a run, the recording that the player shows is offered."""
        window = self._window
        if window.source is None:
            window.warn("Open a run or a file first.")
            return
        shown = window.player.recording_choice
        several = not self._file and window.player.isVisible() and shown.count() > 1
        dialog = ExportDialog(window, window.source, {"recording": shown.currentText()} if several else {})
        self._show(dialog, lambda path: window.tell(f"Wrote {path}"))

    def _show(self, dialog: JobDialog, then: Callable[[Path], None]) -> None:
        self.dialog = dialog
        dialog.succeeded.connect(then)
        dialog.show()

    def working(self) -> list[str]:
        return [dialog.windowTitle() for dialog in self._window.findChildren(JobDialog) if dialog.is_working]

    def close(self) -> None:
        for dialog in self._window.findChildren(JobDialog):
            dialog.reject()
