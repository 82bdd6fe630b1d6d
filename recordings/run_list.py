"""Many runs at a glance, quickly: only their run.json and notes are read."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evrig.recordings.errors import BadInput
from evrig.recordings.run import Run, later_notes

DEEPEST = 2  # a queue's folder holds runs of its own


@dataclass(frozen=True)
class Listed:
    path: Path
    started: str  # as 2027-01-31 18:05:00
    protocol: str
    sample: str
    status: str
    simulated: bool
    notes: str

    def matches(self, search: str) -> bool:
        """Every word of the search, in any letter case, is somewhere in it."""
        text = f"{self.path.name} {self.started} {self.protocol} {self.sample} {self.status} {self.notes}".lower()
        return all(word in text + " simulated" * self.simulated for word in search.lower().split())


def listed(path: Path) -> Listed:
    try:
        record = json.loads((path / "run.json").read_bytes())
        status = Run(path, recover=False).status if record["status"] == "running" else record["status"]
        notes = " ".join(f"{record['notes']} {later_notes(path)}".split())
        started = record["started"][:19].replace("T", " ")
        return Listed(
            path, started, Path(record["protocol"]).stem, record["sample"], status, record["simulated"], notes
        )
    except (OSError, ValueError, KeyError, TypeError, BadInput) as error:
        return Listed(path, "", path.name, "", "unreadable", False, str(error))


def run_folders(folder: Path, depth: int = DEEPEST) -> Iterable[Path]:
    for path in folder.iterdir() if depth and folder.is_dir() else ():
        yield from [path] if (path / "run.json").exists() else run_folders(path, depth - 1)


def list_runs(folders: Iterable[Path]) -> list[Listed]:
    """The runs in these folders, newest first."""
    paths = {path for folder in folders for path in run_folders(folder)}
    return sorted(map(listed, paths), key=lambda run: (run.started, run.path.name), reverse=True)
