"""What a source stands for: recordings, each with its run and its ROIs if it has them."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from evrig.analysis.storage import StoredResult
from evrig.app.export.options import ExportOptions
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import READERS, Options
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks
from evrig.recordings.run import Run, open_source

Source = Run | Recording | StoredResult | Path | str
MAX_LISTED = 8


@dataclass(frozen=True)
class Item:
    recording: Recording
    run: Run | None
    result: StoredResult | None


def opened(source: Source, read: Options) -> Run | Recording | StoredResult:
    if not isinstance(source, Path | str):
        return source
    return StoredResult(source) if Path(source, "summary.json").is_file() else open_source(source, read)


def items_of(source: Run | Recording | StoredResult, options: ExportOptions, read: Options) -> list[Item]:
    result = StoredResult(options.result) if options.result else None
    if result and not (result.summary.parts or (result.path / "rois.tif").is_file()):
        raise BadInput(f"{result.path} holds no ROIs")
    if isinstance(source, StoredResult):
        result, source = source, _analysed(source, read)
    if isinstance(source, Recording):
        run, recordings = _run_of(source), [source]
    else:
        run, recordings = source, _chosen(source, options.recording)
    results = [result] if result else [StoredResult(path) for path in reversed(run.results() if run else [])]
    analysed = {recording.path.name for recording in run.main_recordings()} if run and results else set()
    return [Item(recording, run, _with_rois(results, recording, analysed)) for recording in recordings]


def _run_of(recording: Recording) -> Run | None:
    folder = recording.path.absolute().parent
    return (
        Run(folder.parent) if folder.name == "recordings" and (folder.parent / "run.json").is_file() else None
    )


def _source_name(result: StoredResult) -> str:
    return PureWindowsPath(result.summary.source).name  # which splits any system's paths


def _analysed(result: StoredResult, read: Options) -> Run | Recording:
    """A result inside a run belongs to that run wherever it has been moved, unless it is of another file."""
    run = next(
        (folder for folder in result.path.absolute().parents[:3] if (folder / "run.json").is_file()), None
    )
    if run is None or Path(result.summary.source).is_file():
        return open_source(result.summary.source, read)
    recording = run / "recordings" / _source_name(result)
    return open_source(recording if recording.is_file() else run)


def _chosen(run: Run, wanted: str) -> list[Recording]:
    every = run.recordings()
    if not every:
        raise BadInput(f"{run.path} holds no recording")
    if wanted.lower() == "all":
        return every
    if wanted:
        found = [recording for recording in every if wanted.lstrip("0") in _names(recording)]
    else:
        found = run.main_recordings() or every
    if len(found) != 1:
        names = [recording.path.stem for recording in every[:MAX_LISTED]] + ["..."] * (
            len(every) > MAX_LISTED
        )
        raise BadInput(
            f"{run.path} holds {len(every)} recordings ({', '.join(names)}); set recording to a number, or to all"
        )
    return found


def _names(recording: Recording) -> tuple[str, ...]:
    stem = recording.path.stem.lstrip("0")
    return stem, f"{stem}.h5", *stem.split("-", 1)


def _with_rois(results: list[StoredResult], recording: Recording, analysed: set[str]) -> StoredResult | None:
    """The first that has ROIs for this very recording. `analysed` names those that a run's results are of."""
    for result in results:
        if recording.path.stem in result.summary.parts:
            result = StoredResult(result.path / recording.path.stem)
        elif analysed and _source_name(result) != recording.path.name:
            of_one_file = Path(_source_name(result)).suffix.lower() in READERS
            if of_one_file or recording.path.name not in analysed:
                continue
        if (result.path / "rois.tif").is_file():
            return result
    return None


def result_masks(result: StoredResult, region: tuple[int, ...] | None) -> Masks:
    """With a region, the ROIs that lie wholly inside it, from its corner."""
    labels = result.image("rois")
    if region:
        x, y, width, height = region
        inside = labels[y : y + height, x : x + width].copy()
        labels[y : y + height, x : x + width] = 0
        labels = np.where(np.isin(inside, labels), 0, inside)
    return Masks.from_labels(labels)
