"""The analyses that wait, run or have ended. They run one at a time, so that acquisition keeps a core."""

import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from evrig.analysis.catalog import load_analysis
from evrig.analysis.engine import load_libraries
from evrig.analysis.worker import Cancelled, Worker, failure
from evrig.app import file_jobs
from evrig.app.window.background import Awaiting
from evrig.recordings.run import read_record

KEPT_JOBS = 200
FIRST_LOOK_MS, LOOK_INTERVAL_MS = 10_000, 20_000


@dataclass(eq=False)
class Job:
    analysis: str
    source: Path
    values: dict[str, Any]
    scratch: Path | None = None  # for a look at a run that is still going; such a job is not listed
    state: str = "waiting"  # then running, and done, failed or cancelled
    result: Path | None = None
    error: str = ""

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "running")


class AnalysisJobs(QObject):
    changed = Signal()
    ended = Signal(object)
    looked = Signal(object)  # the job that gave a sweep's results so far

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs: list[Job] = []
        self.running: Job | None = None
        self.worker = Worker()
        self._awaiting = Awaiting(self)
        self._going: Path | None = None
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._looking = QTimer(self, singleShot=True)
        self._looking.timeout.connect(self._look)

    def add(self, job: Job) -> None:
        if self.running and self.running.scratch:
            self.worker.cancel()
        self.jobs = [old for old in self.jobs[:-KEPT_JOBS] if old.is_pending] + self.jobs[-KEPT_JOBS:] + [job]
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

    def warm_up(self) -> None:
        """While a run is recorded, so that its analysis starts at once."""
        if not self.running:
            self.worker.submit(load_libraries)

    def follow(self, run: Path | None) -> None:
        """A sweep that is going is looked at whenever there is nothing else to do."""
        self._going = run
        self._looking.start(FIRST_LOOK_MS)

    def close(self) -> None:
        self._looking.stop()
        self._awaiting.forget()
        self.worker.close()
        self._scratch.cleanup()

    def _look(self) -> None:
        if self.running:
            self._looking.start(LOOK_INTERVAL_MS)
        elif self._going:
            record = read_record(self._going)
            if record.analysis and load_analysis(record.analysis).takes_run:
                scratch = Path(self._scratch.name) / str(time.perf_counter_ns())
                self._start(Job(record.analysis, self._going, record.analysis_parameters, scratch))

    def _next(self) -> None:
        job = next((job for job in self.jobs if job.state == "waiting"), None)
        if job and not self.running:
            self._start(job)
        self.changed.emit()

    def _start(self, job: Job) -> None:
        self.running, job.state = job, "running"
        future = self.worker.submit(file_jobs.analyse, job.analysis, job.source, job.values, job.scratch)
        self._awaiting.add(future, self._end, self._end)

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
        self._next()
        if not job.scratch:
            self.ended.emit(job)
        elif job.source == self._going:
            self._looking.start(LOOK_INTERVAL_MS)
            if job.result:
                self.looked.emit(job)
                for earlier in set(Path(self._scratch.name).iterdir()) - {job.result}:
                    shutil.rmtree(earlier, ignore_errors=True)
