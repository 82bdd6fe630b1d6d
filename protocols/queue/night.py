"""Work through a queue. Nothing here waits: the window's timer, or a loop, calls `tend` again and again."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from filelock import Timeout

from evrig.analysis.worker import Worker, failure
from evrig.instruments.devices import MAY_BE_LIT
from evrig.protocols import jobs
from evrig.protocols.awake import awake
from evrig.protocols.control import RunAborted
from evrig.protocols.queue import morning, reference
from evrig.protocols.queue.checking import CheckedQueue
from evrig.protocols.queue.notices import Notices
from evrig.protocols.queue.record import RECORD, Job, QueueRecord, merged
from evrig.protocols.rig_process import RigDied, RigProcess
from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name, now
from evrig.recordings.run import Run, run_lock

MOST_PROBLEMS = 50


class Night:
    def __init__(self, checked: CheckedQueue, waits: bool = True) -> None:
        self.folder, self.record = checked.folder, checked.record
        self.folder.mkdir(parents=True, exist_ok=True)
        self._held = contextlib.ExitStack()
        try:
            self._held.enter_context(run_lock(self.folder).acquire(timeout=0))
        except Timeout:
            raise BadInput(f"the queue in {self.folder} is being run by another program") from None
        self._held.enter_context(awake())
        if (self.folder / RECORD).exists():
            self._take_over(QueueRecord.load(self.folder))
        self._waits = waits
        self._worker = self._held.enter_context(contextlib.closing(Worker()))
        self._scribe = self._held.enter_context(ThreadPoolExecutor(1, "queue record"))
        self._pager = self._held.enter_context(ThreadPoolExecutor(1, "morning page"))
        self._saving: Future[bool] = Future()
        self._paging: Future[None] = Future()
        self._notices = Notices()
        self._running: tuple[Job, Future[Any]] | None = None
        self._analysing: tuple[Job, Future[Any]] | None = None
        self._idle_since = time.perf_counter()
        self._stopping = ""
        self._save().result()

    def _take_over(self, earlier: QueueRecord) -> None:
        self.record.jobs = merged(earlier.jobs, self.record.jobs)
        self.record.events = [*earlier.events, f"{now():%a %H:%M}: the queue was resumed"]
        for job in self.record.jobs:
            if job.status != "complete":
                job.status, job.restarts = "aborted" if job.entry is None else "waiting", 0
            if job.analysis == "failed":
                job.analysis = "waiting"

    def revise(self, checked: CheckedQueue) -> None:
        """Take an edited queue. What has started stays as it is."""
        self.record.jobs = merged(self.record.jobs, checked.record.jobs)
        self.record.queue, self.record.scripts = (
            checked.record.queue,
            self.record.scripts | checked.record.scripts,
        )
        self._save()

    def stop(self, because: str = "stopped by the user") -> None:
        """No further run starts. The one that is going is the rig process's to abort."""
        self._stopping = self._stopping or because

    @property
    def needs_rig(self) -> bool:
        return bool(self._running or (self.record.to_do and not (self._stopping or self.record.ending)))

    @property
    def is_over(self) -> bool:
        return bool(self.record.ending) and self._notices.are_sent

    def tend(self, process: RigProcess | None) -> None:
        """While it `needs_rig`, the caller replaces a process that has died."""
        if self._running and self._running[1].done():
            self._end(*self._running)
            if process and not self.needs_rig:
                process.pause(False)
        elif self._running and process:
            self._watch(self._running[0], process)
        elif self.needs_rig and process and process.is_alive and self._is_due(self.record.to_do[0]):
            self._begin(self.record.to_do[0], process)
        self._tend_analyses()
        if not (self.needs_rig or self._analysing or self.record.ending):
            self.record.ending = self._stopping or "finished"
            self._save()
            self._notify(f"The queue was {self._stopping}." if self._stopping else "The queue has finished.")
        if failures := self._notices.failures():
            self.record.events += failures
            self._save()

    def close(self) -> None:
        """Call it once the rig process has ended the run, if one was going."""
        if self._running and self._running[1].done():
            self._end(*self._running)
        self.record.ending = self.record.ending or self._stopping or "stopped by the user"
        with self._held:
            self._save().result()

    def _is_due(self, job: Job) -> bool:
        waited = time.perf_counter() - self._idle_since >= job.wait_s and (
            not job.start_at or job.start_at <= now()
        )
        return waited or bool(job.folder) or not self._waits

    def _begin(self, job: Job, process: RigProcess) -> None:
        number = sum(bool(other.folder) for other in self.record.jobs) + 1
        job.folder = job.folder or f"{number:03d}-{file_name(job.title)}"
        job.status, job.started, job.message = "running", job.started or now(), ""
        if not self._save().result():  # a run that the record does not know could be given twice
            job.status = "waiting"
            return
        source = self.record.scripts.get(job.protocol)
        process.heard_at = max(process.heard_at, time.perf_counter())
        self._running = (
            job,
            process.submit(jobs.queued, job.protocol, job.values, self.folder / job.folder, source),
        )

    def _watch(self, job: Job, process: RigProcess) -> None:
        stall_s = self.record.queue.stall_s
        if time.perf_counter() - process.heard_at < stall_s:
            return
        drafts = (self.folder / job.folder).glob("recordings/*.sealing")  # a large one may take that long
        with contextlib.suppress(FileNotFoundError):
            if any(time.time() - draft.stat().st_mtime < stall_s for draft in drafts):
                return
            process.kill(f"made no progress for {stall_s:g} s (stall_s)")

    def _end(self, job: Job, future: Future[Any]) -> None:
        error, retries = future.exception(), self.record.rig["limits"]["retries"]
        self._running, self._idle_since, job.ended = None, time.perf_counter(), now()
        job.status = "complete" if not error else "aborted" if isinstance(error, RunAborted) else "failed"
        job.message = str(error or "")
        with contextlib.suppress(BadInput):  # it failed before it had a folder
            found = Run(self.folder / job.folder, recover=False).info()["problems"]
            job.problems = list(dict.fromkeys(job.problems + found))
            job.problems[MOST_PROBLEMS:] = ["more are in its journal"] * (len(job.problems) > MOST_PROBLEMS)
        if MAY_BE_LIT in job.message:
            self.stop(f"stopped because {MAY_BE_LIT}")
        elif job.status == "aborted":
            self.stop()
        elif isinstance(error, RigDied) and job.restarts < retries and not self._stopping:
            job.status, job.restarts = "waiting", job.restarts + 1
            job.problems.append(f"{now():%H:%M:%S}: resumed after {job.message.partition(';')[0]}")
        elif error and self.record.queue.on_failure == "stop":
            self.stop(f"stopped because {job.folder} failed")
        self._save()
        if job.status == "failed":
            self._notify(f"{job.folder} failed: {job.message}")

    def _tend_analyses(self) -> None:
        if self._analysing and self._analysing[1].done():
            (job, future), self._analysing = self._analysing, None
            if error := future.exception():
                job.analysis, job.message = "failed", f"its analysis failed: {failure(error)}"
            else:
                job.analysis, job.message = "done", ""
                job.report, job.numbers, job.notes, job.gauges = future.result()
                job.problems += reference.drifts(job, self.record)
            self._save()
        if not (self._analysing or self.record.ending):
            for job in self.record.jobs:
                if (job.status, job.analysis) == ("complete", "waiting"):
                    self._analysing = (
                        job,
                        self._worker.submit(morning.digest, self.folder, job.folder, job.is_reference),
                    )
                    break

    def _notify(self, text: str) -> None:
        self._paging.result()  # a command may send the page on
        self._notices.send(self.record.queue, f"evrig: {self.record.headline()}. {text}", self.report)

    @property
    def report(self) -> Path:
        return self.folder / morning.PAGE

    def _save(self) -> Future[bool]:
        """On other threads: while a run keeps the disk busy, the window must still take "all off"."""
        copied = {"jobs": [job.model_copy() for job in self.record.jobs]}
        record = self.record.model_copy(update=copied)
        self._saving.cancel()
        self._paging.cancel()
        self._saving = self._scribe.submit(self._write, record)
        self._paging = self._pager.submit(self._write_page, record)  # no run waits for it
        return self._saving

    def _write(self, record: QueueRecord) -> bool:
        try:
            record.save(self.folder)
        except OSError as error:
            self.stop(f"stopped because {self.folder / RECORD} cannot be written: {error.strerror}")
            return False
        return True

    def _write_page(self, record: QueueRecord) -> None:
        with contextlib.suppress(OSError):  # a browser may hold the page; the next change writes it again
            morning.write_page(self.folder, record)
