"""Run an analysis on a run or a file, and write its result whole or not at all."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evrig.analysis.catalog import Analysis, load_analysis
from evrig.analysis.fingerprint import fingerprint
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.analysis.storage import StoredResult, Summary, plain, single_values, write_result
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import draft_folder, file_name, numbered, publish_folder, require_empty, unused
from evrig.recordings.parameters import parse
from evrig.recordings.readers import Options
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run, open_source

MAX_SOURCE_NOTES = 20
Source = Run | Recording | Path | str


def analyze(
    name: str,
    source: Source,
    params: Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    read: Options = None,
    may_number: bool = False,
) -> StoredResult:
    """An earlier result is never replaced. One that is up to date is returned as it is.

    An `out` that holds something else is refused, unless the result `may_number` itself `out-2`, `out-3`, ...
    """
    analysis = load_analysis(name)
    source = open_source(source, read) if isinstance(source, Path | str) else source
    values = parse(analysis.model, params or {})
    if analysis.takes_run and not isinstance(source, Run):
        raise BadInput(f"{analysis.name} analyses a whole run, and {source.path} is one recording")
    summary = Summary(
        analysis=analysis.name,
        source=str(source.path.absolute()),
        sample=source.record.sample if isinstance(source, Run) else "",
        simulated=source.simulated,
        fingerprint=fingerprint(analysis, source, values),
        parameters=values.model_dump(mode="json"),
    )
    may_number = may_number or not out
    for folder in numbered(Path(out).absolute() if out else default_folder(analysis.name, source)):
        if _is_up_to_date(folder, summary):
            return StoredResult(folder)
        if not (may_number and folder.exists()):
            break
    require_empty(folder)
    folder = folder.absolute()
    with draft_folder(folder.parent) as drafts:
        draft = drafts / "result"
        try:
            _write(analysis, source, values, summary, draft)
            return StoredResult(_publish(draft, folder, summary, may_number))
        except OSError as error:
            raise EvrigError(f"cannot write the result to {folder}: {error}") from error


def analyze_run(run: Run) -> StoredResult | None:
    """The analysis that the run's protocol asks for."""
    if run.record.analysis is None:
        return None
    return analyze(run.record.analysis, run, run.record.analysis_parameters)


def load_libraries() -> None:
    """What nearly every analysis needs, for a process with time to spare. It takes longer than a small one."""
    for name in ("evrig.analysis.report", "scipy.ndimage", "tifffile"):
        import_module(name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()


def default_folder(name: str, source: Run | Recording) -> Path:
    return (
        source.path / "analysis" / name
        if isinstance(source, Run)
        else Path(f"{file_name(source.path.stem)}-{name}")
    )


def _publish(draft: Path, folder: Path, summary: Summary, may_number: bool) -> Path:
    """Another job may have taken the name meanwhile."""
    if _is_up_to_date(folder, summary):
        return folder
    if may_number:
        folder = unused(folder)
    publish_folder(draft, folder, last="summary.json")
    return folder


def _is_up_to_date(folder: Path, summary: Summary) -> bool:
    try:
        return StoredResult(folder).summary.fingerprint == summary.fingerprint
    except BadInput:
        return False


def _write(
    analysis: Analysis, source: Run | Recording, values: BaseModel, summary: Summary, folder: Path
) -> None:
    notes = _source_notes(source)
    if analysis.takes_run or isinstance(source, Recording):
        _write_one(analysis.function(source, values), summary, notes, folder)
        return
    recordings = source.main_recordings()
    if not recordings:
        raise BadInput(f"{source.path} holds no recording to analyse")
    if len(recordings) == 1:
        _write_one(analysis.function(recordings[0], values), summary, notes, folder)
        return
    rows: list[dict[str, Any]] = []
    parts = []
    for recording in recordings:
        report_progress(len(rows) / len(recordings))
        rows.append({"recording": recording.path.stem})
        try:
            result = analysis.function(recording, values)
        except BadInput as error:
            notes.append(f"{recording.path.name} was not analysed: {error}")
            continue
        part = summary.model_copy(update={"source": str(recording.path.absolute())})
        _write_one(result, part, _source_notes(recording), folder / recording.path.stem)
        parts.append(recording.path.stem)
        rows[-1] |= single_values(plain(result.numbers))
    if not parts:
        raise BadInput(notes[-1])
    overview = Result({"recordings": len(parts)}, {"recordings": rows})
    _write_one(overview, summary.model_copy(update={"parts": parts}), notes, folder)


def _write_one(result: Result, summary: Summary, notes: list[str], folder: Path) -> None:
    outcome = {"numbers": plain(result.numbers), "notes": notes + result.notes}
    write_result(result, summary.model_copy(update=outcome), folder)


def _source_notes(source: Run | Recording) -> list[str]:
    notes = list(source.info()["problems"] if isinstance(source, Run) else source.metadata.problems)
    if len(notes) > MAX_SOURCE_NOTES:
        notes[MAX_SOURCE_NOTES:] = [f"{len(notes) - MAX_SOURCE_NOTES} more problems are in the journal"]
    if isinstance(source, Run) and source.status != "complete":
        notes.insert(0, f"The run is not complete ({source.status}); this covers what it has recorded.")
    return notes
