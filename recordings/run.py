"""The run folder (docs/format.md), as those who read it see it."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from evrig.recordings.block_log import logs_in
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import patiently
from evrig.recordings.metadata import FORMAT_VERSION, Stored
from evrig.recordings.readers import Options, open_recording, stack_in
from evrig.recordings.recording import Recording

if TYPE_CHECKING:
    from filelock import FileLock

Status = Literal["running", "interrupted", "aborted", "failed", "complete"]


class RunRecord(Stored):
    """The content of run.json."""

    format_version: int = FORMAT_VERSION
    software_version: str
    simulated: bool
    status: Status = "running"
    message: str = ""
    started: datetime
    ended: datetime | None = None
    sample: str = ""
    notes: str = ""
    protocol: str
    protocol_source: str
    parameters: dict[str, Any]
    analysis: str | None = None
    analysis_parameters: dict[str, Any] = {}
    rig: dict[str, Any]
    devices: dict[str, Any] = {}
    calibrations: dict[str, Any] = {}
    steps_planned: int = 0
    dose_mj_mm2: float = 0


def run_lock(folder: Path) -> "FileLock":
    """Held by whoever writes recordings into the run. The system frees it when that process dies."""
    from filelock import FileLock

    return FileLock(folder / ".lock", thread_local=False)


def read_record(folder: Path) -> RunRecord:
    path = folder / "run.json"
    if not path.is_file():
        raise BadInput(f"{folder} is not a run: it has no run.json")
    try:
        values = json.loads(patiently(path.read_bytes))
        version = int(values["format_version"])
        if version <= FORMAT_VERSION:
            return RunRecord.model_validate(values)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is damaged, or was not written by evrig: {error}") from None
    raise BadInput(f"{path} has format version {version}; update evrig")


def later_notes(folder: Path) -> str:
    path = folder / "notes.txt"
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


class Run:
    """A run as it was when opened. Opening seals what a crash left in a log, unless `recover` is false."""

    def __init__(self, path: Path | str, recover: bool = True) -> None:
        self.path = Path(path)
        self.record = read_record(self.path)
        self.problems: list[str] = []
        if self.record.status == "running" or (recover and logs_in(self.path)):
            self._inspect(recover)

    def _inspect(self, recover: bool) -> None:
        from filelock import Timeout

        from evrig.recordings.sealing import seal

        try:
            with run_lock(self.path).acquire(timeout=0):
                self.record = read_record(self.path)  # it may have ended just now
                self._note_interruption()
                for log in logs_in(self.path) if recover else ():
                    seal(log)
        except Timeout:
            pass
        except (OSError, EvrigError) as error:
            self._note_interruption()
            self.problems.append(f"its last recording could not be recovered: {error}")

    def _note_interruption(self) -> None:
        if self.record.status == "running":
            self.record = self.record.model_copy(update={"status": "interrupted"})

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def simulated(self) -> bool:
        return self.record.simulated

    def recording_paths(self) -> list[Path]:
        """In the order in which they were recorded."""
        paths = self.path.glob("recordings/[!.]*.h5")
        return sorted(paths, key=lambda path: (len(path.name.partition("-")[0]), path.name))

    def recordings(self) -> list[Recording]:
        return [open_recording(path) for path in self.recording_paths()]

    def main_recordings(self) -> list[Recording]:
        """Without those that only serve others. Cut ones count only where nothing else was recorded."""
        main = [recording for recording in self.recordings() if not recording.metadata.tags.get("auxiliary")]
        return [recording for recording in main if recording.metadata.complete] or main

    def results(self) -> list[Path]:
        """The folders of finished analyses, oldest first."""
        summaries = self.path.glob("analysis/[!.]*/summary.json")
        return [path.parent for path in sorted(summaries, key=lambda path: path.stat().st_mtime_ns)]

    def journal(self) -> list[dict[str, Any]]:
        path = self.path / "journal.jsonl"
        lines = path.read_bytes().split(b"\n") if path.exists() else []
        try:
            return [json.loads(line) for line in lines[:-1] if line.strip()]  # a crash may cut the last line
        except ValueError as error:
            raise BadInput(f"{path} is damaged: {error}") from None

    def later_notes(self) -> str:
        return later_notes(self.path)

    def add_note(self, text: str) -> None:
        """Notes are added with their date, and never changed."""
        with (self.path / "notes.txt").open("a", encoding="utf-8") as notes:
            notes.write(f"{datetime.now():%Y-%m-%d %H:%M} {text.strip()}\n")

    def info(self) -> dict[str, Any]:
        journal = self.journal()
        doses = [entry["dose_mj_mm2"] for entry in journal if "dose_mj_mm2" in entry]  # also of a killed run
        return {
            **self.record.model_dump(mode="json", include={"protocol", "sample", "started", "message"}),
            "notes": [*filter(None, [self.record.notes]), *self.later_notes().splitlines()],
            "status": self.status,
            "simulated": self.simulated,
            "dose_mj_mm2": doses[-1] if doses else self.record.dose_mj_mm2,
            "recordings": [path.relative_to(self.path).as_posix() for path in self.recording_paths()],
            "analyses": [path.relative_to(self.path).as_posix() for path in self.results()],
            "problems": self.problems + [text for entry in journal for text in entry.get("problems", ())],
        }


def open_source(path: Path | str, options: Options = None) -> Run | Recording:
    """A run folder, or a recording in any format that evrig reads."""
    path = Path(path)
    if path.name == "run.json":
        return Run(path.parent)
    return Run(path) if path.is_dir() and not stack_in(path) else open_recording(path, options)
