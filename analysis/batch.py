"""Analyse many sources, here or on a cluster, and gather their numbers in one table (docs/overnight.md)."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evrig.analysis.catalog import load_analysis
from evrig.analysis.engine import analyze
from evrig.analysis.executors import finished_jobs
from evrig.analysis.result import Result
from evrig.analysis.storage import StoredResult, Summary, single_values, write_result
from evrig.analysis.worker import failure
from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name, now, require_empty, unused
from evrig.recordings.parameters import parse
from evrig.recordings.read_options import ReadOptions

COMBINED = "combined"  # the table, and the fingerprint that marks a folder as a batch's
LARGEST_STACKED_BYTES = 100_000


@dataclass(frozen=True)
class Outcome:
    source: Path
    result: StoredResult | None = None
    was_up_to_date: bool = False
    error: BaseException | None = None

    @property
    def status(self) -> str:
        return "failed" if self.error else "up to date" if self.was_up_to_date else "analysed"


@dataclass(frozen=True)
class Batch:
    outcomes: list[Outcome]  # in the order of the sources
    combined: StoredResult | None  # one source alone has none


def analyze_many(
    name: str,
    paths: Iterable[Path | str],
    params: Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    read: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    watch: Callable[[Outcome], None] = lambda outcome: None,
) -> Batch:
    """Each source is a job in another process, so one that fails, or takes its process with it, stops no other."""
    analysis, sources = load_analysis(name), [Path(source).absolute() for source in paths]
    values, options = parse(analysis.model, params or {}), parse(ReadOptions, read or {}, "read options")
    alone, out = len(sources) == 1, Path(out).absolute() if out else None
    sources = list(dict.fromkeys(path.parent if path.name == "run.json" else path for path in sources))
    folders = dict.fromkeys(sources, out) if alone and out else _folders(analysis.name, sources, out)
    summary = Summary(
        analysis=analysis.name,
        source=f"{len(sources)} sources",
        simulated=False,
        fingerprint=COMBINED,
        parameters=values.model_dump(mode="json"),
    )
    if out and not alone:
        _require_own(out, summary)
    given = values.model_dump(mode="json", exclude_unset=True)
    jobs = [
        (analysis.name, source, given, folders[source], options, not (alone and out)) for source in sources
    ]
    outcomes = {source: Outcome(source) for source in sources}
    with finished_jobs(_job, jobs, scheduler, workers) as finished:
        if out and not alone and not (out / "summary.json").exists():
            write_result(Result(), summary, out)  # so that the folder is known again after a crash
        for place, answer in finished:
            source = sources[place]
            if isinstance(answer, BaseException):
                outcomes[source] = Outcome(source, error=answer)
            else:
                outcomes[source] = Outcome(source, StoredResult(answer[0]), answer[1])
            watch(outcomes[source])
    if alone:
        return Batch(list(outcomes.values()), None)
    for draft in out.glob(".draft-*") if out else ():
        shutil.rmtree(draft, ignore_errors=True)  # a worker that was killed leaves it
    combined = out or unused(Path(f"{analysis.name}-{COMBINED}").absolute())
    return Batch(list(outcomes.values()), _combine(list(outcomes.values()), summary, combined))


def _folders(analysis: str, sources: list[Path], out: Path | None) -> dict[Path, Path | None]:
    """Named after the source. Without `out`, a run keeps its own results."""
    stems = {source: file_name(source.name if source.is_dir() else source.stem) for source in sources}
    uses, folders = Counter(stem.lower() for stem in stems.values()), dict[Path, Path | None]()
    for source, stem in stems.items():
        if uses[stem.lower()] > 1:
            stem = f"{file_name(source.parent.name)}-{stem}-{hashlib.sha256(bytes(source)).hexdigest()[:6]}"
        here = None if (source / "run.json").exists() else Path(f"{stem}-{analysis}").absolute()
        folders[source] = out / stem if out else here
    return folders


def _require_own(out: Path, summary: Summary) -> None:
    if not (out / "summary.json").exists():
        require_empty(out)
        return
    was = StoredResult(out).summary
    if (was.fingerprint, was.analysis, was.parameters) != (COMBINED, summary.analysis, summary.parameters):
        raise BadInput(
            f"{out} holds another analysis, or one with other parameters; name a new or empty folder"
        )


def _job(
    name: str, source: Path, values: dict[str, Any], folder: Path | None, read: ReadOptions, may_number: bool
) -> tuple[Path, bool]:
    began = now()
    result = analyze(name, source, values, folder, read, may_number)
    return result.path, result.summary.made < began


def _combine(outcomes: list[Outcome], summary: Summary, folder: Path) -> StoredResult:
    """A row for each source, and each small table that they share, stacked."""
    import pandas as pd

    results = {outcome.source: outcome.result for outcome in outcomes if outcome.result}
    rows = []
    for outcome in outcomes:
        row: dict[str, Any] = {"source": str(outcome.source), "status": outcome.status}
        if found := outcome.result:
            row |= {"sample": found.summary.sample, "simulated": found.summary.simulated}
            row |= {name: value for name, value in single_values(found.numbers).items() if name not in row}
            row |= {"notes": " | ".join(found.summary.notes), "result": str(found.path)}
        rows.append(row | {"error": failure(outcome.error) if outcome.error else ""})
    tables = {COMBINED: pd.DataFrame(rows).convert_dtypes()}
    for name in sorted({name for found in results.values() for name in found.table_names()}):
        paths = {source: found.path / f"{name}.csv" for source, found in results.items()}
        sizes = {source: path.stat().st_size for source, path in paths.items() if path.exists()}
        if 1 < max(sizes.values()) <= LARGEST_STACKED_BYTES:  # a table with no columns is one byte
            parts = {str(source): results[source].table(name) for source, size in sizes.items() if size > 1}
            tables[f"all_{name}"] = pd.concat(parts, names=["from_source"]).reset_index(level=0)
    for stale in folder.glob("all_*.csv"):
        stale.unlink()
    outcome_of_all = {
        "simulated": any(found.summary.simulated for found in results.values()),
        "numbers": {
            "sources": len(outcomes),
            **Counter(outcome.status.replace(" ", "_") for outcome in outcomes),
        },
        "notes": [f"{row['source']}: {row['error']}" for row in rows if row["error"]],
        "parts": [found.path.name for found in results.values() if found.path.parent == folder],
    }
    write_result(Result(tables=tables), summary.model_copy(update=outcome_of_all), folder)
    return StoredResult(folder)
