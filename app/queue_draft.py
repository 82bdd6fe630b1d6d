"""A queue while it is being edited, when it need not be valid. Nothing here imports Qt."""

from collections import Counter, defaultdict
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

from evrig.app.fields import as_toml, toml_text
from evrig.protocols.plan import Labels
from evrig.protocols.queue import QueueFile, read_queue
from evrig.protocols.queue.record import RECORD, QueueRecord
from evrig.recordings.files import write_text
from evrig.recordings.parameters import parse

HEADER = ("Protocol", "State", "When", "Settings")


class QueueDraft:
    def __init__(self, queue: QueueFile | None = None) -> None:
        self.settings: dict[str, Any] = queue.model_dump(mode="json", exclude_defaults=True) if queue else {}
        self.entries: list[dict[str, Any]] = self.settings.pop("run", [])
        self.folder: Path | None = None  # where it ran last
        self.record: QueueRecord | None = None  # while it goes, or if it is to be carried on with
        self.note_kept()

    @classmethod
    def read(cls, path: Path) -> Self:
        """A queue file, or the queue.json of one that has run."""
        if path.name != RECORD:
            return cls(read_queue(path))
        record = QueueRecord.load(path.parent)
        draft = cls(record.queue)
        draft.folder, draft.record = path.parent, record
        return draft

    def write(self, path: Path) -> None:
        tables = (f"\n[[run]]\n{toml_text(entry)}" for entry in self.entries)
        write_text(path, toml_text(self.settings) + "".join(tables))
        self.note_kept()

    def note_kept(self) -> None:
        """It lies in a file as it stands."""
        self._kept = deepcopy((self.settings, self.entries))

    @property
    def is_unsaved(self) -> bool:
        return bool(self.entries) and self._kept != (self.settings, self.entries)

    def parsed(self) -> QueueFile:
        return parse(QueueFile, self.settings | {"run": self.entries})

    def has_started(self, place: int) -> bool:
        return any(job.folder and job.entry == place for job in (self.record.jobs if self.record else ()))

    def rows(self) -> list[tuple[str, ...]]:
        states: defaultdict[int | None, Counter[str]] = defaultdict(Counter)
        for job in self.record.jobs if self.record else ():
            states[job.entry][job.status] += 1
        return [_row(entry, states[place]) for place, entry in enumerate(self.entries)]


def _row(entry: dict[str, Any], states: Counter[str]) -> tuple[str, ...]:
    waits = [f"from {entry['start_at']}"] if "start_at" in entry else []
    waits += [f"{entry['wait_s']} s after the last"] if entry.get("wait_s") else []
    grid = entry.get("grid")
    values = entry.get("params", {}) | (grid if isinstance(grid, dict) else {})
    labels_last = sorted(
        values, key=lambda name: name in Labels.model_fields
    )  # they seldom tell entries apart
    return (
        str(entry.get("name") or Path(entry["protocol"]).stem),
        ", ".join(f"{count} {state}" for state, count in states.items()),
        ", ".join(waits),
        ", ".join(f"{name} = {as_toml(values[name])}" for name in labels_last),
    )
