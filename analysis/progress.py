"""How a long analysis tells how far it is."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[float], None]] = ContextVar("listener", default=lambda fraction: None)


def report_progress(fraction: float) -> None:
    listener.get()(min(max(fraction, 0), 1))
