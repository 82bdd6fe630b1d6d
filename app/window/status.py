"""What is always in view: the light, the dose, the disk and what went wrong."""

import shutil
from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPlainTextEdit, QPushButton, QStatusBar, QWidget

from evrig.app.window.background import Lane
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import Message, button, column, label, row, set_role
from evrig.protocols.control import Progress
from evrig.recordings.files import data_folder, nearest_existing, now


class StatusBar(QStatusBar):
    def __init__(self, link: RigLink, disk: Lane) -> None:
        super().__init__()
        self._link, self._disk = link, disk
        self._is_paused = False
        self.light, self.dose, self.disk, self.losses = label(), label(), label(), label()
        self.dose.setToolTip("All that this sample has had, from runs and from live view")
        for widget in (self.light, self.dose, self.disk, self.losses):
            self.addPermanentWidget(widget)
        self.dose_mj_mm2 = 0.0
        self._problems = 0
        link.live.connect(lambda state: self._show_dose(state.dose_mj_mm2))
        link.progress.connect(self._show_progress)
        link.busy_changed.connect(self._busy_changed)
        link.problem.connect(self._count_problem)
        link.light_changed.connect(self._show_light)
        link.devices_changed.connect(self._show_light)
        timer = QTimer(self, interval=5000)
        timer.timeout.connect(self._show_disk)
        timer.start()
        self._show_disk()

    def _show_light(self) -> None:
        link = self._link
        if link.may_be_lit:
            text, role = "⚠ THE LIGHT MAY BE ON: Esc tries again", "alarm"
        elif link.is_busy:
            text, role = (
                ("○ Paused, light off", "") if self._is_paused else ("● The run has the light", "lit")
            )
        elif link.by_hand_mw_mm2:
            text, role = f"● LIGHT ON, {link.by_hand_mw_mm2:g} mW/mm²", "lit"
        else:
            text, role = "○ Light off" if link.devices else "Rig not open", ""
        self.light.setText(text)
        set_role(self.light, role)

    def _busy_changed(self, busy: bool) -> None:
        self._is_paused = False
        if busy:
            self._problems = 0
            self.losses.setText("No data lost")
        self._show_light()

    def _show_progress(self, progress: Progress) -> None:
        self._is_paused = progress.paused
        self._show_light()
        self._show_dose(progress.sample_dose_mj_mm2)

    def _count_problem(self) -> None:
        if self._link.is_busy:
            self._problems += 1
            self.losses.setText(f"⚠ {self._problems} problem{'s' * (self._problems > 1)}, see the log")

    def _show_dose(self, dose_mj_mm2: float) -> None:
        self.dose_mj_mm2 = dose_mj_mm2
        self.dose.setText(f"Dose {dose_mj_mm2:.0f} mJ/mm²")

    def _show_disk(self) -> None:
        self._disk.ask(self, _free_space, then=self.disk.setText)


def _free_space() -> str:
    return f"{shutil.disk_usage(nearest_existing(data_folder())).free / 1e9:.0f} GB free"


class Log(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=5000)

    def add(self, text: str) -> None:
        self.appendPlainText(f"{now():%H:%M:%S}  {text}")


class Banner(QWidget):
    """Says something, and perhaps offers an action, without a dialog that would wait all night for a click."""

    def __init__(self) -> None:
        super().__init__()
        self.message = Message("warning")
        self._action: Callable[[], None] | None = None
        self.action_button: QPushButton = button("", self._act, role="go")
        column(row((self.message, 1), self.action_button, button("Dismiss", self.hide)), into=self, margin=4)
        self.hide()

    def say(self, text: str, offer: str = "", action: Callable[[], None] | None = None) -> None:
        self.message.say(text if len(text) < 400 else f"{text[:400]}… The log has the rest.")
        self._action = action
        self.action_button.setText(offer)
        self.action_button.setVisible(action is not None)
        self.show()

    def _act(self) -> None:
        self.hide()
        if self._action:
            self._action()
