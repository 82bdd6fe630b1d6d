"""What the commands print as they work. Progress and notes go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evrig.analysis.storage import StoredResult

LOG_INTERVAL_S = 5.0


def say(text: str, end: str = "\n") -> None:
    with suppress(OSError):  # a run does not stop because nobody reads its progress
        print(text, end=end, file=sys.stderr, flush=True)


class ProgressLine:
    """One line that is written over on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._text, self._logged_at = "", -LOG_INTERVAL_S

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            if text != self._text:
                say(f"\r{text:<{len(self._text)}}", end="")
            self._text = text
        elif time.monotonic() - self._logged_at >= LOG_INTERVAL_S:
            self._logged_at = time.monotonic()
            say(text)

    def clear(self) -> None:
        if self._text:
            say(f"\r{'':<{len(self._text)}}\r", end="")
            self._text = ""


@contextmanager
def analysis_progress() -> Iterator[None]:
    from evrig.analysis.progress import listener

    line = ProgressLine()
    before = listener.set(lambda fraction: line.show(f"{fraction:4.0%}  analysing"))
    try:
        yield
    finally:
        listener.reset(before)
        line.clear()


def show_result(result: "StoredResult") -> None:
    for note in result.summary.notes:
        say(f"note: {note}")
    print(f"report: {result.report}", flush=True)
