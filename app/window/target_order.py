"""The list of pulses: which ROIs are lit together, and in what order."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QListWidget, QListWidgetItem, QWidget

from evrig.app.window.widgets import button, column, row

Row = tuple[tuple[int, ...], bool]  # a group of ROIs, and whether it is lit


class TargetOrder(QWidget):
    changed = Signal()
    selection_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self.list = QListWidget()
        self.list.setToolTip("One pulse for each ticked row, from the top. Other rows are only read.")
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.itemSelectionChanged.connect(self.selection_changed)
        self.list.itemChanged.connect(self._ticked)
        self.group_button = button("Group", self._group, "Light the selected rows together")
        self.split_button = button("Split", self._split, "Light their ROIs one by one")
        self.up_button = button("Earlier", lambda: self._move(-1))
        self.down_button = button("Later", lambda: self._move(1))
        buttons = column(
            row(self.group_button, self.split_button), row(self.up_button, self.down_button), None
        )
        column(row((self.list, 1), buttons), into=self, margin=0)

    @property
    def groups(self) -> list[list[int]]:
        return [list(group) for group, lit in self._rows if lit]

    @property
    def shown(self) -> list[int]:
        """The ROIs of the selected rows, or else all that are lit."""
        groups = [self._rows[place][0] for place in self._selected()] or self.groups
        return [number for group in groups for number in group]

    def renumber(self, new_numbers: Mapping[int, int], count: int) -> None:
        """ROIs without a new number are gone, and new ones come last."""
        rows = [
            (tuple(new_numbers[old] for old in group if old in new_numbers), lit) for group, lit in self._rows
        ]
        added = [((number,), True) for number in range(1, count + 1) if number not in new_numbers.values()]
        self._become([entry for entry in rows if entry[0]] + added, [])

    def show_doses(self, doses_mj_mm2: Mapping[int, float]) -> None:
        self.list.blockSignals(True)
        for place, (group, lit) in enumerate(self._rows):
            text = f"ROI {' + '.join(map(str, group))}" + " (only read)" * (not lit)
            if lit and doses_mj_mm2:
                text += f"  ·  {', '.join(f'{doses_mj_mm2.get(number, 0):.3g}' for number in group)} mJ/mm²"
            self.list.item(place).setText(text)
        self.list.blockSignals(False)

    def _selected(self) -> list[int]:
        return sorted(index.row() for index in self.list.selectedIndexes())

    def _become(self, rows: list[Row], selected: list[int]) -> None:
        self._rows = rows
        self.list.blockSignals(True)
        self.list.clear()
        for place, (_, lit) in enumerate(rows):
            item = QListWidgetItem(self.list)
            item.setCheckState(Qt.CheckState.Checked if lit else Qt.CheckState.Unchecked)
            item.setSelected(place in selected)
        self.show_doses({})
        self.changed.emit()

    def _ticked(self, item: QListWidgetItem) -> None:
        place = self.list.row(item)
        self._rows[place] = self._rows[place][0], item.checkState() == Qt.CheckState.Checked
        self.changed.emit()

    def _group(self) -> None:
        if selected := self._selected():
            rows = [entry for place, entry in enumerate(self._rows) if place not in selected]
            rows.insert(selected[0], (tuple(sorted(self.shown)), True))
            self._become(rows, selected[:1])

    def _split(self) -> None:
        selected = self._selected()
        rows: list[Row] = []
        for place, (group, lit) in enumerate(self._rows):
            rows += [((number,), lit) for number in group] if place in selected else [(group, lit)]
        self._become(rows, [])

    def _move(self, step: int) -> None:
        selected, rows = self._selected(), list(self._rows)
        if selected and selected[0] + step >= 0 and selected[-1] + step < len(rows):
            for place in selected[::-step]:
                rows[place], rows[place + step] = rows[place + step], rows[place]
            self._become(rows, [place + step for place in selected])
