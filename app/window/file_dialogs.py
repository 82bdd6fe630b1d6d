"""Dialogs to export, to pair, and to say how a file is read. None blocks, so "all off" stays in reach."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QFileDialog, QLineEdit, QProgressBar, QWidget

from evrig.analysis.worker import Worker, failure
from evrig.app import file_jobs
from evrig.app.export import FORMATS, ExportOptions
from evrig.app.window.background import Awaiting
from evrig.app.window.form import Form
from evrig.app.window.widgets import STRETCH, Choice, Message, button, column, label, row, scrolling
from evrig.recordings.files import data_folder, file_name, now, unused
from evrig.recordings.pairing import PairOptions
from evrig.recordings.parameters import BadParameters, parse
from evrig.recordings.read_options import ReadOptions


class JobDialog(QDialog):
    """A form, and a job that runs in its own process. Closing the dialog cancels the job."""

    succeeded = Signal(object)

    def __init__(self, parent: QWidget, title: str, verb: str, model: type[BaseModel], *above: Any) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.resize(560, 520)
        self._model, self._worker, self._awaiting = model, Worker(), Awaiting(self)
        self.form, self.error, self.outcome = Form(), Message(), Message("faint")
        self.form.set_model(model)
        self.go_button = button(verb, self._start, role="go")
        self._busy = QProgressBar(minimum=0, maximum=0)
        self._busy.hide()
        actions = row((self._busy, 1), STRETCH, self.go_button, button("Close", self.reject))
        column(*above, (scrolling(self.form), 1), self.error, self.outcome, actions, into=self, margin=10)
        self.finished.connect(self._awaiting.forget)
        self.finished.connect(self._worker.close)

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        """A function and its arguments."""
        raise NotImplementedError

    def show_outcome(self, outcome: Any) -> None:
        paths, notes = outcome
        self.outcome.say("\n".join([f"Wrote {paths[0]}" + " and more" * (len(paths) > 1), *notes[:8]]))
        self.succeeded.emit(paths[0])

    def _start(self) -> None:
        self.outcome.say()
        try:
            values = self.form.values()
            parse(self._model, values)
            job = self.job(values)
        except BadParameters as error:
            self.error.say("" if self.form.show_errors(error.by_field) else error)
            return
        self.form.show_errors({})
        self.error.say()
        self._set_busy(True)
        self._awaiting.add(self._worker.submit(*job), self._end, self._end)

    def _end(self, outcome: Any) -> None:
        self._set_busy(False)
        if isinstance(outcome, BaseException):
            self.error.say(failure(outcome))
        else:
            self.show_outcome(outcome)

    def _set_busy(self, busy: bool) -> None:
        self._busy.setVisible(busy)
        self.go_button.setEnabled(not busy)


def _path_row(title: str, entry: QLineEdit, choose: Callable[[], str], *beside: Any) -> Any:
    name = label(title)
    name.setMinimumWidth(60)
    return row(name, (entry, 1), button("Choose…", lambda: entry.setText(choose() or entry.text())), *beside)


def _path(entry: QLineEdit, what: str) -> Path:
    if not entry.text().strip():
        raise BadParameters(f"Name {what}.")
    return Path(entry.text().strip().strip('"')).expanduser().absolute()


class ReadDialog(JobDialog):
    """The options are kept for the file, once it can be read with them."""

    def __init__(self, parent: QWidget, source: Path, question: str = "") -> None:
        self._source, self._values = source, file_jobs.told(source)
        hint = label("Fill in only what the file leaves unsaid or has wrong.", "faint")
        super().__init__(parent, f"How to read {source.name}", "Read", ReadOptions, hint)
        self.form.set_values(self._values)
        self.error.say(question)

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        self._values = values
        return file_jobs.open_questions, self._source, values

    def show_outcome(self, outcome: Any) -> None:
        question, _ = outcome
        self.error.say(question)
        file_jobs.tell(self._source, self._values)  # also half an answer: pairing needs no frame rate
        if not question:
            self.accept()
            self.succeeded.emit(self._source)


class ExportDialog(JobDialog):
    def __init__(self, parent: QWidget, source: Path, values: dict[str, Any]) -> None:
        self._source = source
        self.target = QLineEdit(str(data_folder() / "exports" / f"{file_name(source.stem)}.h5"))
        self.format = Choice(FORMATS)
        self.format.currentTextChanged.connect(self._set_suffix)
        self.replace = QCheckBox("Replace a file of that name")
        target = _path_row("To", self.target, self._choose)
        above = row("Format", (self.format, 1)), target, self.replace
        super().__init__(parent, f"Export {source.name}", "Export", ExportOptions, *above)
        self.form.set_values(values)

    def _choose(self) -> str:
        quiet = QFileDialog.Option.DontConfirmOverwrite  # the check box decides that
        return QFileDialog.getSaveFileName(self, dir=self.target.text(), options=quiet)[0]

    def _stem_and_suffix(self) -> tuple[str, str]:
        text = self.target.text().strip()
        known = (
            suffix for suffixes in FORMATS.values() for suffix in suffixes if text.lower().endswith(suffix)
        )
        length = len(text) - len(next(known, ""))
        return text[:length], text[length:]

    def _set_suffix(self, name: str) -> None:
        self.target.setText(self._stem_and_suffix()[0] + FORMATS[name][0])

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        stem, suffix = self._stem_and_suffix()
        if stem and not suffix:
            self._set_suffix(self.format.currentText())
        return (
            file_jobs.export,
            self._source,
            _path(self.target, "the file to write"),
            values,
            self.replace.isChecked(),
        )


class PairDialog(JobDialog):
    def __init__(self, parent: QWidget, events: Path | None) -> None:
        self.events, self.stack = QLineEdit(str(events or "")), QLineEdit()
        self.out = QLineEdit(str(unused(data_folder() / "runs" / f"{now():%Y%m%d-%H%M%S}-pair")))
        super().__init__(
            parent,
            "Pair events with a frame stack",
            "Pair",
            PairOptions,
            self._file_row("Events", self.events),
            self._file_row("Stack", self.stack),
            _path_row("New run", self.out, lambda: QFileDialog.getExistingDirectory(self)),
        )

    def _file_row(self, title: str, entry: QLineEdit) -> Any:
        def ask_how() -> None:
            if entry.text().strip():
                ReadDialog(self, _path(entry, title)).show()

        return _path_row(
            title, entry, lambda: QFileDialog.getOpenFileName(self)[0], button("Read options…", ask_how)
        )

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        files = (
            _path(self.events, "the event file"),
            _path(self.stack, "the stack"),
            _path(self.out, "the new run"),
        )
        return file_jobs.pair, *files, values
