"""Inside the rig process: the devices, the live view, and the jobs that its parent sends."""

import contextlib
import ctypes
import gc
import signal
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

from evrig.instruments.clock import VirtualClock
from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import Image
from evrig.instruments.rig_file import RigFile
from evrig.protocols.control import Aborted, Control, Progress, RunAborted
from evrig.protocols.hand_light import IDLE_S
from evrig.protocols.live_view import LiveView
from evrig.protocols.outbox import Outbox
from evrig.protocols.previews import Previews, PreviewWriter
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.parameters import portable

PROGRESS_INTERVAL_S = 0.05
CTRL_CLOSE_EVENT = 2  # log-off and shut-down are higher
CONSOLE_GRACE_S = 5  # all that Windows allows, for sealing


class Station(Control):
    """A job is a function of the Station. Jobs run in turn; stop, pause and answers overtake them."""

    def __init__(self, rig: RigFile, pipe: Connection, previews: Previews | None) -> None:
        super().__init__()
        self.rig = rig
        self.paced = previews is not None
        self.attended = True
        self.live = LiveView(self)
        self._pipe = pipe
        self._previews = PreviewWriter(previews) if previews else None
        self._outbox = Outbox(pipe)
        self._devices: Devices | None = None
        self._jobs: SimpleQueue[tuple[int, Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        self._answers: SimpleQueue[str] = SimpleQueue()
        self._stopping = Lock()
        self._received = self._stopped_through = 0  # job numbers
        self._orphaned = False
        self._progress_at = 0.0

    @property
    def devices(self) -> Devices:
        if self._devices is None:
            self._open(self.rig)
        assert self._devices
        return self._devices

    def _open(self, rig: RigFile) -> None:
        self.close_devices()
        self._devices = Devices(rig, VirtualClock(self.paced) if rig.simulated else None, self.ask)

    def close_devices(self) -> None:
        self.live.forget()
        devices, self._devices = self._devices, None
        if devices:
            devices.close()

    @contextlib.contextmanager
    def opener(self, rig: RigFile) -> Iterator[Devices]:
        """The devices for a run. A virtual rig starts afresh, with the run's specimen."""
        self.live.suspend()
        if self._devices is None or rig.simulated or rig != self._devices.rig:
            self._open(rig)
        try:
            yield self.devices
        except EvrigError as error:
            if not isinstance(error, RunAborted | BadInput):
                self.close_devices()  # the next job gets them freshly opened
            raise
        finally:
            self.live.light.read_book()

    def send(self, kind: str, value: Any) -> None:
        self._outbox.send(kind, value)

    def ask(self, question: str) -> str:
        if not self.attended:
            return super().ask(question)
        self._answers = SimpleQueue()  # a late answer to a question that was stopped is not for this one
        self.send("question", question)
        look_at = time.perf_counter() + IDLE_S
        while not self._orphaned:
            self.check()
            if time.perf_counter() > look_at:
                look_at = float("inf")
                if self._devices and self.rig.light and self._devices.light.is_lit():
                    # Not a device's fault, which would be tried again.
                    raise BadInput(f"the light was on, and for {IDLE_S:g} s nobody answered: {question}")
            with contextlib.suppress(Empty):
                return self._answers.get(timeout=0.05)
        return super().ask(question)

    def show_progress(self, progress: Progress) -> None:
        self.live.light.runs_mj_mm2[progress.run] = progress.dose_mj_mm2
        is_due = progress.paused or time.perf_counter() - self._progress_at >= PROGRESS_INTERVAL_S
        if is_due and not self._outbox.is_behind:
            self._progress_at = time.perf_counter()
            self.send("progress", progress)

    def show_problem(self, text: str) -> None:
        self.send("problem", text)

    def show_events(self, events: Events) -> None:
        if self._previews:
            self._previews.show_events(events)

    def show_frame(self, image: Image, region: Region) -> None:
        if self._previews:
            self._previews.show_frame(image, region)

    def serve(self) -> None:
        Thread(target=self._listen, name="commands", daemon=True).start()
        try:
            while True:
                try:
                    job = self._jobs.get(timeout=0 if self.live.is_running else 0.1)
                except Empty:
                    self._tend_live_view()
                    continue
                if job is None:
                    return
                self._do(*job)
        finally:
            self.close_devices()
            self._outbox.close()

    def _tend_live_view(self) -> None:
        try:
            self.live.tend()
        except EvrigError as error:
            self.live.is_wanted = False
            self.close_devices()
            self.show_problem(str(error))

    def _do(self, number: int, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            with self._stopping:  # a job that was sent before a stop never starts
                if number <= self._stopped_through:
                    raise Aborted
                self.abort.clear()
            self.attended = True
            self.marks.clear()  # they belong to no later run
            self.send("done", (number, function(self, *arguments), None))
        except Aborted:
            self.send("done", (number, None, RunAborted("stopped; the light is off")))
        except Exception as error:
            self.send("done", (number, None, error if isinstance(error, RunAborted) else portable(error)))
        if self.attended:  # a queue's pause holds from one of its runs to the next
            self.pause.clear()

    def all_off(self) -> None:
        with self._stopping:
            self._stopped_through = self._received
            self.abort.set()
            self.pause.clear()
        self.darken()

    def darken(self) -> bool:
        """From any thread. Returns whether darkness was confirmed."""
        try:
            if devices := self._devices:
                devices.darken()
        except EvrigError as error:
            self.show_problem(str(error))
            return False
        self.live.light.note_darkness()
        return True

    def quit(self) -> None:
        self.all_off()
        self._jobs.put(None)

    def _listen(self) -> None:
        try:
            while True:
                self._obey(*self._pipe.recv())
        except (EOFError, OSError):
            self._orphaned = True  # a running protocol finishes; one that is paused would wait for ever
            if self.pause.is_set():
                self.all_off()
            self._jobs.put(None)

    def _obey(self, command: str, value: Any) -> None:
        match command:
            case "job":
                self._received = value[0]
                self._jobs.put(value)
            case "pause":
                (self.pause.set if value else self.pause.clear)()
            case "answer":
                self._answers.put(value)
            case "mark":
                self.marks.append(value)
            case "all off":
                self.all_off()
            case "quit":
                self.quit()


def serve(rig: RigFile, pipe: Connection, previews: Previews | None) -> None:
    """The rig process. Ctrl-C, Ctrl-Z and a closed terminal are its parent's to handle."""
    for name in ("SIGINT", "SIGTSTP", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    station = Station(rig, pipe, previews)
    signal.signal(signal.SIGTERM, lambda *_: Thread(target=station.quit).start())
    if sys.platform == "win32":

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def on_console_event(event: int) -> bool:
            """A closed console ends this process and its parent together, as soon as this returns."""
            if event >= CTRL_CLOSE_EVENT:
                station.quit()
                time.sleep(CONSOLE_GRACE_S)
            return True

        ctypes.windll.kernel32.SetConsoleCtrlHandler(on_console_event, True)
        ctypes.windll.winmm.timeBeginPeriod(1)  # or every timed wait takes 16 ms
    gc.freeze()  # no collection during a recording need look at what was imported
    station.serve()
    gc.freeze()  # nor need the exit
