"""The analyze command."""

from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evrig.app.commands.options import OutOption, ParamsOption, ReadOption, SetOption, gather_values
from evrig.app.commands.terminal import analysis_progress, say, show_result

if TYPE_CHECKING:
    from evrig.analysis.batch import Outcome


def analyze(
    analysis: Annotated[str, typer.Argument(help="A name from `evrig list`.")],
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Runs or recordings.")],
    params: ParamsOption = None,
    settings: SetOption = None,
    out: OutOption = None,
    read: ReadOption = None,
    scheduler: Annotated[
        str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on dask.distributed.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option("--workers", min=1, help="Processes on this computer.")
    ] = None,
) -> None:
    """Analyse runs or files. An earlier result is never replaced, and one that is up to date is kept."""
    from evrig.analysis import engine

    values, options = gather_values(params, settings), gather_values(None, read)
    sources = [found for source in sources for found in _expanded(source)]
    if len(sources) == 1 and not scheduler:
        with analysis_progress():
            result = engine.analyze(analysis, sources[0], values, out, options)
        show_result(result)
        return

    from evrig.analysis.batch import analyze_many
    from evrig.recordings.errors import BadInput, EvrigError

    batch = analyze_many(analysis, sources, values, out, options, scheduler, workers, _show_outcome)
    errors = [outcome.error for outcome in batch.outcomes if outcome.error]
    if batch.combined:
        print(f"combined: {batch.combined.path / 'combined.csv'}")
    if errors:
        all_bad = sum(isinstance(error, BadInput) for error in errors) == len(batch.outcomes)
        raise (BadInput if all_bad else EvrigError)(f"{len(errors)} of {len(batch.outcomes)} sources failed")


def _expanded(source: Path) -> list[Path]:
    """A Windows shell leaves wildcards to the program."""
    return [source] if source.exists() else sorted(map(Path, glob(str(source)))) or [source]  # noqa: PTH207


def _show_outcome(outcome: "Outcome") -> None:
    from evrig.analysis.worker import failure

    say(f"{outcome.source}: {outcome.status}" + (f": {failure(outcome.error)}" if outcome.error else ""))
    if outcome.result:
        show_result(outcome.result)
