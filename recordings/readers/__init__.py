"""Open a recording by its suffix."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import parse
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.recording import Recording
from evrig.recordings.registry import Registry

# Each is called with the path and the ReadOptions.
READERS = Registry(
    "file type",
    "evrig.readers",
    {
        ".h5": "evrig.recordings.readers.hdf5:open_hdf5",
        ".hdf5": "evrig.recordings.readers.hdf5:open_hdf5",
        ".aedat4": "evrig.recordings.readers.aedat4:Aedat4Recording",
        ".raw": "evrig.recordings.readers.prophesee:PropheseeRecording",
        ".dat": "evrig.recordings.readers.prophesee:PropheseeRecording",
        ".npy": "evrig.recordings.readers.numpy_files:NumpyRecording",
        ".npz": "evrig.recordings.readers.numpy_files:NumpyRecording",
        ".csv": "evrig.recordings.readers.text:TextRecording",
        ".tsv": "evrig.recordings.readers.text:TextRecording",
        ".txt": "evrig.recordings.readers.text:TextRecording",
        ".tif": "evrig.recordings.readers.tiff:TiffRecording",
        ".tiff": "evrig.recordings.readers.tiff:TiffRecording",
    },
)
Options = ReadOptions | Mapping[str, Any] | None


def open_recording(path: Path | str, options: Options = None) -> Recording:
    """A file, or the folder of a Micro-Manager stack. `options` say what the file does not."""
    path = Path(path)
    if not isinstance(options, ReadOptions):
        options = parse(ReadOptions, options or {}, "read options")
    path = stack_in(path) or path
    if not path.is_file():
        raise BadInput(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() not in READERS:
        raise BadInput(f"{path} is not a recording that evrig reads ({', '.join(READERS.names())})")
    try:
        if not path.stat().st_size:
            raise BadInput(f"{path} is empty")
        recording = READERS.load(path.suffix)(path, options)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    recording.options = options
    return recording


def stack_in(folder: Path) -> Path | None:
    """The first file of a Micro-Manager acquisition; it leads to the others."""
    files = [*folder.glob("*NDTiffStack*.tif"), *folder.glob("*MMStack*.tif")] if folder.is_dir() else []
    return min(files, key=lambda path: (len(path.name), path.name), default=None)
