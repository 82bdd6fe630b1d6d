"""The wiring check. The dialog does not block, so that "all off" stays in reach."""

from typing import Any

from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication, QDialog, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from evrig.app.window.rig_link import RigLink
from evrig.app.window.theme import colours
from evrig.app.window.widgets import STRETCH, button, column, label, row
from evrig.protocols.wiring_check import EXCITATION_MW_MM2, MARKS, Finding, check_job, verdict

COLOURS = {"ok": "text", "failed": "error", "skipped": "faint"}


class CheckDialog(QDialog):
    def __init__(self, link: RigLink, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check the wiring")
        self.resize(900, 600)
        self._link = link
        self._checking = False
        self.findings: list[Finding] = []
        self.table = QTableWidget(0, 3)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setHorizontalHeaderLabels(["", "what", "result"])
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setSectionResizeMode(2, QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.verticalHeader().hide()
        self.summary = label(wrap=True)
        self.start_button = button("Start", self.start, role="go")
        advice = f"Put a fluorescent sample in view. It is lit for about 4 s, at up to {EXCITATION_MW_MM2:g} mW/mm²."
        buttons = row(self.start_button, button("Copy", self._copy), STRETCH, button("Close", self.reject))
        column(label(advice, wrap=True), (self.table, 1), self.summary, buttons, into=self)
        link.message.connect(self._add)
        link.busy_changed.connect(self.start_button.setDisabled)

    def start(self) -> None:
        if self._link.is_busy:
            return
        self.findings, self._checking = [], True
        self.table.setRowCount(0)
        self.summary.setText("Checking…")
        self._link.occupy(check_job, then=self._ended, failed=self._ended)

    def reject(self) -> None:
        """Esc is "all off" here too."""
        if self._checking:
            self._link.all_off()
        super().reject()

    def _add(self, kind: str, finding: Any) -> None:
        if kind != "finding":
            return
        place = len(self.findings)
        self.findings.append(finding)
        self.table.insertRow(place)
        for side, text in enumerate((MARKS[finding.status], finding.subject, finding.text)):
            item = QTableWidgetItem(text)
            item.setForeground(QColor(colours[COLOURS[finding.status]]))
            self.table.setItem(place, side, item)

    def _ended(self, outcome: Any) -> None:
        self._checking, rig = False, self._link.rig
        self.summary.setText(verdict(rig, outcome) if rig and isinstance(outcome, list) else str(outcome))
        if rig:
            self._link.connect_devices()

    def _copy(self) -> None:
        lines = [f"{MARKS[one.status]}\t{one.subject}\t{one.text}" for one in self.findings]
        QApplication.clipboard().setText("\n".join([*lines, self.summary.text()]))
