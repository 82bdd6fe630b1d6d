"""Check every run of a queue before the first one starts, and sum what they cost."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from evrig.analysis.wording import clock_text, shown
from evrig.instruments.rig_file import RigFile
from evrig.protocols import runner
from evrig.protocols.awake import awake, restart_is_pending
from evrig.protocols.catalog import is_script
from evrig.protocols.disk import BEST_COMPRESSION, check_disk, free_bytes
from evrig.protocols.doses import sample_key
from evrig.protocols.plan import Plan, earlier_dose
from evrig.protocols.queue.file import MOST_RUNS, QueueFile
from evrig.protocols.queue.record import RECORD, Job, QueueRecord, merged
from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, now, require_empty, unused

GRACE = timedelta(hours=1)  # a time of day that has only just passed means now, not tomorrow
MOST_REFUSALS = 10


@dataclass(frozen=True)
class CheckedQueue:
    folder: Path
    record: QueueRecord  # with nothing done yet
    lines: list[str]  # the dry run
    warnings: list[str]


def check_queue(
    queue: QueueFile, rig: RigFile, out: Path | str | None = None, scripts: dict[str, str] | None = None
) -> CheckedQueue:
    """If `out` holds an earlier attempt, only what is left counts. `scripts` stand in for their files."""
    folder = Path(out).absolute() if out else unused(data_folder() / "queues" / f"{now():%Y%m%d-%H%M%S}")
    earlier = QueueRecord.load(folder) if (folder / RECORD).exists() else None
    record = QueueRecord(
        began=earlier.began if earlier else now(),
        rig=rig.model_dump(mode="json", exclude_none=True),
        simulated=rig.simulated,
        queue=queue,
        scripts=scripts or {},
        jobs=[],
    )
    record.jobs = _jobs(queue, record.began)
    plans = _plans(record, rig)
    left = record.jobs
    if earlier:
        _require_same(earlier, record, folder)
        left = [
            job for job in merged(earlier.jobs, left) if job.entry is not None and job.status != "complete"
        ]
    elif not (folder / ".lock").exists() or any(folder.glob("[!.]*")):
        require_empty(folder)
    _check_dose(record, plans, rig)
    return CheckedQueue(folder, record, *_costs(left, [plans[job.key] for job in left], rig, folder))


def _jobs(queue: QueueFile, began: datetime) -> list[Job]:
    jobs: list[Job] = []
    references: list[tuple[Job, int, int]] = []  # each with its interval, and the runs that came before it
    others, after = 0, began - GRACE
    for place, entry in enumerate(queue.run):
        start_at = entry.start_at and _moment(entry.start_at, after)
        after = start_at or after
        named = any(key.lower() == "sample" for key in (*entry.params, *entry.grid))
        for point in entry.points():
            words = [
                entry.name or Path(entry.protocol).stem,
                *(f"{key}={shown(value)}" for key, value in point.items()),
            ]
            job = Job(
                entry=place,
                title=" ".join(words),
                protocol=str(Path(entry.protocol).absolute())
                if is_script(entry.protocol)
                else entry.protocol,
                values=to_jsonable_python(({} if named else {"sample": queue.sample}) | entry.params | point),
                wait_s=entry.wait_s,
                start_at=start_at,
                is_reference=bool(entry.again_every),
            )
            jobs.append(job)
            if entry.again_every:
                references.append((job, entry.again_every, others))
            else:
                others += 1
                jobs += [
                    job.model_copy(deep=True)
                    for job, every, since in references
                    if (others - since) % every == 0
                ]
            if len(jobs) > MOST_RUNS:
                raise BadInput(f"the queue has over {MOST_RUNS} runs; a protocol may hold 100000 steps")
    return jobs + [job.model_copy(deep=True) for job, every, since in references if (others - since) % every]


def _moment(start_at: time | datetime, after: datetime) -> datetime:
    if isinstance(start_at, datetime):
        return start_at.astimezone()
    days = (after.date() + timedelta(days) for days in range(3))
    return next(moment for day in days if (moment := datetime.combine(day, start_at).astimezone()) >= after)


def _plans(record: QueueRecord, rig: RigFile) -> dict[str, Plan]:
    """Every entry that is refused is named, so that one round of corrections will do."""
    plans: dict[str, Plan] = {}
    refusals: dict[Any, str] = {}
    for job in record.jobs:
        if job.entry in refusals:
            continue
        try:
            if job.key not in plans:
                plans[job.key] = runner.plan(job.protocol, rig, job.values, record.scripts.get(job.protocol))
            plan = plans[job.key]
            if plan.questions:
                raise BadInput(f"it needs a person ({plan.questions[0]})")
        except BadInput as error:
            refusals[job.entry] = f"run {(job.entry or 0) + 1} ({job.title}): {error}"
            continue
        job.duration_s, job.dose_mj_mm2 = plan.duration_s, plan.dose_mj_mm2
        if is_script(job.protocol):
            record.scripts[job.protocol] = plan.protocol.source
    if refusals:
        raise BadInput("\n".join(list(refusals.values())[:MOST_REFUSALS]))
    return plans


def _require_same(earlier: QueueRecord, record: QueueRecord, folder: Path) -> None:
    runner.require_same_rig(earlier.rig, record.rig)
    started = {job.key for job in earlier.jobs if job.folder}
    if started and started.isdisjoint(job.key for job in record.jobs):
        raise BadInput(f"{folder} holds another queue; name a new or empty folder")


def _check_dose(record: QueueRecord, plans: dict[str, Plan], rig: RigFile) -> None:
    limit_mj_mm2 = record.queue.max_dose_mj_mm2 or rig.limits.max_dose_mj_mm2
    doses: Any = Counter()
    for job in record.jobs:
        doses[sample_key(plans[job.key].labels.sample)] += job.dose_mj_mm2
    for sample, dose_mj_mm2 in doses.items():
        if dose_mj_mm2 > limit_mj_mm2:
            raise BadInput(
                f"the queue gives {sample or 'its sample'} {shown(dose_mj_mm2)} mJ/mm², past the limit of "
                f"{limit_mj_mm2:g}; shorten it, or set max_dose_mj_mm2 at its top"
            )


def _costs(jobs: list[Job], plans: list[Plan], rig: RigFile, folder: Path) -> tuple[list[str], list[str]]:
    sealing_bytes = max((plan.sealing_bytes for plan in plans), default=0)
    check_disk(folder, BEST_COMPRESSION * (sum(plan.frame_bytes for plan in plans) + sealing_bytes), rig)
    lines, ends = [], now()
    for job, plan in zip(jobs, plans, strict=True):
        starts = max(ends + timedelta(seconds=job.wait_s), job.start_at or ends)
        ends = starts + timedelta(seconds=job.duration_s)
        steps = f"{len(plan.steps)} step" + "s" * (len(plan.steps) != 1)
        cost = f"{steps}, {clock_text(job.duration_s)}, {shown(job.dose_mj_mm2)} mJ/mm²"
        lines.append(f"{starts:%a %H:%M}  {job.title}: {cost}")
    disk_bytes = sum(plan.kept_bytes for plan in plans) + sealing_bytes
    free = free_bytes(folder)
    ages = {name: (now() - used.made).days for plan in plans for name, used in plan.calibrations.items()}
    lines += [f"{name}: made {days} days ago" for name, days in ages.items()]
    samples = {sample_key(plan.labels.sample): plan.labels.sample for plan in plans}
    lines += [line for sample in samples.values() for line in earlier_dose(sample, rig)]
    lines.append(
        f"{len(jobs)} runs on rig {rig.name}{' (simulated)' * rig.simulated}: duration "
        f"{clock_text((ends - now()).total_seconds())}, ending at {ends:%a %H:%M} at the earliest; light dose "
        f"{shown(float(sum(job.dose_mj_mm2 for job in jobs)))} mJ/mm²; disk about {disk_bytes / 1e9:.3g} GB, "
        f"of {free / 1e9:.3g} GB free"
    )
    with awake() as mode:
        risks = {
            "the disk may fill before the end; the queue would stop there, dark": disk_bytes > free,
            "Windows waits to restart for an update; restart it first": restart_is_pending(),
            "sleep cannot be held off; switch it off in the system's settings": not (
                mode.active or rig.simulated
            ),
        }
    return lines, [risk for risk, present in risks.items() if present]
