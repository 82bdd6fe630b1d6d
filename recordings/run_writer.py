"""The run folder, as the runner writes it."""

import contextlib
import errno
import json
import os
from pathlib import Path
from typing import Any

from filelock import Timeout

from evrig.recordings.block_log import logs_in
from evrig.recordings.calibrations import Calibration
from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name, now, require_empty, write_text
from evrig.recordings.run import RunRecord, read_record, run_lock
from evrig.recordings.sealing import seal

LOCK_WAIT_S = 2  # a reader holds the lock for a moment, to see whether a writer lives


def is_unborn(path: Path) -> bool:
    """All that a crash leaves between making a run's folder and writing its run.json."""
    recordings = path / "recordings"
    return (
        recordings.is_dir()
        and not any(recordings.iterdir())
        and all(
            entry.name.startswith((".lock", ".run.json.")) or entry == recordings for entry in path.iterdir()
        )
    )


class RunWriter:
    """Holds the run's lock until it is closed."""

    def __init__(self, path: Path, record: RunRecord) -> None:
        self.path = path
        self.record = record
        self._lock = run_lock(path)
        try:
            self._lock.acquire(timeout=LOCK_WAIT_S)
        except Timeout:
            raise BadInput(f"{path} is being recorded by another program") from None
        numbers = [entry.name.partition("-")[0] for entry in (path / "recordings").iterdir()]
        self._recordings = max((int(number) for number in numbers if number.isdigit()), default=0)

    @classmethod
    def create(cls, path: Path, record: RunRecord) -> "RunWriter":
        if not is_unborn(path):
            require_empty(path)
        try:
            (path / "recordings").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"cannot start a run in {path}: {error}") from None
        writer = cls(path, record)
        try:
            if (path / "run.json").exists():  # of two programs that want the folder, one fails here
                raise BadInput(f"{path} is already in use; name a new or empty folder")
            writer.update()
        except BaseException:
            writer.close()
            raise
        return writer

    @classmethod
    def reopen(cls, path: Path) -> "RunWriter":
        writer = cls(path, read_record(path))
        try:
            writer.record = read_record(path)  # its last writer may have gone while the lock was awaited
            for log in logs_in(path):
                seal(log)
            with (path / "journal.jsonl").open("a+b") as journal:  # a crash may have cut its last line
                journal.seek(0)
                journal.truncate(journal.read().rfind(b"\n") + 1)
        except BaseException:
            writer.close()
            raise
        return writer

    def update(self, **fields: Any) -> None:
        self.record = self.record.model_copy(update=fields)
        write_text(self.path / "run.json", self.record.model_dump_json(indent=2))

    def keep(self, calibration: Calibration) -> None:
        kept = {calibration.protocol: calibration.model_dump(mode="json")}
        self.update(calibrations=self.record.calibrations | kept)

    def note(self, event: str, **details: Any) -> None:
        """Add a line to the journal, and wait until it is on the disk."""
        entry = {"time": now().isoformat(timespec="milliseconds"), "event": event, **details}
        line = (json.dumps(entry, default=str) + "\n").encode()
        with (self.path / "journal.jsonl").open("ab", buffering=0) as journal:
            end = journal.tell()
            if journal.write(line) != len(line):  # a part of a line would spoil the next one too
                journal.truncate(end)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), journal.name)
            os.fsync(journal.fileno())

    def note_if_possible(self, event: str, **details: Any) -> None:
        """On the way out of a failure, whose cause a full disk must not hide."""
        with contextlib.suppress(OSError):
            self.note(event, **details)

    def next_recording(self, step: str) -> Path:
        self._recordings += 1
        return self.path / "recordings" / f"{self._recordings:04d}-{file_name(step)}.h5"

    def close(self) -> None:
        self._lock.release()
