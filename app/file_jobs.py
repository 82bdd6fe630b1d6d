"""The window's long jobs on files, which are read with the options that it was told for each. No Qt here."""

import hashlib
import json
from pathlib import Path
from typing import Any

from evrig.analysis.engine import analyze
from evrig.app.result_files import is_run, results_folder
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.files import data_folder, file_name, write_text
from evrig.recordings.readers import open_recording, stack_in
from evrig.recordings.recording import Recording


def _note_path(source: Path) -> Path:
    """Another file under the same name does not inherit the options."""
    path = (stack_in(source) or source).absolute()
    identity = f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}" if path.is_file() else str(path)
    return data_folder() / "read-options" / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"


def told(source: Path) -> dict[str, Any]:
    path = _note_path(source)
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def tell(source: Path, options: dict[str, Any]) -> None:
    path = _note_path(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, json.dumps(options))


def open_as_told(source: Path) -> Recording:
    return open_recording(source, told(source))


def open_questions(source: Path, options: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
    """What must be asked before the file can be used, and its problems."""
    try:
        recording = open_recording(source, options)
        if len(recording.frame_times):
            next(recording.images())
    except NeedsOption as question:
        return str(question), ()
    return "", recording.metadata.problems


def analyse(name: str, source: Path, values: dict[str, Any], out: Path | None) -> Path:
    if not out and not is_run(source):
        out = results_folder() / f"{file_name(source.stem)}-{name}"
    return analyze(name, source, values, out, told(source), may_number=True).path


def analyse_many(
    name: str,
    sources: list[Path],
    values: dict[str, Any],
    out: Path,
    read: dict[str, Any],
    where: dict[str, Any],
) -> tuple[list[Path], list[str]]:
    from evrig.analysis.batch import analyze_many

    if odd := [source for source in sources if told(source) not in ({}, read)]:
        raise BadInput(f"{odd[0]} has other read options than these: {told(odd[0])}")
    batch = analyze_many(name, sources, values, out, read, **where)
    assert batch.combined
    return [batch.combined.path], batch.combined.summary.notes


def export(
    source: Path, target: Path, values: dict[str, Any], overwrite: bool
) -> tuple[list[Path], list[str]]:
    from evrig.app.export import convert

    return convert(source, target, values, told(source), overwrite)


def pair(events: Path, stack: Path, out: Path, values: dict[str, Any]) -> tuple[list[Path], list[str]]:
    from evrig.recordings import pairing

    run = pairing.pair(open_as_told(events), open_as_told(stack), out, values)
    return [run.path], run.info()["problems"]
