"""Run, pause and abort, with the run's progress."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from evrig.analysis.wording import clock_text
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import Message, button, column, row
from evrig.protocols.control import Progress, RunAborted


class RunControls(QWidget):
    failed = Signal(object)

    def __init__(self, link: RigLink, run: Callable[[], None]) -> None:
        super().__init__()
        self._link = link
        self.run_button = button("Run", run, "F5", "go")
        self.pause_button = button(
            "Pause", self._toggle_pause, "The rig waits, dark, when the step has ended"
        )
        self.pause_button.setCheckable(True)
        self.abort_button = button(
            "Abort", link.all_off, "The light goes off at once; what was recorded is kept"
        )
        self.bar, self.state = QProgressBar(), Message("faint")
        buttons = row((self.run_button, 2), (self.pause_button, 1), (self.abort_button, 1))
        column(buttons, self.bar, self.state, into=self, margin=0)
        link.rig_changed.connect(self._show_busy)
        link.busy_changed.connect(self._show_busy)
        link.progress.connect(self._show_progress)
        link.run_ended.connect(self._run_ended)
        self._show_busy()

    def start(self, job: Callable[..., Any], *arguments: Any) -> None:
        self._link.occupy(job, *arguments, then=lambda _: self.state.say("Finished."), failed=self._failed)
        if self._link.is_busy:
            self.state.say("Checking…")

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, RunAborted):
            self.state.say("Aborted. What was recorded is kept.")
        else:
            self.failed.emit(error)

    def _toggle_pause(self) -> None:
        if self._link.process:
            self._link.process.pause(self.pause_button.isChecked())
            self.pause_button.setText("Continue" if self.pause_button.isChecked() else "Pause")

    def _run_ended(self) -> None:
        self.bar.setValue(0)
        self.state.say()

    def _show_busy(self) -> None:
        busy = self._link.is_busy
        self.run_button.setEnabled(not busy and self._link.rig is not None)
        self.pause_button.setChecked(False)
        self.pause_button.setText("Pause")
        self.pause_button.setEnabled(busy)
        self.abort_button.setEnabled(busy)
        self.bar.setVisible(busy)
        self._run_ended()

    def _show_progress(self, progress: Progress) -> None:
        self.bar.setValue(round(100 * progress.fraction))
        step = f"step {min(progress.steps_done + 1, progress.steps)} of {progress.steps}"
        pausing = (
            "Paused, dark, before "
            if progress.paused
            else "Will pause after " * self.pause_button.isChecked()
        )
        self.state.say(f"{pausing}{step} · {clock_text(progress.left_s)} left")
