"""The window's end of the rig process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from evrig.app.window.background import Awaiting, Then
from evrig.instruments.rig_file import RigFile
from evrig.protocols import jobs
from evrig.protocols.control import Progress, RunAborted
from evrig.protocols.rig_process import RigProcess


class RigLink(QObject):
    rig_changed = Signal()
    devices_changed = Signal()
    busy_changed = Signal(bool)
    progress = Signal(object)
    live = Signal(object)
    problem = Signal(str)
    question = Signal(str)
    message = Signal(str, object)  # of any other kind
    run_began = Signal(object)  # its folder
    run_ended = Signal(object)
    went_dark = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.rig: RigFile | None = None
        self.process: RigProcess | None = None
        self.devices: dict[str, Any] = {}  # what each said when it opened
        self.fault = ""  # why they did not
        self.is_busy = False
        self._paced = True
        self._run: Path | None = None
        self._awaiting = Awaiting(self)
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._pass_messages)

    def open(self, rig: RigFile) -> None:
        self.close()
        self.rig, self.process = rig, RigProcess(rig, with_previews=True)
        self.devices, self.fault = {}, ""
        self._timer.start()
        self.rig_changed.emit()
        self.set_paced(self._paced)
        self.connect_devices()

    def connect_devices(self) -> None:
        self.call(
            jobs.connect,
            then=lambda found: self._connected(found, ""),
            failed=lambda error: self._connected({}, str(error)),
        )

    def _connected(self, devices: dict[str, Any], fault: str) -> None:
        self.devices, self.fault = devices, fault
        if fault:
            self.problem.emit(fault)
        self.devices_changed.emit()

    def close(self) -> None:
        """Returns when the rig is dark and a cut recording is sealed."""
        self._timer.stop()
        self._awaiting.forget()
        if self.process:
            self.process.close()
        self.process = None

    def set_paced(self, paced: bool) -> None:
        self._paced = paced
        if self.process:
            self.call(jobs.set_paced, paced)

    def call(
        self, job: Callable[..., Any], *arguments: Any, then: Then | None = None, failed: Then | None = None
    ) -> None:
        """Run `job(station, *arguments)` in the rig process. By default a failure is shown as a problem."""
        if self.rig and self.process and not self.process.is_alive:
            self._awaiting.deliver()
            self.open(self.rig)
        if self.process is None:
            (failed or self._complain)(RuntimeError("Choose a rig first."))
            return
        self._awaiting.add(self.process.submit(job, *arguments), then, failed or self._complain)

    def occupy(
        self, job: Callable[..., Any], *arguments: Any, then: Then | None = None, failed: Then | None = None
    ) -> None:
        """A job that owns the rig until it ends: a run, a queue or a check."""
        if self.is_busy:
            return

        def end(handler: Then | None, value: Any) -> None:
            self._pass_messages()
            self._follow(None)
            self._set_busy(False)
            if handler:
                handler(value)

        self._set_busy(True)
        self.call(
            job,
            *arguments,
            then=lambda value: end(then, value),
            failed=lambda error: end(failed or self._complain, error),
        )

    def hold(self, held: bool) -> None:
        """For a queue, which owns the rig through many jobs and the waits between them."""
        self._pass_messages()
        self._follow(None)
        self._set_busy(held)

    def all_off(self) -> None:
        if self.process:
            self.process.all_off()
        self.went_dark.emit()

    def answer(self, text: str) -> None:
        if self.process:
            self.process.answer(text)

    def _set_busy(self, busy: bool) -> None:
        self.is_busy = busy
        self.busy_changed.emit(busy)

    def _complain(self, error: BaseException) -> None:
        if not isinstance(error, RunAborted):
            self.problem.emit(str(error))

    def _follow(self, run: Path | None) -> None:
        before, self._run = self._run, run
        if before != run:
            if before:
                self.run_ended.emit(before)
            if run:
                self.run_began.emit(run)

    def _pass_messages(self) -> None:
        while self.process and not self.process.messages.empty():
            kind, value = self.process.messages.get()
            if isinstance(value, Progress):
                self._follow(value.run)
            if kind in ("progress", "live", "problem", "question"):
                getattr(self, kind).emit(value)
            else:
                self.message.emit(kind, value)
