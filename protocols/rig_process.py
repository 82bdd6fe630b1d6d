"""The rig's own process, as its parent sees it. If it dies, the parent darkens the rig."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, Self

from evrig.instruments.devices import MAY_BE_LIT, SAFE_STATE, Devices
from evrig.instruments.rig_file import RigFile
from evrig.protocols.previews import Previews
from evrig.protocols.station import serve
from evrig.recordings.errors import EvrigError

POLL_S = 0.1
STARTING_S = 120.0  # before its first heartbeat
DARKENING_ATTEMPTS = 5


class RigDied(EvrigError):
    """The rig process was killed, or crashed."""


CLOSING_S = 120


class RigProcess:
    """`messages` gets (kind, value): progress, problem, question, live, and what jobs send of their own."""

    def __init__(self, rig: RigFile, with_previews: bool = False) -> None:
        self.rig = rig
        self.previews = Previews(rig) if with_previews else None
        self.messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        self._jobs: dict[int, Future[Any]] = {}
        self._numbers = count(1)
        self._sending = Lock()
        self._death: EvrigError | None = None
        self._closing, self._killed_because = False, ""
        self.heard_at = float("inf")  # its start, then its last progress or other message
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(rig, theirs, self.previews), name="evrig rig")
        self.process.start()
        theirs.close()
        self._reader = Thread(target=self._read, name="rig messages", daemon=True)
        self._reader.start()

    def submit(self, job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Run `job(station, *arguments)` there. It must be a module's own function, as in `evrig.protocols.jobs`."""
        future: Future[Any] = Future()
        with self._sending:
            if self._death:
                future.set_exception(self._death)
                return future
            self._jobs[number := next(self._numbers)] = future
            with contextlib.suppress(OSError):
                self._pipe.send(("job", (number, job, arguments)))
        return future

    def all_off(self) -> None:
        """Darken the rig and abort what runs or waits."""
        self._send("all off")

    def pause(self, paused: bool) -> None:
        self._send("pause", paused)

    def answer(self, text: str) -> None:
        self._send("answer", text)

    def mark(self, text: str) -> None:
        self._send("mark", text)

    @property
    def is_alive(self) -> bool:
        return self._death is None

    def kill(self, because: str) -> None:
        self._killed_because = f"{because} and was killed"
        self.process.kill()

    def close(self) -> None:
        """Aborts a run, and returns when the rig is dark and the recording sealed."""
        self._closing = True
        self._send("quit")
        self._reader.join(CLOSING_S)
        if (
            self._reader.is_alive()
        ):  # a script waits in code of its own; what it logged is sealed at the next open
            self.kill("the rig process did not end")
        self._reader.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, command: str, value: Any = None) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send((command, value))

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            for kind, value in self._received():
                self.heard_at = time.perf_counter()
                if kind != "done":
                    self.messages.put((kind, value))
                elif value[2]:
                    self._jobs.pop(value[0]).set_exception(value[2])
                else:
                    self._jobs.pop(value[0]).set_result(value[1])
        while self.process.is_alive():
            self.process.join(POLL_S)
        died = self.process.exitcode or not self._closing
        death = RigDied(self._darken_after_death()) if died else EvrigError("the rig process has ended")
        if died:
            self.messages.put(("problem", str(death)))
        with self._sending:
            self._death = death
            self._pipe.close()
        for future in self._jobs.values():
            future.set_exception(death)

    def _received(self) -> Iterator[tuple[str, Any]]:
        """Silence is counted in polls, so that the time a computer slept is not held against the process."""
        silent_s, watchdog_s = -STARTING_S, self.rig.limits.watchdog_s
        while True:
            if self._pipe.poll(POLL_S):
                silent_s, message = 0, self._pipe.recv()
                self.heard_at = min(self.heard_at, time.perf_counter())
                if message[0] != "heartbeat":
                    yield message
            elif not self.process.is_alive() and not self._pipe.poll():  # its children may hold the pipe open
                return
            elif (silent_s := silent_s + POLL_S) > watchdog_s:
                self.kill(f"was frozen for {watchdog_s:g} s (watchdog_s)")

    def _darken_after_death(self) -> str:
        cause = f"the rig process {self._killed_because or f'died (exit code {self.process.exitcode})'}"
        for _ in range(DARKENING_ATTEMPTS):  # the system may take a moment to free its ports
            try:
                Devices(self.rig, roles=tuple(SAFE_STATE)).close()
                return f"{cause}; the light is off, and a run that was cut can be resumed"
            except EvrigError as error:
                failure = error
            time.sleep(POLL_S)
        return f"{cause}, and {MAY_BE_LIT}: {failure}"
