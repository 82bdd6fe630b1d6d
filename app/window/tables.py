"""A read-only table of texts that stays quick with many rows."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QAbstractItemView, QTableView

from evrig.app.window.widgets import paragraphs

Index = QModelIndex | QPersistentModelIndex
WIDEST_COLUMN_PX = 260


class _Rows(QAbstractTableModel):
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.header)

    def data(self, index: Index, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return self.rows[index.row()][index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return paragraphs(self.rows[index.row()][index.column()])
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        wanted = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.header[section] if wanted and section < len(self.header) else None


class TextTable(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self._rows = _Rows(self)
        self.setModel(self._rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultSectionSize(50)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)

    @property
    def rows(self) -> Sequence[Sequence[str]]:
        return self._rows.rows

    def show_rows(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self._rows.beginResetModel()
        self._rows.header, self._rows.rows = header, rows
        self._rows.endResetModel()
        for place, name in enumerate(header[:-1]):
            longest = max([name, *(row[place] for row in rows[:50])], key=len)
            self.setColumnWidth(
                place, min(self.fontMetrics().horizontalAdvance(longest) + 22, WIDEST_COLUMN_PX)
            )

    def select_too(self, place: int) -> None:
        flags = QItemSelectionModel.SelectionFlag
        self.selectionModel().setCurrentIndex(self._rows.index(place, 0), flags.Select | flags.Rows)

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())
