"""The one page that says how the night went. It is written again at every change, so a crash leaves it true."""

import json
from pathlib import Path
from typing import Any

from evrig.analysis.pages import render
from evrig.instruments.devices import MAY_BE_LIT
from evrig.protocols.queue import reference
from evrig.protocols.queue.record import QueueRecord
from evrig.recordings.files import now, write_text
from evrig.recordings.run import Run

PAGE = "report.html"
FIGURES_OF_A_RUN, RUNS_WITH_FIGURES = 8, 20  # the others are a click away


def digest(
    queue: Path, folder: str, is_reference: bool
) -> tuple[str, dict[str, Any], list[str], dict[str, float]]:
    """A worker's job: analyse a run. Returns its report, numbers, notes and gauges."""
    from evrig.analysis.engine import analyze_run
    from evrig.analysis.report import embedded

    run = Run(queue / folder)
    gauges = reference.gauges(run) if is_reference else {}
    if (result := analyze_run(run)) is None:
        return "", {}, [], gauges
    drawn = _figures_file(queue, folder)
    drawn.parent.mkdir(exist_ok=True)
    if len(list(drawn.parent.glob("*.json"))) < RUNS_WITH_FIGURES:
        figures = [embedded(figure, run.simulated) for figure in result.figures()[:FIGURES_OF_A_RUN]]
        write_text(drawn, json.dumps(figures))
    problems = run.info()["problems"]
    notes = [note for note in result.summary.notes if note not in problems]
    return result.report.relative_to(queue).as_posix(), result.numbers, notes, gauges


def _figures_file(queue: Path, folder: str) -> Path:
    return queue / ".figures" / f"{folder}.json"


def write_page(folder: Path, record: QueueRecord) -> None:
    figures = {
        path.stem: json.loads(path.read_bytes()) for path in _figures_file(folder, "").parent.glob("*.json")
    }
    page = render(
        "morning.html",
        record=record,
        folder=folder,
        written=now(),
        may_be_lit=any(MAY_BE_LIT in job.message for job in record.jobs),
        figures=figures,
        gauges=list(reference.CAUSES),
        references=[(job, reference.changes(job, record)) for job in record.jobs if job.gauges],
    )
    write_text(folder / PAGE, page)
