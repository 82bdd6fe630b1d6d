"""Follow the rig process from a terminal."""

from collections.abc import Callable
from queue import Empty
from typing import Any

from evrig.app.commands.terminal import ProgressLine, say
from evrig.instruments.rig_file import RigFile
from evrig.protocols.control import Control, Progress
from evrig.protocols.rig_process import RigProcess


def in_rig_process(
    rig: RigFile,
    job: Callable[..., Any],
    *arguments: Any,
    on_message: Callable[[str, Any], None] | None = None,
) -> Any:
    """The job's result. Ctrl-C darkens the rig, and then waits until the recording is sealed."""
    line, stopping = ProgressLine(), False
    with RigProcess(rig) as process:
        future = process.submit(job, *arguments)
        while not (future.done() and process.messages.empty()):
            try:
                kind, value = process.messages.get(timeout=0.02)
                if kind == "progress":
                    line.show(_described(value))
                elif kind == "problem":
                    line.clear()
                    say(f"warning: {value}")
                elif kind == "question":
                    line.clear()
                    say(value)
                    process.answer(input())
                if on_message:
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
        self.line, self._run = ProgressLine(), ""

    def show_progress(self, progress: Progress) -> None:
        if progress.run.name != self._run:
            self._run = progress.run.name
            self.line.clear()
            say(self._run)
        self.line.show(_described(progress))

    def show_problem(self, text: str) -> None:
        self.line.clear()
        say(f"warning: {text}")


def _described(progress: Progress) -> str:
    step = f"step {min(progress.steps_done + 1, progress.steps)} of {progress.steps}"
    return f"{progress.fraction:4.0%}  {step}  {progress.step[:40]}"
