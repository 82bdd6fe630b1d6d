"""What is always in view: the light, the dose, the disk and what went wrong."""

import shutil
from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPlainTextEdit, QPushButton, QStatusBar, QWidget

from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import Message, button, column, label, row, set_role
from evrig.protocols.control import Progress
from evrig.protocols.live_view import LiveState
from evrig.recordings.files import data_folder, nearest_existing, now


class StatusBar(QStatusBar):
    def __init__(self, link: RigLink) -> None:
        super().__init__()
        self._link = link
        self.light, self.dose, self.disk, self.losses = label(), label(), label(), label()
        self.dose.setToolTip("Given to this sample since the window opened, live view included")
        for widget in (self.light, self.dose, self.disk, self.losses):
            self.addPermanentWidget(widget)
        self._live_mj_mm2 = self._run_mj_mm2 = self._earlier_mj_mm2 = 0.0
        self._problems = 0
        self._sample = ""
        self._doses_mj_mm2: dict[str, float] = {}
        link.live.connect(self._show_live)
        link.progress.connect(self._show_progress)
        link.busy_changed.connect(self._busy_changed)
        link.problem.connect(self._count_problem)
        link.rig_changed.connect(self._rig_changed)
        timer = QTimer(self, interval=5000)
        timer.timeout.connect(self._show_disk)
        timer.start()
        self._show_disk()

    @property
    def dose_mj_mm2(self) -> float:
        return self._earlier_mj_mm2 + self._live_mj_mm2 + self._run_mj_mm2

    def follow_sample(self, name: str) -> None:
        """Each name keeps its dose. Light that was given before any name was entered goes to the first."""
        if name and self._sample and name != self._sample:
            self._doses_mj_mm2[self._sample] = self.dose_mj_mm2
            self._earlier_mj_mm2 += self._doses_mj_mm2.get(name, 0) - self.dose_mj_mm2
        self._sample = name or self._sample
        self._show_dose()

    def _show_light(self, text: str) -> None:
        self.light.setText(text)
        set_role(self.light, "" if text.startswith("○") else "lit")

    def _rig_changed(self) -> None:
        self._earlier_mj_mm2, self._live_mj_mm2 = self._earlier_mj_mm2 + self._live_mj_mm2, 0
        self._busy_changed(False)

    def _busy_changed(self, busy: bool) -> None:
        self._earlier_mj_mm2, self._run_mj_mm2 = self._earlier_mj_mm2 + self._run_mj_mm2, 0
        self._show_light("● The run has the light" if busy else "○ Light off")
        if busy:
            self._problems = 0
            self.losses.setText("No data lost")
        self._show_dose()

    def _show_live(self, state: LiveState) -> None:
        self._live_mj_mm2 = state.dose_mj_mm2
        if not self._link.is_busy:
            self._show_light(
                f"● LIGHT ON, {state.excitation_mw_mm2:g} mW/mm²"
                if state.excitation_mw_mm2
                else "○ Light off"
            )
        self._show_dose()

    def _show_progress(self, progress: Progress) -> None:
        if progress.dose_mj_mm2 < self._run_mj_mm2 / 2:  # a queue's next run
            self._earlier_mj_mm2 += self._run_mj_mm2
        self._run_mj_mm2 = progress.dose_mj_mm2
        self._show_light("○ Paused, light off" if progress.paused else "● The run has the light")
        self._show_dose()

    def _count_problem(self, text: str) -> None:
        if "MAY STILL BE ON" in text:
            self._show_light("⚠ LIGHT UNKNOWN")
        if self._link.is_busy:
            self._problems += 1
            self.losses.setText(f"⚠ {self._problems} problems, see the log")

    def _show_dose(self) -> None:
        rig = self._link.rig
        over = rig is not None and self.dose_mj_mm2 > rig.limits.max_dose_mj_mm2
        self.dose.setText(f"Dose {self.dose_mj_mm2:.0f} mJ/mm²" + " ⚠ over the limit" * over)

    def _show_disk(self) -> None:
        self.disk.setText(f"{shutil.disk_usage(nearest_existing(data_folder())).free / 1e9:.0f} GB free")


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
