"""Where files go, and how they get there whole."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TypeVar

from evrig.recordings.errors import BadInput

ATTEMPTS = 20
Outcome = TypeVar("Outcome")


def data_folder() -> Path:
    """Holds `runs` and `calibrations`."""
    return Path(os.environ.get("EVRIG_HOME") or Path.home() / "evrig-data")


def now() -> datetime:
    return datetime.now().astimezone()


def file_name(text: str) -> str:
    """`text` as one harmless part of a path, on any system."""
    name = re.sub(r"[^\w.-]+", "-", text)[:60].strip(".-") or "unnamed"
    return f"_{name}" if re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", name) else name


def numbered(path: Path) -> Iterator[Path]:
    """`name`, `name-2`, `name-3`, ..."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))


def unused(path: Path) -> Path:
    return next(candidate for candidate in numbered(path) if not candidate.exists())


def require_empty(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(f"{folder} is already in use; name a new or empty folder")
    parent = nearest_existing(folder)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise BadInput(f"cannot write {folder}: {parent} is not a writable folder")


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next((folder for folder in (path, *path.parents) if folder.exists()), Path(path.anchor))


def patiently(action: Callable[[], Outcome]) -> Outcome:
    """Windows refuses a file for a moment while a virus scanner holds it, or another process replaces it."""
    for _ in range(ATTEMPTS):
        with suppress(PermissionError):
            return action()
        time.sleep(0.1)
    return action()


def rename(source: Path, target: Path) -> None:
    patiently(lambda: source.replace(target))


def publish(draft: Path, target: Path) -> None:
    """Give a finished file its name, once its bytes are on the disk."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    rename(draft, target)


def publish_folder(draft: Path, folder: Path, last: str) -> None:
    """An empty `folder` may be somebody's working directory, so it is filled, the file `last` at the end."""
    require_empty(folder)
    if not folder.exists():
        rename(draft, folder)
        return
    for path in sorted(draft.iterdir(), key=lambda path: path.name == last):
        shutil.move(path, folder)


def write_text(path: Path, text: str) -> None:
    """After a crash the file holds the old text or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Not tempfile's: on Windows, what is moved out of that one stays closed to the computer's other users."""
    folder = parent / f".draft-{os.urandom(6).hex()}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise BadInput(f"cannot write in {parent}: {error.strerror}") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def whole_file(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """A draft of the same name to write to. `target` appears when that is complete, or not at all."""

    def require_free() -> None:
        if target.is_dir() or (target.exists() and not overwrite):
            raise BadInput(f"{target} exists; choose another name")

    require_free()
    with draft_folder(target.parent) as folder:
        draft = folder / target.name
        yield draft
        require_free()
        publish(draft, target)
