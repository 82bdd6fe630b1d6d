"""Carry a queue through the night on the window's rig."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from evrig.app.window.rig_link import RigLink
from evrig.protocols import jobs
from evrig.protocols.queue import Night
from evrig.protocols.queue.checking import CheckedQueue

TEND_MS = 100


class QueueRunner(QObject):
    changed = Signal()  # a run's status
    analysed = Signal(object)  # a run's folder
    ended = Signal(object)  # the queue's record

    def __init__(self, link: RigLink, parent: QObject) -> None:
        super().__init__(parent)
        self._link = link
        self.night: Night | None = None
        self._holds_rig = False
        self._statuses: Sequence[str] = []
        self._analysed: list[str] = []
        self._timer = QTimer(self, interval=TEND_MS)
        self._timer.timeout.connect(self._tend)
        link.went_dark.connect(self._stop)

    def start(self, checked: CheckedQueue) -> Night:
        self.night = Night(checked)
        self._analysed = self._analysed_now()
        self._link.call(jobs.set_light, 0)
        self._hold_rig(True)
        self._timer.start()
        return self.night

    def owns(self, run: Path) -> bool:
        """Then it also analyses it."""
        return self.night is not None and self.night.folder == run.parent

    def shut_down(self) -> None:
        """After the link has closed."""
        self._timer.stop()
        if self.night:
            self.night.stop("stopped by closing the window")
            self.night.close()

    def _stop(self) -> None:
        if self.night:
            self.night.stop()

    def _hold_rig(self, held: bool) -> None:
        self._holds_rig = held
        self._link.hold(held)

    def _analysed_now(self) -> list[str]:
        return [job.folder for job in self.night.record.jobs if job.analysis == "done"] if self.night else []

    def _tend(self) -> None:
        night, link = self.night, self._link
        assert night
        if night.needs_rig and not self._holds_rig and not link.is_busy:  # an entry was added at its very end
            self._hold_rig(True)
        night.tend(link.process if self._holds_rig else None)
        statuses, analysed = [job.status for job in night.record.jobs], self._analysed_now()
        if self._holds_rig and "running" not in statuses:
            link.end_run()
        if self._holds_rig and night.needs_rig:
            link.revive()
        elif self._holds_rig:
            self._hold_rig(False)
        for folder in sorted(set(analysed) - set(self._analysed)):
            self.analysed.emit(night.folder / folder)
        if statuses != self._statuses:
            self.changed.emit()
        self._statuses, self._analysed = statuses, analysed
        if night.is_over:
            self._timer.stop()
            night.close()
            self.night = None
            self.ended.emit(night.record)
