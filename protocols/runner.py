"""Start, finish and resume runs. On every way out the rig is dark and the run says how it ended."""

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import RigFile, load_rig
from evrig.protocols.awake import awake
from evrig.protocols.catalog import is_script, load_protocol, located
from evrig.protocols.control import Aborted, Control, RunAborted
from evrig.protocols.disk import BEST_COMPRESSION, check_disk
from evrig.protocols.history import History
from evrig.protocols.live_rig import LiveRig
from evrig.protocols.plan import CalibrationFinder, Plan, make_plan
from evrig.protocols.recovery import Recovery
from evrig.recordings.calibrations import Kind, MissingCalibration, latest_calibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import data_folder, file_name, now, require_empty, unused
from evrig.recordings.parameters import parse
from evrig.recordings.run import Run, RunRecord, Status
from evrig.recordings.run_writer import RunWriter, is_unborn

Opener = Callable[[RigFile], AbstractContextManager[Devices]]


class RunFailed(EvrigError):
    """The run began, and what it recorded is kept."""


def find_calibration(rig: RigFile, kind: type[Kind]) -> Kind:
    """On a virtual rig, one that is missing is made."""
    find = partial(latest_calibration, kind, rig.name, rig.simulated, rig.calibrated_optics())
    try:
        return find()
    except MissingCalibration:
        if not rig.simulated:
            raise
    bare = rig.model_copy(update={"simulation": rig.simulation.model_copy(update={"specimen": {}})})
    with tempfile.TemporaryDirectory() as folder:
        start(plan(kind.protocol, bare), Path(folder))
    return find()


def plan(
    protocol: str | Path,
    rig: RigFile | str | Path = "virtual",
    params: Mapping[str, Any] | None = None,
    source: str | None = None,
) -> Plan:
    """The dry run. `source` stands in for a script's file."""
    rig = rig if isinstance(rig, RigFile) else load_rig(rig)
    return make_plan(load_protocol(protocol, source), rig, params or {}, partial(find_calibration, rig))


def run_folder(plan: Plan, out: Path | str | None = None, parent: Path | None = None) -> Path:
    """The folder that a run would get. One that is used, or too small, is refused."""
    name = "-".join(filter(None, [f"{now():%Y%m%d-%H%M%S}", plan.protocol.title, plan.labels.sample]))
    folder = Path(out).absolute() if out else unused((parent or data_folder() / "runs") / file_name(name))
    if not is_unborn(folder):
        require_empty(folder)
    check_disk(folder, BEST_COMPRESSION * (plan.frame_bytes + plan.sealing_bytes), plan.rig)
    return folder


def start(
    plan: Plan, out: Path | str | None = None, control: Control | None = None, opener: Opener | None = None
) -> Run:
    """Acquire, without analysing. `opener` supplies the devices; by default they are opened and closed here."""
    folder, control = run_folder(plan, out), control or Control()
    with opener(plan.rig) if opener else Devices(plan.rig, ask=control.ask) as devices:
        record = RunRecord(
            software_version=version("evrig"),
            simulated=plan.rig.simulated,
            started=now(),
            sample=plan.labels.sample,
            notes=plan.labels.notes,
            protocol=plan.protocol.name,
            protocol_source=plan.protocol.source,
            parameters=plan.params.model_dump(mode="json"),
            analysis=plan.analysis,
            analysis_parameters=plan.analysis_params,
            rig=plan.rig.model_dump(mode="json", exclude_none=True),
            devices=devices.describe(),
            calibrations={name: used.model_dump(mode="json") for name, used in plan.calibrations.items()},
            steps_planned=len(plan.steps),
        )
        writer = RunWriter.create(folder, record)
        with contextlib.closing(writer):
            _perform(plan, devices, writer, control, History(), "run started")
    return Run(folder)


def carry_on(
    path: Path | str,
    repeat_stimuli: bool = False,
    control: Control | None = None,
    opener: Opener | None = None,
) -> Run:
    """Finish a run with the script, parameters, rig and calibrations that are stored in it."""
    run, control = Run(path), control or Control()
    if run.status == "complete":
        return run
    with contextlib.closing(RunWriter.reopen(run.path.absolute())) as writer:
        if writer.record.status == "complete":  # its own process finished it a moment ago
            return Run(path)
        resumed, history = stored_plan(run), History.of(run, repeat_stimuli)
        problems = _changes(run, resumed) + history.sealed_problems
        with opener(resumed.rig) if opener else Devices(resumed.rig, ask=control.ask) as devices:
            Recovery(devices, writer, control).resume()
            writer.update(status="running", message="", ended=None)
            for problem in [problem for problem in problems if problem not in history.problems]:
                writer.note("flag", problems=[problem])
                control.show_problem(problem)
            _perform(resumed, devices, writer, control, history, "run resumed")
    return Run(path)


def stored_plan(run: Run) -> Plan:
    record = run.record
    rig = stored_rig(record.rig, run.path)
    protocol = load_protocol(record.protocol, record.protocol_source)
    values = {"sample": record.sample, "notes": record.notes} | record.parameters
    values |= {name: value for name, value in record.analysis_parameters.items() if name not in values}
    return replace(make_plan(protocol, rig, values, _stored_first(record, rig)), rig=rig)


def _stored_first(record: RunRecord, rig: RigFile) -> CalibrationFinder:
    def find(kind: type[Kind]) -> Kind:
        stored = record.calibrations.get(kind.protocol)
        return kind.model_validate(stored) if stored else find_calibration(rig, kind)

    return find


def _changes(run: Run, resumed: Plan) -> list[str]:
    """What is not as it was."""
    record, changes = run.record, []
    if is_script(record.protocol):
        script = Path(record.protocol)
        if (
            script.is_file()
            and script.read_text(encoding="utf-8-sig", errors="replace") != record.protocol_source
        ):
            changes.append(f"{script} has changed; the run goes on with the script that it began with")
    elif resumed.protocol.source != record.protocol_source:
        changes.append(
            f"the protocol {record.protocol} has changed since evrig {record.software_version} began the run"
        )
    return changes


def stored_rig(stored: dict[str, Any], folder: Path) -> RigFile:
    """A rig file that has changed is refused: its old limits and wiring may be unsafe now."""
    rig = parse(RigFile, stored, f"the rig stored in {folder}")
    if rig.origin and (not Path(rig.origin).suffix or Path(rig.origin).is_file()):
        require_same_rig(stored, load_rig(rig.origin).model_dump(mode="json", exclude_none=True))
    return rig


def require_same_rig(stored: dict[str, Any], present: dict[str, Any]) -> None:
    """Both go through the model, so that a setting which a newer evrig adds is no change."""
    was, found = (parse(RigFile, values).model_dump(mode="json") for values in (stored, present))
    tables = RigFile.model_fields.keys() - {"simulation", "description", "origin"}
    if changed := sorted(table for table in tables if was[table] != found[table]):
        raise BadInput(
            f"the rig file {found['origin']} has changed since the run began ({', '.join(changed)}); "
            "put it back as it is stored with the run, or start a new run"
        )


def _perform(
    plan: Plan, devices: Devices, writer: RunWriter, control: Control, history: History, event: str
) -> None:
    rig = LiveRig(plan, devices, writer, control, history)
    status: Status = "failed"
    message = ""
    try:
        try:
            writer.note(event)
            rig.book_dose(ended=False)
            with awake():
                plan.protocol(rig, plan.params)
            control.check()
        finally:
            devices.darken()
        status = "complete"
    except KeyboardInterrupt:
        status, message = "aborted", "stopped by Ctrl-C"
        raise
    except Aborted:
        status, message = "aborted", "stopped by the user"
        raise RunAborted(
            f"the run was aborted; the light is off, and what was recorded is in {writer.path}"
        ) from None
    except (Exception, SystemExit) as error:
        message = located(error, plan.protocol.own_file)
        raise RunFailed(
            f"{message}. What was recorded is in {writer.path}; `evrig resume` carries on"
        ) from error
    finally:
        rig.book_dose(ended=True)
        writer.note_if_possible(f"run {status}", message=message, dose_mj_mm2=rig.dose_mj_mm2)
        with contextlib.suppress(OSError):  # on a full disk it stays "running", and opens as interrupted
            writer.update(status=status, message=message, ended=now(), dose_mj_mm2=rig.dose_mj_mm2)
