"""The analyses that wait, run or have ended. They run one at a time, so that acquisition keeps a core."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from evrig.analysis.worker import Cancelled, Worker, failure
from evrig.app import desk_jobs
from evrig.app.window.background import Awaiting
from evrig.recordings.files import file_name, unused

KEPT_JOBS = 200


@dataclass(eq=False)
class Job:
    analysis: str
    source: Path
    values: dict[str, Any]
    scratch: Path | None = None  # for a look at a run that is still going; such a job is not listed
    state: str = "waiting"  # then running, and done, failed or cancelled
    result: Path | None = None
    error: str = ""


class AnalysisJobs(QObject):
    changed = Signal()
    ended = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs: list[Job] = []
        self.running: Job | None = None
        self.worker = Worker()
        self._awaiting = Awaiting(self)

    def add(self, job: Job) -> None:
        if self.running and self.running.scratch:
            self.worker.cancel()
        self.jobs = (
            [old for old in self.jobs[:-KEPT_JOBS] if old.state == "waiting"] + self.jobs[-KEPT_JOBS:] + [job]
        )
        self._next()

    def cancel(self, job: Job) -> None:
        if job is self.running:
            self.worker.cancel()
        elif job.state == "waiting":
            job.state = "cancelled"
            self.changed.emit()

    def retry(self, job: Job) -> None:
        if job.state in ("failed", "cancelled"):
            job.state, job.error = "waiting", ""
            self._next()

    def close(self) -> None:
        self._awaiting.forget()
        self.worker.close()

    def _next(self) -> None:
        job = next((job for job in self.jobs if job.state == "waiting"), None)
        if job and not self.running:
            self.running, job.state, out = job, "running", job.scratch
            if not out and not (job.source / "run.json").exists():
                out = unused(desk_jobs.results_folder() / f"{file_name(job.source.stem)}-{job.analysis}")
            future = self.worker.submit(desk_jobs.analyse, job.analysis, job.source, job.values, out)
            self._awaiting.add(future, self._end, self._end)
        self.changed.emit()

    def _end(self, outcome: Path | BaseException) -> None:
        job, self.running = self.running, None
        assert job
        if isinstance(outcome, Path):
            job.state, job.result = "done", outcome
        else:
            job.state, job.error = (
                "cancelled" if isinstance(outcome, Cancelled) else "failed",
                failure(outcome),
            )
        if job.scratch:
            self.jobs.remove(job)
        self._next()
        self.ended.emit(job)
