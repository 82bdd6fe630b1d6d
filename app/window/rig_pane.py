"""The technician's checklist: the devices, and each calibration's age and result."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from evrig.analysis.wording import shown
from evrig.app.window.rig_link import RigLink
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import STRETCH, Message, button, column, label, row
from evrig.protocols.checklist import checklist


class RigPane(QWidget):
    calibration_wanted = Signal(str)
    result_wanted = Signal(str)  # a protocol, for its latest run
    quick_check_wanted = Signal()
    edit_wanted = Signal()
    check_wanted = Signal()

    def __init__(self, link: RigLink) -> None:
        super().__init__()
        self._link = link
        self.optics, self.fault, self.devices = label(wrap=True), Message(), TextTable()
        self.connect_button = button("Connect", link.connect_devices, "Open the devices, and read them again")
        self.edit_button = button("Edit…", self.edit_wanted.emit, "Devices, optics and limits")
        self.check_button = button("Check…", self.check_wanted.emit, "Test every device and cable")
        self.quick_button = button(
            "Quick characterization",
            self.quick_check_wanted.emit,
            "A short sweep on a pollen grain: event rate, SBR and least ΔF/F₀",
        )
        self._calibrations = QGridLayout()
        self._calibrations.setColumnStretch(0, 1)
        self.verdicts: dict[str, str] = {}
        self.run_buttons: dict[str, QWidget] = {}
        self.result_buttons: dict[str, QWidget] = {}
        column(
            self.optics,
            row(self.connect_button, self.check_button, self.edit_button, STRETCH),
            self.fault,
            self.devices,
            label("Calibrations", "heading"),
            self._calibrations,
            row(self.quick_button, STRETCH),
            STRETCH,
            into=self,
        )
        for signal in (link.rig_changed, link.devices_changed, link.busy_changed):
            signal.connect(self._refresh)
        self.setEnabled(False)

    def _refresh(self) -> None:
        link, rig = self._link, self._link.rig
        self.setEnabled(rig is not None and not link.is_busy)
        if rig is None or link.is_busy:
            return
        path = (
            "flip mirror" if rig.light_path else f"splitter with {rig.optics.event_share:.0%} to the events"
        )
        self.optics.setText(
            f"{rig.name}: objective {rig.optics.objective}, relay {rig.optics.event_relay:g}×, {path}"
        )
        self.fault.say(link.fault)
        waiting = "not open" if link.fault else "opening…"
        rows = [(role.replace("_", " "), _identity(link.devices.get(role, waiting))) for role in rig.devices]
        self.devices.show_rows(["device", "it says"], rows)
        self.devices.setMaximumHeight(
            (len(rows) + 1) * self.devices.verticalHeader().defaultSectionSize() + 4
        )
        while item := self._calibrations.takeAt(0):
            if widget := item.widget():
                widget.hide()
                widget.deleteLater()
        for place, standing in enumerate(checklist(rig, link.devices)):
            name = standing.protocol
            self.verdicts[name] = standing.verdict
            self.run_buttons[name] = button("Run", partial(self.calibration_wanted.emit, name))
            text = f"{'✓' if standing.is_good else '✗'} {name}\n    {standing.verdict}"
            self.result_buttons[name] = button(
                "Show", partial(self.result_wanted.emit, name), "Its latest result"
            )
            self.result_buttons[name].setEnabled(standing.verdict != "never made")
            self._calibrations.addWidget(self.result_buttons[name], place, 1)
            self._calibrations.addWidget(
                label(text, "" if standing.is_good else "warning", wrap=True), place, 0
            )
            self._calibrations.addWidget(self.run_buttons[name], place, 2)


def _identity(said: dict[str, Any] | str) -> str:
    """Without the light's state, which the status bar keeps up to date."""
    kept = {key: value for key, value in said.items() if key != "output"} if isinstance(said, dict) else said
    return shown(kept).removeprefix("model: ")
