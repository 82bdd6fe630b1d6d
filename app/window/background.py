"""Work that is done off the window's thread, and its answers brought back."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, QTimer

from evrig.analysis.worker import Worker, failure
from evrig.recordings.errors import EvrigError

POLL_MS = 10
STUCK_MS = 10_000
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


class Lane(QObject):
    """Jobs in turn, by default on a thread. Of those that wait under one topic, only the newest is done."""

    def __init__(self, parent: QObject, submit: Callable[..., Future[Any]] | None = None) -> None:
        super().__init__(parent)
        self._submit = submit or ThreadPoolExecutor(1).submit
        self._awaiting = Awaiting(self)
        self._wanted: dict[object, tuple[Callable[..., Any], tuple[Any, ...], Then | None, Then | None]] = {}
        self._topic: object = None  # of the job in hand, while its answer is still wanted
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

    def drop(self, topic: object) -> None:
        """What was asked under it gets no answer."""
        self._wanted.pop(topic, None)
        if topic == self._topic:
            self._topic = None

    def close(self) -> None:
        self._is_closed = True
        self._awaiting.forget()

    def _next(self) -> None:
        if self.is_busy or self._is_closed or not self._wanted:
            return
        self._topic, self.is_busy = next(iter(self._wanted)), True
        function, arguments, then, failed = self._wanted.pop(self._topic)
        self._awaiting.add(
            self._submit(function, *arguments),
            lambda value: self._answer(then, value),
            lambda error: self._answer(
                failed, error if isinstance(error, EvrigError) else EvrigError(failure(error))
            ),
        )

    def _answer(self, handler: Then | None, value: Any) -> None:
        is_wanted, self._topic, self.is_busy = self._topic is not None, None, False
        self._next()
        if handler and is_wanted:
            handler(value)


class Desk(Lane):
    """A process for short jobs, such as a dry run or a picture from a file. `disk` is a thread, for plain reading."""

    def __init__(self, parent: QObject) -> None:
        self._worker = Worker(low_priority=False)
        super().__init__(parent, self._worker.submit)
        self.disk = Lane(self)
        self._giving_up = QTimer(self, singleShot=True)
        self._giving_up.timeout.connect(self._worker.cancel)

    def drop(self, topic: object) -> None:
        """One that goes on unwanted is stopped, such as the dry run of a script that never ends."""
        if topic == self._topic:
            self._giving_up.start(STUCK_MS)
        super().drop(topic)

    def close(self) -> None:
        super().close()
        self._giving_up.stop()
        self.disk.close()
        self._worker.close()

    def _answer(self, handler: Then | None, value: Any) -> None:
        self._giving_up.stop()
        super()._answer(handler, value)
