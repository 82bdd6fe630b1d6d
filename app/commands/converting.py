"""The convert and pair commands."""

from pathlib import Path
from typing import Annotated

import typer

from evrig.app.commands.options import ParamsOption, ReadOption, SetOption, gather_values
from evrig.app.commands.terminal import say


def convert(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A run, a result folder or a file.")],
    target: Annotated[
        Path,
        typer.Argument(
            metavar="TARGET", help=".h5, .aedat4, .npy, .csv, .ome.tif, .mp4, .gif, .nwb, or .zip for ROIs."
        ),
    ],
    params: ParamsOption = None,
    settings: SetOption = None,
    read: ReadOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace TARGET if it exists.")] = False,
) -> None:
    """Export to the format of TARGET's suffix, whole or cut. `evrig list` shows the settings."""
    from evrig.app import export

    done = export.convert(
        source, target, gather_values(params, settings), gather_values(None, read), overwrite
    )
    for note in done.notes:
        say(f"note: {note}")
    print(*done.paths, sep="\n")


def pair(
    events: Annotated[Path, typer.Argument(metavar="EVENTS", help="An event file.")],
    stack: Annotated[Path, typer.Argument(metavar="STACK", help="A TIFF stack or a Micro-Manager folder.")],
    out: Annotated[Path, typer.Option("--out", metavar="RUN", help="A new or empty folder.")],
    params: ParamsOption = None,
    settings: SetOption = None,
    read: ReadOption = None,
) -> None:
    """Put events and another program's frames on one clock, as a run. `evrig list` shows the settings."""
    from evrig.recordings import pairing

    run = pairing.pair(events, stack, out, gather_values(params, settings), gather_values(None, read))
    (recording,) = run.recordings()
    say(", ".join(f"{name}: {value}" for name, value in recording.metadata.tags["pairing"].items()))
    for problem in recording.metadata.problems:
        say(f"note: {problem}")
    print(f"run: {run.path}")
