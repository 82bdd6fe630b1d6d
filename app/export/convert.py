"""Write a source in the format that the target's suffix names."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from evrig.analysis.storage import StoredResult
from evrig.app.export.options import FORMATS, ExportOptions
from evrig.app.export.sources import Item, Source, items_of, opened, result_masks
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import whole_file
from evrig.recordings.parameters import parse
from evrig.recordings.readers import Options
from evrig.recordings.recording import Recording
from evrig.recordings.sidecar import sidecar_path


class Export(NamedTuple):
    paths: list[Path]
    notes: list[str]  # what the source lacks, and what the format leaves out


def convert(
    source: Source,
    target: Path | str,
    options: Mapping[str, Any] | None = None,
    read: Options = None,
    overwrite: bool = False,
) -> Export:
    """Its files are complete or absent. The source and a run's recordings are never replaced."""
    target, values = Path(target), parse(ExportOptions, options or {})
    suffix = next(
        (s for suffixes in FORMATS.values() for s in suffixes if target.name.lower().endswith(s)), None
    )
    if suffix is None:
        known = ", ".join(suffixes[0] for suffixes in FORMATS.values())
        raise BadInput(f"the suffix of {target} names no format that evrig writes ({known})")
    source = opened(source, read)
    try:
        if suffix in FORMATS["ImageJ ROIs"]:
            _write_rois(source, target, values, read, overwrite)
            return Export([target], [])
        items, export = items_of(source, values, read), Export([], [])
        with ExitStack() as drafts:
            for item in items:
                name = f"{target.name[: -len(suffix)]}-{item.recording.path.stem}{suffix}"
                path = target.with_name(name) if len(items) > 1 else target
                paths = [path, sidecar_path(path)] if suffix in (".npy", ".csv", ".txt") else [path]
                _protect(path, item.recording)
                files = [drafts.enter_context(whole_file(path, overwrite)) for path in paths]
                notes = _write(item, suffix, files, values)
                export.paths.extend(paths)
                export.notes.extend(f"{item.recording.path.name}: {note}" for note in notes)
        return export
    except OSError as error:
        raise EvrigError(f"cannot write {target}: {error.strerror or error}") from error


def _protect(path: Path, source: Recording) -> None:
    if path.exists() and path.samefile(source.path):
        raise BadInput(f"{path} is the source itself; choose another name")
    folder = path.resolve().parent
    if folder.name == "recordings" and (folder.parent / "run.json").exists():
        raise BadInput(f"{folder} is for a run's own recordings; choose another folder")


def _write(item: Item, suffix: str, files: list[Path], options: ExportOptions) -> list[str]:
    """Each writer's libraries load only when it is used."""
    region: Any = options.region
    part, path = item.recording.cut(options.start_s, options.stop_s, region), files[0]
    notes = list(part.metadata.problems)
    if suffix in FORMATS["evrig HDF5"]:
        from evrig.recordings.exporters.hdf5 import write_hdf5

        write_hdf5(part, path)
    elif suffix == ".aedat4":
        from evrig.recordings.exporters.aedat4 import write_aedat4

        write_aedat4(part, path)
    elif suffix in (".npy", ".csv", ".txt"):
        from evrig.recordings.exporters.tables import write_csv, write_npy, write_sidecar

        if part.frame_count and not item.recording.counts.events:
            raise BadInput(f"{part.path} holds only frames, and {suffix} holds only events")
        (write_npy if suffix == ".npy" else write_csv)(part, path)
        write_sidecar(part, path, files[1])
        notes += [f"its {part.frame_count} frames have no place in {suffix}"] * bool(part.frame_count)
    elif suffix == ".nwb":
        from evrig.app.export.nwb_session import nwb_session
        from evrig.recordings.exporters.nwb import write_nwb

        write_nwb(part, path, nwb_session(item, part, options))
        notes.append(
            f"ROIs and traces are from {item.result.path}" if item.result else "it has no result with ROIs"
        )
    else:
        notes.append(_write_images(part, suffix, path, options))
    return notes


def _write_images(part: Recording, suffix: str, path: Path, options: ExportOptions) -> str:
    from evrig.app.export.movies import movie_of
    from evrig.app.export.video import write_gif, write_mp4
    from evrig.recordings.exporters.movie import write_ome_tiff

    movie = movie_of(part, options, for_video=suffix not in FORMATS["OME-TIFF"])
    if suffix in FORMATS["OME-TIFF"]:
        write_ome_tiff(movie, path)
    else:
        (write_gif if suffix == ".gif" else write_mp4)(movie, path, options.fps)
    first_ms, last_ms = movie.times.exposure_us[[0, -1]] / 1000
    note = f"{len(movie.times)} images ({movie.what}) of {first_ms:g} ms"
    return note if first_ms == last_ms else f"{note}, the last of {last_ms:g} ms"


def _write_rois(source: Any, target: Path, options: ExportOptions, read: Options, overwrite: bool) -> None:
    from evrig.recordings.roi_files import read_masks, write_imagej

    if (
        isinstance(source, Recording)
        and source.path.suffix.lower() in FORMATS["OME-TIFF"]
        and not options.region
    ):
        masks = read_masks(source.path, source.shape)
    else:
        has_own = isinstance(source, StoredResult) and (source.path / "rois.tif").is_file()
        results = [source] if has_own else [item.result for item in items_of(source, options, read)]
        if len(results) != 1 or results[0] is None or not (masks := result_masks(results[0], options.region)):
            raise BadInput(
                f"{source.path} gives no ROIs there; export one result with a rois.tif, or a label TIFF"
            )
    write_imagej(target, masks, overwrite=overwrite)
