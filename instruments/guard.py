"""Each device lives on its own thread, so that every call has a time-out and any thread may darken the rig."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

from evrig.instruments.interfaces import DeviceError
from evrig.instruments.settings import DeviceSettings, Site
from evrig.recordings.errors import BadInput, EvrigError


@dataclass(frozen=True)
class Pending:
    """A call that has begun. Calling it waits for the result."""

    is_done: Callable[[], bool]
    _wait: Callable[[], Any]

    def __call__(self) -> Any:
        return self._wait()


class Guarded:
    """Stands in for a device. A call that timed out still runs in its turn, so a `darken` after it comes last."""

    def __init__(self, role: str, settings: DeviceSettings, site: Site) -> None:
        self.label = f"{role.replace('_', ' ')} ({settings.driver})"
        self._timeout_s = None if settings.manual else settings.timeout_s
        self._slow_calls = settings.slow_calls
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._device: Any = None
        Thread(target=self._serve, name=self.label, daemon=True).start()
        opening = self._submit(lambda: setattr(self, "_device", settings.open(site)))
        try:
            self._result(opening, "open", settings.open_timeout_s)
        except BaseException:
            self._finish()
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments, **named: self.begin(method, *arguments, **named)()

    def begin(self, method: str, *arguments: Any, **named: Any) -> "Pending":
        call = self._submit(partial(getattr(self._device, method), *arguments, **named))
        timeout_s = self._timeout_s and self._timeout_s + self._slow_calls.get(method, 0)
        return Pending(call.done, partial(self._result, call, method, timeout_s))

    def close(self) -> None:
        self._result(self._finish(), "close", self._timeout_s)

    def _finish(self) -> Future[Any]:
        closing = self._submit(lambda: self._device and self._device.close())
        self._calls.put(None)
        return closing

    def _submit(self, function: Callable[[], Any]) -> Future[Any]:
        call: Future[Any] = Future()
        self._calls.put((call, function))
        return call

    def _result(self, call: Future[Any], method: str, timeout_s: float | None) -> Any:
        if not wait([call], timeout_s).done:
            raise DeviceError(f"the {self.label} did not answer `{method}` within {timeout_s:g} s")
        error = call.exception()
        if error is None:
            return call.result()
        if isinstance(error, BadInput) and method != "open":
            raise BadInput(f"the {self.label} refused `{method}`: {error}") from error
        cause = error if isinstance(error, EvrigError) else f"{type(error).__name__}: {error}"
        raise DeviceError(f"the {self.label} failed at `{method}`: {cause}") from error

    def _serve(self) -> None:
        for call, function in iter(self._calls.get, None):
            try:
                call.set_result(function())
            except BaseException as error:
                call.set_exception(error)
        self._device = None if self._device is None else _Closed()  # some SDKs let go only when it is dropped


class _Closed:
    def __getattr__(self, method: str) -> Any:
        raise DeviceError(f"`{method}` was called on a device that is closed")
