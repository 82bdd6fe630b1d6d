"""A queue's folder: queue.json says what each run is, and how it went."""

import json
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from evrig.protocols.queue.file import QueueFile
from evrig.recordings.errors import BadInput
from evrig.recordings.files import write_text
from evrig.recordings.parameters import refusal

RECORD = "queue.json"
PRIVATE = {"notify_command", "notify_url"}  # they often hold a secret, and the folder gets passed around


class Job(BaseModel):
    """One run."""

    entry: int | None  # its place in the queue; none once it has been taken out of that
    title: str
    protocol: str
    values: dict[str, Any]
    wait_s: float = 0
    start_at: datetime | None = None
    is_reference: bool = False
    duration_s: float = 0
    dose_mj_mm2: float = 0
    # What happened.
    folder: str = ""  # given when it first starts
    status: Literal["waiting", "running", "complete", "failed", "aborted"] = "waiting"
    started: datetime | None = None
    ended: datetime | None = None
    message: str = ""
    restarts: int = 0
    problems: list[str] = []
    analysis: Literal["waiting", "done", "failed"] = "waiting"
    report: str = ""  # relative to the queue's folder
    numbers: dict[str, Any] = {}
    notes: list[str] = []
    gauges: dict[str, float] = {}  # of a reference

    @property
    def key(self) -> str:
        return json.dumps([self.protocol, self.values], sort_keys=True)


class QueueRecord(BaseModel):
    format_version: int = 1
    began: datetime
    rig: dict[str, Any]
    simulated: bool
    queue: QueueFile
    scripts: dict[str, str]  # as they were checked
    jobs: list[Job]
    events: list[str] = []  # that belong to no one run
    ending: str = ""

    @classmethod
    def load(cls, folder: Path) -> "QueueRecord":
        try:
            return cls.model_validate_json((folder / RECORD).read_bytes())
        except ValidationError as error:
            raise refusal(error, f"{folder / RECORD} is damaged") from None
        except OSError as error:
            raise BadInput(f"cannot read {folder / RECORD}: {error.strerror}") from None

    def save(self, folder: Path) -> None:
        write_text(folder / RECORD, self.model_dump_json(indent=1, exclude={"queue": PRIVATE}))

    @property
    def to_do(self) -> list[Job]:
        return [job for job in self.jobs if job.status == "waiting"]

    @property
    def went_well(self) -> bool:
        return all(job.analysis == "done" for job in self.jobs if job.entry is not None)

    def headline(self) -> str:
        counts = Counter(job.status for job in self.jobs)
        parts = [f"{counts.pop('complete', 0)} of {len(self.jobs)} runs complete"]
        parts += [f"{count} {status}" for status, count in counts.items()]
        for count, what in (
            (sum(bool(job.problems) for job in self.jobs), "flagged"),
            (sum(job.analysis == "failed" for job in self.jobs), "not analysed"),
        ):
            parts += [f"{count} {what}"] * bool(count)
        return ", ".join(parts) + " (simulated)" * self.simulated


def merged(earlier: list[Job], wanted: list[Job]) -> list[Job]:
    """The runs that have started keep their places, and stand for their equals among those wanted."""
    started = [job for job in earlier if job.folder]
    equals: dict[str, list[Job]] = {}
    for job in reversed(started):
        job.entry = None
        equals.setdefault(job.key, []).append(job)
    fresh = []
    for job in wanted:
        if equals.get(job.key):
            equals[job.key].pop().entry = job.entry
        else:
            fresh.append(job)
    return started + fresh
