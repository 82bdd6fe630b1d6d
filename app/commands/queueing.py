"""The queue command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evrig.app.commands.options import RigOption
from evrig.app.commands.terminal import say

if TYPE_CHECKING:
    from evrig.instruments.rig_file import RigFile
    from evrig.protocols.queue.checking import CheckedQueue


def queue(
    file: Annotated[Path, typer.Argument(metavar="QUEUE.toml", help="A [[run]] table for each run.")],
    rig: RigOption,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="FOLDER", help="New, or this queue's from an earlier attempt."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it, and show time, dose and disk.")
    ] = False,
    no_waits: Annotated[
        bool, typer.Option("--no-waits", help="Ignore wait_s and start_at, to try it.")
    ] = False,
) -> None:
    """Check many runs, then do them one after the other and write one page on how they went."""
    from evrig.instruments.rig_file import load_rig
    from evrig.protocols.queue import check_queue, read_queue

    loaded = load_rig(rig)
    checked = check_queue(read_queue(file), loaded, out)
    _announce(checked, print if dry_run else say)
    if not dry_run:
        _see_through(checked, loaded, not no_waits)


def resume_queue(folder: Path) -> None:
    from evrig.protocols.queue import check_queue
    from evrig.protocols.queue.record import QueueRecord
    from evrig.protocols.runner import stored_rig

    record = QueueRecord.load(folder)
    rig = stored_rig(record.rig, folder)
    checked = check_queue(record.queue, rig, folder, record.scripts)
    _announce(checked, say)
    _see_through(checked, rig, True)


def _announce(checked: "CheckedQueue", show: Callable[[str], None]) -> None:
    show("\n".join(checked.lines))
    for warning in checked.warnings:
        say(f"warning: {warning}")


def _see_through(checked: "CheckedQueue", rig: "RigFile", waits: bool) -> None:
    from evrig.app.commands.watching import Terminal
    from evrig.protocols.queue import Night
    from evrig.protocols.queue.unattended import see_through
    from evrig.recordings.errors import EvrigError

    night, terminal = Night(checked, waits), Terminal()
    see_through(night, rig, terminal)
    terminal.line.clear()
    record = night.record
    for text in (*record.events, *(f"{job.folder}: {job.message}" for job in record.jobs if job.message)):
        say(text)
    print(f"queue: {night.folder}\nreport: {night.report}", flush=True)
    if not record.went_well:
        raise EvrigError(f"{record.headline()}; `evrig resume` on the queue's folder does what is left")
    say(record.headline())
