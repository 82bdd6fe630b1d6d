"""The window's end of the rig process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from evrig.app.window.background import Awaiting, Then
from evrig.instruments.devices import MAY_BE_LIT
from evrig.instruments.rig_file import RigFile
from evrig.protocols import jobs
from evrig.protocols.control import Progress, RunAborted
from evrig.protocols.rig_process import RigProcess


class RigLink(QObject):
    rig_changed = Signal()
    process_started = Signal()  # for another rig, or for the same one after a crash
    devices_changed = Signal()
    busy_changed = Signal(bool)
    light_changed = Signal()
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
        self.fault = ""  # why they are not open
        self.is_busy = False
        self.by_hand_mw_mm2 = 0.0
        self.may_be_lit = False  # from a failure to darken, until "all off" has succeeded
        self._paced, self._sample = True, ""
        self._run: Path | None = None
        self._awaiting = Awaiting(self)
        self._timer = QTimer(self, interval=15)
        self._timer.timeout.connect(self._watch)
        self.live.connect(lambda state: self._set_light(state.excitation_mw_mm2))
        self.problem.connect(self._heed)

    def open(self, rig: RigFile) -> None:
        if self.is_busy:
            self.problem.emit(f"The rig is in use. Choose {rig.name} again when the run has ended.")
            return
        self.rig = rig
        self._start_process()
        self.rig_changed.emit()

    def revive(self) -> None:
        """Replace a process that has died. What the panes hold stays."""
        if self.process and not self.process.is_alive:
            self._pass_messages()
            self.process.close()
            self._awaiting.deliver()  # its jobs fail, and whoever waited for one may revive it
            if not self.process.is_alive:
                self._start_process()

    def _start_process(self) -> None:
        assert self.rig
        self.close()
        self.process = RigProcess(self.rig, with_previews=True)
        self.devices, self.fault = {}, ""
        self._timer.start()
        self._set_light(0)
        self.process_started.emit()
        self.name_sample(self._sample)
        self.set_paced(self._paced)
        self.connect_devices()

    def connect_devices(self) -> None:
        self.call(jobs.connect, then=lambda found: self._connected(found, ""), failed=self._not_connected)

    def _connected(self, devices: dict[str, Any], fault: str) -> None:
        self.devices, self.fault = devices, fault
        self.devices_changed.emit()

    def _not_connected(self, error: BaseException) -> None:
        self._complain(error)
        self._connected({}, str(error))

    def close(self) -> None:
        """Returns when the rig is dark and a cut recording is sealed."""
        self._timer.stop()
        self._awaiting.forget()
        process, self.process = self.process, None
        if process:
            process.close()
            while not process.messages.empty():
                kind, value = process.messages.get()
                if kind == "problem":
                    self.problem.emit(value)

    def set_paced(self, paced: bool) -> None:
        self._paced = paced
        if self.process:
            self.call(jobs.set_paced, paced)

    def name_sample(self, name: str) -> None:
        """Light that is set by hand counts towards its dose."""
        self._sample = name
        if self.process and self.process.is_alive:
            self.call(jobs.name_sample, name)

    def call(
        self, job: Callable[..., Any], *arguments: Any, then: Then | None = None, failed: Then | None = None
    ) -> None:
        """Run `job(station, *arguments)` in the rig process. By default a failure is shown as a problem."""

        def fail(error: BaseException) -> None:
            self._heed(str(error))
            (failed or self._complain)(error)

        self.revive()
        if self.process:
            self._awaiting.add(self.process.submit(job, *arguments), then, fail)
        else:
            fail(RuntimeError("Choose a rig first."))

    def occupy(
        self, job: Callable[..., Any], *arguments: Any, then: Then | None = None, failed: Then | None = None
    ) -> None:
        """A job that owns the rig until it ends: a run, a snapshot or a check."""
        if self.is_busy:
            return

        def end(handler: Then | None, value: Any) -> None:
            self.hold(False)
            if handler:
                handler(value)

        self.hold(True)
        self.call(
            job,
            *arguments,
            then=lambda value: end(then, value),
            failed=lambda error: end(failed or self._complain, error),
        )

    def hold(self, held: bool) -> None:
        """A queue calls it itself, as it owns the rig through many jobs and the waits between them."""
        self.end_run()
        self.is_busy = held
        self.busy_changed.emit(held)

    def end_run(self) -> None:
        self._pass_messages()
        self._follow(None)

    def all_off(self) -> None:
        if self.process:
            self.process.all_off()
        self.went_dark.emit()
        self.name_sample(self._sample)  # a naming that still waited was dropped with the other jobs
        if self.may_be_lit:
            self.call(jobs.set_light, 0, then=lambda _: self._doubt(False))

    def answer(self, text: str) -> None:
        if self.process:
            self.process.answer(text)

    def _set_light(self, by_hand_mw_mm2: float) -> None:
        self.by_hand_mw_mm2 = by_hand_mw_mm2
        self.light_changed.emit()

    def _heed(self, text: str) -> None:
        if MAY_BE_LIT in text:
            self._doubt(True)

    def _doubt(self, may_be_lit: bool) -> None:
        self.may_be_lit = may_be_lit
        self.light_changed.emit()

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

    def _watch(self) -> None:
        has_died = self.process and not self.process.is_alive
        self._pass_messages()
        if has_died and self.devices:
            self._set_light(0)
            self._connected({}, "The rig's process has ended. Connect, or any run, starts it again.")

    def _pass_messages(self) -> None:
        while self.process and not self.process.messages.empty():
            kind, value = self.process.messages.get()
            if isinstance(value, Progress):
                self._follow(value.run)
            if kind in ("progress", "live", "problem", "question"):
                getattr(self, kind).emit(value)
            else:
                self.message.emit(kind, value)
