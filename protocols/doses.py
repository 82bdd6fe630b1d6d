"""The light that each named sample has had, over all its runs and by hand (docs/protocols.md)."""

import contextlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any

from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name, now
from evrig.recordings.run import Run, RunRecord


def sample_key(name: str) -> str:
    return " ".join(name.casefold().split())


class DoseBook:
    """One sample's lines, which are only ever added to. A sample without a name has none."""

    def __init__(self, sample: str, simulated: bool) -> None:
        self.sample = sample_key(sample)
        self.path = data_folder() / "doses" / f"{file_name(self.sample)}{'-simulated' * simulated}.jsonl"
        self._own = {"sample": self.sample, "simulated": simulated}

    def add_by_hand(self, dose_mj_mm2: float) -> None:
        self._add(dose_mj_mm2=dose_mj_mm2)

    def add_run(self, folder: Path, record: RunRecord, dose_mj_mm2: float, ended: bool) -> None:
        """Before the run with its planned dose, and after it with the dose given. A run's last line counts."""
        self._add(dose_mj_mm2=dose_mj_mm2, run=str(folder), started=record.started.isoformat(), ended=ended)

    def total_mj_mm2(self, but_run_started: datetime | None = None) -> float:
        entries = {entry.get("started", place): entry for place, entry in enumerate(self._entries())}
        if but_run_started:
            entries.pop(but_run_started.isoformat(), None)
        return sum(map(_given_mj_mm2, entries.values()), 0.0)

    def _add(self, **entry: Any) -> None:
        if self.sample:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as book:  # a line that a crash cut spoils no later one
                book.write("\n" + json.dumps({"time": now().isoformat(), **self._own, **entry}))

    def _entries(self) -> list[dict[str, Any]]:
        entries = []
        for line in self.path.read_bytes().splitlines() if self.sample and self.path.is_file() else ():
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return [entry for entry in entries if self._own.items() <= entry.items()]  # names may share a file


def _given_mj_mm2(entry: dict[str, Any]) -> float:
    """A run that was killed, or is going, has its dose in its journal. If that is gone, the plan counts."""
    if not entry.get("ended", True):
        with contextlib.suppress(BadInput):
            run = Run(entry["run"], recover=False)
            if run.record.started.isoformat() == entry["started"]:
                return run.info()["dose_mj_mm2"]
    return entry["dose_mj_mm2"]
