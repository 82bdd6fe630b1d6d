"""The File menu's entries for other programs' files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evrig.app import file_jobs
from evrig.app.window.file_dialogs import ExportDialog, JobDialog, PairDialog, ReadDialog

if TYPE_CHECKING:
    from evrig.app.window.main_window import MainWindow


class FileActions:
    def __init__(self, window: "MainWindow") -> None:
        self._window = window
        self.dialog: Any = None  # the latest
        window.file_menu.addAction("Read options…", self.ask_how_to_read)
        window.file_menu.addAction("Pair events with a stack…", self.pair)
        window.file_menu.addAction("Export…", "Ctrl+E", self.export)

    @property
    def _file(self) -> Path | None:
        source = self._window.source
        return source if source and not (source / "run.json").exists() else None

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

    def close(self) -> None:
        for dialog in self._window.findChildren(JobDialog):
            dialog.reject()
