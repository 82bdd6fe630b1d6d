"""Follow the rig process from a terminal."""

import sys
import time
from collections.abc import Callable
from queue import Empty
from typing import Any

from evrig.app.commands.options import say
from evrig.instruments.rig_file import RigFile
from evrig.protocols.control import Control, Progress
from evrig.protocols.rig_process import RigProcess

LOG_INTERVAL_S = 5.0


def in_rig_process(
    rig: RigFile,
    job: Callable[..., Any],
    *arguments: Any,
    on_message: Callable[[str, Any], None] | None = None,
) -> Any:
    """The job's result. Ctrl-C darkens the rig, and then waits until the recording is sealed."""
    line, stopping = _ProgressLine(), False
    with RigProcess(rig) as process:
        future = process.submit(job, *arguments)
        while not (future.done() and process.messages.empty()):
            try:
                kind, value = process.messages.get(timeout=0.02)
                if kind == "progress":
                    line.show(value)
                elif kind == "problem":
                    line.clear()
                    say(f"warning: {value}")
                elif kind == "question":
                    line.clear()
                    say(value)
                    process.answer(input())
                elif on_message:
                    on_message(kind, value)
            except Empty:
                pass
            except (KeyboardInterrupt, EOFError):
                if stopping:
                    process.kill("the rig process got a second Ctrl-C")
                    continue
                stopping = True
                process.all_off()
                line.clear()
                say("The light is being put out. If the protocol does not end, press Ctrl-C again.")
        line.clear()
        return future.result()


class Terminal(Control):
    """Shows what a queue does."""

    def __init__(self) -> None:
        super().__init__()
        self.line, self._run = _ProgressLine(), ""

    def show_progress(self, progress: Progress) -> None:
        if progress.run.name != self._run:
            self._run = progress.run.name
            self.line.clear()
            say(self._run)
        self.line.show(progress)

    def show_problem(self, text: str) -> None:
        self.line.clear()
        say(f"warning: {text}")


class _ProgressLine:
    """One line that is written over on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._width, self._logged_at = 0, -LOG_INTERVAL_S

    def show(self, progress: Progress) -> None:
        step = f"step {min(progress.steps_done + 1, progress.steps)} of {progress.steps}"
        text = f"{progress.fraction:4.0%}  {step}  {progress.step[:40]}"
        if sys.stderr.isatty():
            say(f"\r{text:<{self._width}}", end="")
            self._width = len(text)
        elif time.monotonic() - self._logged_at >= LOG_INTERVAL_S:
            self._logged_at = time.monotonic()
            say(text)

    def clear(self) -> None:
        if self._width:
            say(f"\r{'':<{self._width}}\r", end="")
            self._width = 0
