"""A dialog for a long job. It does not block, so "all off" stays in reach."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QLineEdit, QProgressBar, QWidget

from evrig.analysis.worker import Worker, failure
from evrig.app.window.background import Awaiting
from evrig.app.window.form import Form
from evrig.app.window.widgets import STRETCH, Message, button, column, label, refusals, row, scrolling
from evrig.recordings.parameters import BadParameters


class JobDialog(QDialog):
    """A form, and a job that runs in its own process. Closing the dialog cancels the job."""

    succeeded = Signal(object)

    def __init__(
        self,
        parent: QWidget,
        title: str,
        verb: str,
        model: type[BaseModel],
        *above: Any,
        below: tuple[Any, ...] = (),
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.resize(560, 520)
        self._worker, self._awaiting = Worker(), Awaiting(self)
        self.form, self.error, self.outcome = Form(), Message(), Message("faint")
        self.form.set_model(model)
        self.go_button = button(verb, self._start, role="go")
        self._busy = QProgressBar(minimum=0, maximum=0)
        self._busy.hide()
        actions = row((self._busy, 1), STRETCH, self.go_button, button("Close", self.reject))
        column(
            *above, (scrolling(self.form, *below), 1), self.error, self.outcome, actions, into=self, margin=10
        )
        self.finished.connect(self._awaiting.forget)
        self.finished.connect(self._worker.close)

    @property
    def is_working(self) -> bool:
        return self._busy.isVisible()

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        """A function and its arguments."""
        raise NotImplementedError

    def show_outcome(self, outcome: Any) -> None:
        paths, notes = outcome
        self.outcome.say("\n".join([f"Wrote {paths[0]}" + " and more" * (len(paths) > 1), *notes[:8]]))
        self.succeeded.emit(paths[0])

    def _start(self) -> None:
        self.outcome.say()
        if (values := self.form.checked_values(self.error)) is not None:
            with refusals(self.error.say):
                self._awaiting.add(self._worker.submit(*self.job(values)), self._end, self._end)
                self._set_busy(True)

    def _end(self, outcome: Any) -> None:
        self._set_busy(False)
        if isinstance(outcome, BaseException):
            self.error.say(failure(outcome))
        else:
            self.show_outcome(outcome)

    def _set_busy(self, busy: bool) -> None:
        self._busy.setVisible(busy)
        self.go_button.setEnabled(not busy)


def path_row(title: str, entry: QLineEdit, choose: Callable[[], str], *beside: Any) -> Any:
    name = label(title)
    name.setMinimumWidth(60)
    return row(name, (entry, 1), button("Choose…", lambda: entry.setText(choose() or entry.text())), *beside)


def typed_path(text: str, what: str) -> Path:
    if not text.strip():
        raise BadParameters(f"Name {what}.")
    return Path(text.strip().strip('"')).expanduser().absolute()
