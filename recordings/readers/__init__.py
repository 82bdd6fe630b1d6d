"""Open a recording by its suffix."""

from pathlib import Path

from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.registry import Registry

READERS = Registry(
    "file type",
    "evrig.readers",
    {
        ".h5": "evrig.recordings.readers.sealed:SealedRecording",
        ".aedat4": "evrig.recordings.readers.aedat4:Aedat4Recording",
        ".raw": "evrig.recordings.readers.prophesee_raw:Evt3Recording",
    },
)


def open_recording(path: Path | str) -> Recording:
    path = Path(path)
    if not path.is_file():
        raise BadInput(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() not in READERS.names():
        raise BadInput(f"{path} is not a recording that evrig reads ({', '.join(READERS.names())})")
    try:
        return READERS.load(path.suffix)(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error}") from None
