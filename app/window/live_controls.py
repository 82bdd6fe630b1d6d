"""The devices, by hand. Typing sends nothing until Enter, and a run locks them all."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from evrig.app.window.number_entry import NumberEntry
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import STRETCH, Choice, Message, button, column, label, panel, row
from evrig.protocols import jobs


class LiveControls(QWidget):
    def __init__(self, link: RigLink) -> None:
        super().__init__()
        self._link = link
        self.error = Message()
        self.light_button = button("Light on", self.toggle_light, "Ctrl+L")
        self.light_button.setCheckable(True)
        self.excitation = NumberEntry(1, self._set_excitation, self.error.say)
        self.exposure = NumberEntry(20, self._set_exposure, self.error.say)
        self.threshold = NumberEntry(0, self._set_threshold, self.error.say)
        self.filter, self.port = Choice(), Choice(["frames", "events"])
        self.filter.textActivated.connect(lambda name: self._call(jobs.select_filter, name))
        self.port.textActivated.connect(lambda port: self._call(jobs.select_port, port))
        self.step = NumberEntry(20, lambda value: self.step.show_value(value), self.error.say)
        self.step.needs_enter = False
        self.nudges = {
            arrow: self._nudge_button(arrow, way) for arrow, way in zip("←↑↓→", (-1, -1j, 1j, 1), strict=True)
        }
        self._by_role = {
            "light": panel(row(self.light_button, self.excitation, label("mW/mm²", "faint"))),
            "frame_camera": panel(row("Exposure", self.exposure, label("ms", "faint"))),
            "event_camera": panel(row("Threshold", self.threshold)),
            "filter_wheel": panel(row("Filter", self.filter)),
            "light_path": panel(row("Mirror", self.port)),
            "stage": panel(row("Stage", *self.nudges.values(), self.step, label("µm", "faint"))),
        }
        groups = list(self._by_role.values())
        column(row(*groups[:3], STRETCH), row(*groups[3:], STRETCH), self.error, into=self, margin=0)
        link.rig_changed.connect(self._rig_changed)
        link.process_started.connect(self._enable)
        link.devices_changed.connect(self._enable)
        link.devices_changed.connect(self._restore)
        link.busy_changed.connect(self._enable)
        link.busy_changed.connect(self._restore)
        link.light_changed.connect(self._show_light)
        self._rig_changed()
        self._show_light()

    @property
    def _lit(self) -> bool:
        return bool(self._link.by_hand_mw_mm2)

    def toggle_light(self) -> None:
        if self.isEnabled():
            self._call(jobs.set_light, 0 if self._lit else self.excitation.value)
        self.light_button.setChecked(self._lit)

    def place_specimen(self, kind: str) -> None:
        if self.isEnabled():
            self._call(jobs.place_specimen, kind, then=lambda _: self._restore())

    def _rig_changed(self) -> None:
        rig = self._link.rig
        for role, group in self._by_role.items():
            group.setVisible(bool(rig and role in rig.devices))
        if rig and rig.event_camera:
            self.threshold.show_value(rig.event_camera.threshold)
        if rig and rig.filter_wheel:
            self.filter.refill(rig.filter_wheel.filters)
        self._enable()

    def _restore(self) -> None:
        """A run leaves the devices as its last step had them, and a new process as the rig file has them."""
        rig, process = self._link.rig, self._link.process
        if not self._link.is_busy and rig and process and process.is_alive and self._link.devices:
            if rig.event_camera:
                self._link.call(jobs.set_threshold, int(self.threshold.value), failed=lambda _: None)
            self._link.call(jobs.connect, then=self._show_positions, failed=lambda _: None)

    def _show_positions(self, devices: dict[str, Any]) -> None:
        for choice, role, key in ((self.filter, "filter_wheel", "filter"), (self.port, "light_path", "port")):
            choice.setCurrentIndex(choice.findText(str(devices.get(role, {}).get(key))))

    def _enable(self) -> None:
        self.setEnabled(bool(self._link.devices) and not self._link.is_busy)

    def _show_light(self) -> None:
        self.excitation.needs_enter = self._lit  # while it is dark, the light comes on at what stands there
        self.light_button.setChecked(self._lit)
        self.light_button.setText("Light off" if self._lit else "Light on")

    def _call(
        self, job: Callable[..., Any], *arguments: Any, then: Callable[[Any], None] | None = None
    ) -> None:
        self.error.say()
        self._link.call(job, *arguments, then=then, failed=self.error.say)

    def _set_excitation(self, value: float) -> None:
        if self._lit:
            self._call(jobs.set_light, value, then=lambda _: self.excitation.show_value(value))
        else:
            self.excitation.show_value(value)

    def _set_exposure(self, value: float) -> None:
        self._call(
            jobs.set_exposure, value / 1000, then=lambda taken_s: self.exposure.show_value(taken_s * 1000)
        )

    def _set_threshold(self, value: float) -> None:
        if value.is_integer():
            self._call(jobs.set_threshold, int(value), then=lambda _: self.threshold.show_value(value))
        else:
            self.error.say("A threshold is a whole number.")

    def _nudge_button(self, arrow: str, way: complex) -> QWidget:
        widget = button(
            arrow,
            lambda: self._call(jobs.nudge_stage, way.real * self.step.value, way.imag * self.step.value),
        )
        widget.setFixedWidth(30)
        return widget
