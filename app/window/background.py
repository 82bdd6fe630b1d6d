"""Bring other processes' answers to the window's thread."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from PySide6.QtCore import QObject, QTimer

from evrig.analysis.worker import Worker

POLL_MS = 10
Then = Callable[[Any], Any]


class Awaiting(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._waiting: list[tuple[Future[Any], Then | None, Then | None]] = []
        self._timer = QTimer(self, interval=POLL_MS)
        self._timer.timeout.connect(self.deliver)

    def add(self, future: Future[Any], then: Then | None, failed: Then | None) -> None:
        self._waiting.append((future, then, failed))
        self._timer.start()

    def forget(self) -> None:
        self._waiting.clear()

    def deliver(self) -> None:
        while done := next((entry for entry in self._waiting if entry[0].done()), None):
            self._waiting.remove(done)
            future, then, failed = done
            error = future.exception()
            if handler := failed if error else then:
                handler(error or future.result())
        if not self._waiting:
            self._timer.stop()


class Desk(QObject):
    """Short jobs for the window, such as a dry run or a picture from a file. Of each topic, only the newest counts."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker(low_priority=False)
        self._awaiting = Awaiting(self)
        self._wanted: dict[object, tuple[Callable[..., Any], tuple[Any, ...], Then | None, Then | None]] = {}
        self.is_busy = self._is_closed = False

    def ask(
        self,
        topic: object,
        function: Callable[..., Any],
        *arguments: Any,
        then: Then | None = None,
        failed: Then | None = None,
    ) -> None:
        self._wanted[topic] = function, arguments, then, failed
        self._next()

    def _next(self) -> None:
        if self.is_busy or self._is_closed or not self._wanted:
            return
        function, arguments, then, failed = self._wanted.pop(next(iter(self._wanted)))
        self.is_busy = True
        future = self._worker.submit(function, *arguments)
        self._awaiting.add(
            future, lambda value: self._answer(then, value), lambda error: self._answer(failed, error)
        )

    def _answer(self, handler: Then | None, value: Any) -> None:
        self.is_busy = False
        self._next()
        if handler:
            handler(value)

    def close(self) -> None:
        self._is_closed = True
        self._awaiting.forget()
        self._worker.close()
