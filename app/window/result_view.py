"""Any result: its figures, numbers and tables."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit, QTabWidget

from evrig.analysis.figures import Figure, Picture
from evrig.analysis.wording import shown
from evrig.app import result_files
from evrig.app.drawn import Shape
from evrig.app.result_files import ShownResult
from evrig.app.window.background import Desk
from evrig.app.window.dialogs import agreed, reveal
from evrig.app.window.figure_view import FigureView
from evrig.app.window.shapes import AREA_TOOLS, ShapeEditor
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import STRETCH, Choice, Message, button, panel, row
from evrig.recordings.files import file_name

MAX_ROWS = 1000


class ResultView(QTabWidget):
    shapes_wanted = Signal(str, list)  # an analysis' parameter, and the shapes to run it with

    def __init__(self, desk: Desk, editable: bool = True) -> None:
        super().__init__(documentMode=True)
        self.result: ShownResult | None = None
        self._desk = desk
        self._editable = editable
        self._figures: list[Figure] = []
        self._place = 0
        self.figure_choice = Choice()
        self.figure_choice.currentIndexChanged.connect(self._figure_chosen)
        self.figure_view, self.linked_view = FigureView(), FigureView()
        self.figure_view.outline_clicked.connect(self._show_linked)
        self._caption, self.notes = Message("faint"), Message("warning")
        self.editor = ShapeEditor(self.figure_view, self.figure_view.plotItem.vb)
        self.edit_button = button("Edit shapes", self._edit, "Draw or move them, then run the analysis again")
        self.rerun_button = button("Run with these", self._rerun, role="go")
        self.export_button = button("Export…", self._export, "This figure as SVG or PNG, or its data as CSV")
        steps = [button("<", lambda: self._step(-1), "Previous"), button(">", lambda: self._step(1), "Next")]
        for step_button in steps:
            step_button.setFixedWidth(30)
        figures = panel(
            row((self.figure_choice, 1), *steps),
            self.editor,
            (self.figure_view, 3),
            (self.linked_view, 2),
            self._caption,
            self.notes,
            row(self.edit_button, self.rerun_button, STRETCH, self.export_button),
            margin=4,
        )
        self.numbers, self.table, self.table_choice = TextTable(), TextTable(), Choice()
        self.table_choice.currentTextChanged.connect(self._read_table)
        self._table_note = Message("faint")
        self.addTab(figures, "Figures")
        self.all_notes = QPlainTextEdit(readOnly=True)
        self.addTab(panel((self.numbers, 3), (self.all_notes, 1)), "Numbers")
        folder = button(
            "Folder", self._open_folder, "It holds the whole tables as CSV, and the images as TIFF"
        )
        self._tables = panel(row((self.table_choice, 1), folder), self.table, self._table_note, margin=4)
        self.addTab(self._tables, "Tables")
        self.currentChanged.connect(lambda: self._read_table())
        self._show_figure()

    def show_result(self, result: ShownResult | None) -> None:
        """It stays on the figure of the same name, if the result has one."""
        title, self.result = self.figure_choice.currentText(), result
        self._figures = result.drawn if result else []
        titles = [figure.title for figure in self._figures]
        self._place = titles.index(title) if title in titles else 0
        self.figure_choice.refill(titles, self._place)
        self.table_choice.refill(result.tables if result else [])
        notes = result.summary.notes if result else []
        self.notes.say("\n".join(notes[:2]) + f"\n{len(notes) - 2} more under Numbers." * (len(notes) > 2))
        rows = [(name, shown(value)) for name, value in (result.numbers if result else {}).items()]
        self.numbers.show_rows(["name", "value"], rows)
        self.all_notes.setPlainText("\n\n".join(notes))
        self.all_notes.setVisible(bool(notes))
        self._show_figure()
        self._read_table()

    def may_drop_shapes(self) -> bool:
        is_at_work = self.editor.is_edited and self.editor.shapes
        return not is_at_work or agreed(
            self, "The analysis has not run with the shapes that you drew. Drop them?"
        )

    @property
    def figure(self) -> Figure | None:
        return self._figures[self._place] if self._figures else None

    def _step(self, step: int) -> None:
        if self._figures:
            self.figure_choice.setCurrentIndex((self._place + step) % len(self._figures))

    def _figure_chosen(self, place: int) -> None:
        if place != self._place and self.may_drop_shapes():
            self._place = place
            self._show_figure()
        self.figure_choice.setCurrentIndex(self._place)

    def _show_figure(self) -> None:
        self._desk.drop(self.linked_view)
        figure = self.figure
        self.editor.reset()
        self.editor.use("")
        self.figure_view.show_figure(figure)
        picture = figure if isinstance(figure, Picture) else None
        linked = bool(picture and picture.linked_tables and picture.outlines)
        self._caption.say((figure.caption if figure else "") + " Click an outline for its trace." * linked)
        for widget in (self.editor, self.rerun_button, self.linked_view):
            widget.hide()
        self.edit_button.setVisible(bool(self._editable and picture and picture.edits))
        self.export_button.setEnabled(figure is not None)

    def _show_linked(self, name: str) -> None:
        if self.result and isinstance(self.figure, Picture) and self.figure.linked_tables:
            self.linked_view.show_figure(None)
            self.linked_view.show()
            self._desk.ask(
                self.linked_view, result_files.linked_plot, self.result.path, self.figure.linked_tables, name,
                then=self.linked_view.show_figure, failed=self.notes.say,
            )  # fmt: skip

    def _edit(self) -> None:
        picture = self.figure
        assert isinstance(picture, Picture)
        self.figure_view.show_figure(picture, with_outlines=False)
        self.editor.offer(("line", "polyline") if picture.edits == "lines" else AREA_TOOLS)
        self.editor.reset([Shape(np.asarray(outline.points, float)) for outline in picture.outlines])
        self.editor.use("line" if picture.edits == "lines" else "circle")
        self._caption.say("Draw to add. Right-click a shape to delete it.")
        self.edit_button.hide()
        self.editor.show()
        self.rerun_button.show()

    def _rerun(self) -> None:
        assert isinstance(self.figure, Picture)
        self.shapes_wanted.emit(self.figure.edits, self.editor.shapes)

    def _export(self) -> None:
        assert self.result and self.figure
        folder, place = self.result.path, self._place  # another result may arrive while the name is chosen
        start = str(Path.home() / f"{file_name(self.figure.title)}.svg")
        name, kind = QFileDialog.getSaveFileName(
            self, "Export", start, "SVG (*.svg);;PNG (*.png);;Its data (*.csv)"
        )
        path = Path(name if Path(name).suffix.lower() in (".svg", ".png", ".csv") else name + kind[-5:-1])
        if name and (path == Path(name) or not path.exists() or agreed(self, f"Replace {path}?")):
            self._desk.ask(
                path, result_files.export_figure, folder, place, path,
                then=lambda path: self._caption.say(f"Saved {path}"), failed=self.notes.say,
            )  # fmt: skip

    def _open_folder(self) -> None:
        if self.result:
            reveal(self.result.path)

    def _read_table(self) -> None:
        self._desk.disk.drop(self)
        self._show_table([[]])
        if self.currentWidget() is self._tables and self.result and self.result.tables:
            path = self.result.path / f"{self.table_choice.currentText()}.csv"
            self._desk.disk.ask(
                self,
                result_files.first_rows,
                path,
                MAX_ROWS + 1,
                then=self._show_table,
                failed=self._table_note.say,
            )

    def _show_table(self, rows: list[list[str]]) -> None:
        self.table.show_rows(rows[0], rows[1 : MAX_ROWS + 1])
        self._table_note.say(
            f"The first {MAX_ROWS} rows; the file has them all." * (len(rows) > MAX_ROWS + 1)
        )
