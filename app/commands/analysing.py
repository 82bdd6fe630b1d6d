"""The analyze command."""

from pathlib import Path
from typing import Annotated

import typer

from evrig.app.commands.options import OutOption, ParamsOption, ReadOption, SetOption, gather_values, say


def analyze(
    analysis: Annotated[str, typer.Argument(help="A name from `evrig list`.")],
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Runs or recordings.")],
    params: ParamsOption = None,
    settings: SetOption = None,
    out: OutOption = None,
    read: ReadOption = None,
) -> None:
    """Analyse runs or files. An earlier result is never replaced."""
    from evrig.analysis import engine
    from evrig.recordings.files import file_name

    values = gather_values(params, settings)
    for source in sources:
        result = engine.analyze(
            analysis,
            source,
            values,
            out / file_name(source.name) if out and len(sources) > 1 else out,
            gather_values(None, read),
        )
        for note in result.summary.notes:
            say(f"note: {note}")
        print(f"report: {result.report}")
