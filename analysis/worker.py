"""Work in another process at low priority. If it dies, only its job fails."""

import _thread
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from threading import Thread
from typing import Any

import psutil

from evrig.analysis import progress
from evrig.recordings.errors import EvrigError, describe
from evrig.recordings.parameters import portable

PID, RUNNING, CANCELLED, FRACTION = range(4)  # places in the shared numbers; jobs count from 1
CLEAN_UP_S = 0.5  # for a cancelled job to take its draft away
_shared: Any = None  # in the worker


class Cancelled(EvrigError):
    """The user stopped the job."""


class Worker:
    """Runs one job at a time. A job is a module's own function, and its errors come back as EvrigError."""

    def __init__(self, low_priority: bool = True) -> None:
        self._low_priority = low_priority
        self._context = multiprocessing.get_context("spawn")
        self._shared = self._context.RawArray("d", 4)
        self._pool: ProcessPoolExecutor | None = None
        self._jobs = 0

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if 0 < self._shared[CANCELLED] < float("inf"):
            self.close()  # an interrupt may have left a library half imported
            self._shared, self._pool = self._context.RawArray("d", 4), None
        self._jobs += 1
        self._shared[FRACTION] = 0
        if self._pool:
            try:
                return self._pool.submit(_do, self._jobs, function, arguments)
            except BrokenProcessPool:
                self._pool.shutdown(wait=False)
        self._pool = ProcessPoolExecutor(1, self._context, _start, (self._shared, self._low_priority))
        return self._pool.submit(_do, self._jobs, function, arguments)

    @property
    def fraction(self) -> float:
        return self._shared[FRACTION]

    @property
    def pid(self) -> int:
        return int(self._shared[PID])

    def cancel(self) -> None:
        """Every job so far."""
        self._shared[CANCELLED] = self._jobs

    def close(self) -> None:
        self._shared[CANCELLED] = float("inf")
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)


def failure(error: BaseException) -> str:
    if isinstance(error, BrokenProcessPool):
        return "the worker process died, perhaps for lack of memory; the recordings are unharmed"
    return describe(error)


def _start(shared: Any, low_priority: bool) -> None:
    global _shared
    _shared, shared[PID] = shared, os.getpid()
    if low_priority:
        psutil.Process().nice(
            getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(psutil.Process().nice(), 5)
        )
    signal.signal(signal.SIGINT, _interrupt_if_cancelled)
    progress.listener.set(lambda fraction: shared.__setitem__(FRACTION, fraction))
    Thread(target=_watch, daemon=True).start()


def _interrupt_if_cancelled(*_: object) -> None:
    """A Ctrl-C at the terminal reaches this process too, and is the parent's to handle."""
    if 0 < _shared[RUNNING] <= _shared[CANCELLED]:
        raise KeyboardInterrupt


def _watch() -> None:
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive() and _shared[CANCELLED] != float("inf"):
        time.sleep(0.05)
        if 0 < _shared[RUNNING] <= _shared[CANCELLED]:
            _thread.interrupt_main()
            time.sleep(CLEAN_UP_S)  # and then again, since a library may swallow an interrupt
    _thread.interrupt_main()
    time.sleep(CLEAN_UP_S)
    os._exit(0)


def _do(number: int, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        try:
            _shared[RUNNING] = number
            _interrupt_if_cancelled()
            return function(*arguments)
        finally:
            _shared[RUNNING] = 0
    except KeyboardInterrupt:
        _shared[RUNNING] = 0  # it may have struck inside `finally`
        raise Cancelled("cancelled") from None
    except Exception as error:
        raise portable(error) from None
