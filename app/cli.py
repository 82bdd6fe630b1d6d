"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from evrig.app.commands import acquiring, analysing, checking, converting, inspecting, queueing
from evrig.app.commands.options import user_errors

cli = typer.Typer(
    help="Run an event-camera fluorescence microscope. With no command, `evrig [RUN_OR_FILE]` opens the window.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def window(source: Annotated[Path | None, typer.Argument(metavar="[RUN_OR_FILE]")] = None) -> None:
    """Open the window."""
    from evrig.app.launch import open_window

    open_window(source)


COMMANDS: dict[str, Callable[..., None]] = {
    "window": window,
    "demo": acquiring.demo,
    "list": inspecting.list_everything,
    "check": checking.check,
    "run": acquiring.run,
    "resume": acquiring.resume,
    "queue": queueing.queue,
    "analyze": analysing.analyze,
    "info": inspecting.info,
    "note": inspecting.note,
    "convert": converting.convert,
    "pair": converting.pair,
}
for _name, _command in COMMANDS.items():
    cli.command(_name)(_command)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")  # a Windows pipe would have no Δ
    first = arguments[0] if arguments else ""
    if not first or (
        first not in COMMANDS and first[0] != "-" and (Path(first).exists() or Path(first).suffix)
    ):
        arguments = ["window", *arguments]
    else:  # searching the libraries for garbage, as they load and at the exit, takes a fifth of a short command
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    with user_errors():
        cli(arguments, prog_name="evrig")
