"""Dialogs to say how a file is read, to export, to pair, and to analyse many sources."""

from pathlib import Path
from typing import Any

from pydantic import Field
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.app import file_jobs
from evrig.app.export import FORMATS, ExportOptions
from evrig.app.result_files import results_folder
from evrig.app.window.form import Form
from evrig.app.window.job_dialog import JobDialog, path_row, typed_path
from evrig.app.window.widgets import STRETCH, Choice, button, column, label, row
from evrig.recordings.files import data_folder, file_name, now, unused
from evrig.recordings.pairing import PairOptions
from evrig.recordings.parameters import BadParameters, Parameters, parse
from evrig.recordings.read_options import ReadOptions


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
        target = path_row("To", self.target, self._choose)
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
            typed_path(self.target.text(), "the file to write"),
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
            path_row("New run", self.out, lambda: QFileDialog.getExistingDirectory(self)),
        )

    def _file_row(self, title: str, entry: QLineEdit) -> Any:
        def ask_how() -> None:
            if entry.text().strip():
                ReadDialog(self, typed_path(entry.text(), title)).show()

        return path_row(
            title, entry, lambda: QFileDialog.getOpenFileName(self)[0], button("Read options…", ask_how)
        )

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        files = (
            typed_path(self.events.text(), "the event file"),
            typed_path(self.stack.text(), "the stack"),
            typed_path(self.out.text(), "the new run"),
        )
        return file_jobs.pair, *files, values


class Where(Parameters):
    workers: int | None = Field(None, ge=1, description="Processes on this computer")
    scheduler: str = Field(
        "", description="The address of a dask.distributed scheduler; empty for this computer"
    )


class ManyDialog(JobDialog):
    """One analysis of many sources, with their numbers gathered in one table."""

    def __init__(self, parent: QWidget, sources: list[Path], analysis: str) -> None:
        self.sources = QPlainTextEdit(
            "\n".join(map(str, sources)), placeholderText="A run or a file on each line"
        )
        self.sources.setFixedHeight(100)
        self.analysis = Choice(ANALYSES.names())
        self.analysis.setCurrentText(analysis)
        self.analysis.currentTextChanged.connect(lambda name: self.form.set_model(load_analysis(name).model))
        self.out = QLineEdit(str(unused(results_folder() / f"{now():%Y%m%d-%H%M%S}-combined")))
        self.where, self.read = Form(), Form()
        self.where.set_model(Where)
        self.read.set_model(ReadOptions)
        self.read.hide()
        reading = QCheckBox("Read options, the same for all files")
        reading.toggled.connect(self.read.setVisible)
        adding = column(
            button("Add files…", lambda: self._add(*QFileDialog.getOpenFileNames(self)[0])),
            button("Add a run…", lambda: self._add(QFileDialog.getExistingDirectory(self))),
            STRETCH,
        )
        above = (
            row((self.sources, 1), adding),
            row("Analysis", (self.analysis, 1)),
            path_row("Results", self.out, lambda: QFileDialog.getExistingDirectory(self)),
        )
        model, below = load_analysis(analysis).model, (self.where, reading, self.read)
        super().__init__(parent, "Analyse many", "Analyse", model, *above, below=below)

    def _add(self, *names: str) -> None:
        for name in filter(None, names):
            self.sources.appendPlainText(name)

    def job(self, values: dict[str, Any]) -> tuple[Any, ...]:
        sources = [typed_path(line, "") for line in self.sources.toPlainText().splitlines() if line.strip()]
        if len(sources) < 2:
            raise BadParameters("Name two runs or files, or more.")
        out, where = (
            typed_path(self.out.text(), "a folder for the results"),
            dict(parse(Where, self.where.values())),
        )
        return (
            file_jobs.analyse_many,
            self.analysis.currentText(),
            sources,
            values,
            out,
            self.read.values(),
            where,
        )
