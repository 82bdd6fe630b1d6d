"""The run folder, as the runner writes it."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import Timeout

from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name, now, require_empty, write_text
from evrig.recordings.run import RunRecord, run_lock


class RunWriter:
    def __init__(self, path: Path, record: RunRecord) -> None:
        require_empty(path)
        self.path = path
        self.record = record
        self._recordings = 0
        self._lock = run_lock(path)
        try:
            (path / "recordings").mkdir(parents=True)  # of two programs that want the folder, one fails here
            self._lock.acquire(timeout=0)
        except (OSError, Timeout) as error:
            raise BadInput(f"cannot start a run in {path}: {error}") from None
        self.update()

    def update(self, **fields: Any) -> None:
        self.record = self.record.model_copy(update=fields)
        write_text(self.path / "run.json", self.record.model_dump_json(indent=2))

    def note(self, event: str, **details: Any) -> None:
        """Add a line to the journal, and wait until it is on the disk."""
        entry = {"time": now().isoformat(timespec="milliseconds"), "event": event, **details}
        with (self.path / "journal.jsonl").open("a", encoding="utf-8") as journal:
            journal.write(json.dumps(entry, default=str) + "\n")
            journal.flush()
            os.fsync(journal.fileno())

    def next_recording(self, step: str) -> Path:
        self._recordings += 1
        return self.path / "recordings" / f"{self._recordings:04d}-{file_name(step)}.h5"

    def close(self) -> None:
        self._lock.release()
