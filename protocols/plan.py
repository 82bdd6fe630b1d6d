"""Check all of a run before any light comes on, and say what it will cost."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from evrig.analysis.catalog import Analysis, load_analysis
from evrig.analysis.needs import check_planned
from evrig.instruments.rig_file import RigFile, Simulation
from evrig.instruments.timeline import Timeline
from evrig.protocols.catalog import Protocol, is_script, located
from evrig.protocols.disk import EVENT_BYTES_PER_S, USUAL_COMPRESSION, free_bytes
from evrig.protocols.doses import DoseBook
from evrig.protocols.rehearsal import Rehearsal
from evrig.recordings.calibrations import Calibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import now
from evrig.recordings.metadata import Metadata
from evrig.recordings.parameters import BadParameters, Parameters, parse, unknown

CalibrationFinder = Callable[[Any], Any]  # from a kind of Calibration to one of that kind


class Labels(Parameters):
    """What every run takes, whatever its protocol."""

    sample: str = Field("", max_length=200, description="The sample's name")
    notes: str = Field("", max_length=20_000)
    specimen: str | dict[str, Any] = Field("", description="What lies on a virtual rig's stage")


@dataclass(frozen=True)
class Plan:
    protocol: Protocol
    rig: RigFile
    params: BaseModel
    labels: Labels
    analysis: str | None
    analysis_params: dict[str, Any]
    find_calibration: CalibrationFinder
    steps: list[str]
    first_timeline: Timeline | None
    duration_s: float
    dose_mj_mm2: float
    event_seconds: float
    frame_bytes: int
    sealing_bytes: int
    calibrations: dict[str, Calibration]
    questions: list[str]

    @property
    def disk_bytes(self) -> float:
        return self.kept_bytes + USUAL_COMPRESSION * self.sealing_bytes

    @property
    def kept_bytes(self) -> float:
        return USUAL_COMPRESSION * self.frame_bytes + EVENT_BYTES_PER_S * self.event_seconds

    def describe(self, folder: Path) -> list[str]:
        return [
            f"{self.protocol.title} on rig {self.rig.name}" + (" (simulated)" if self.rig.simulated else ""),
            f"steps: {len(self.steps)}",
            f"duration: {self.duration_s:.4g} s"
            + (f" ({self.duration_s / 60:.0f} min)" * (self.duration_s > 120)),
            f"light dose: {self.dose_mj_mm2:.4g} mJ/mm², of {self.rig.limits.max_dose_mj_mm2:g} allowed",
            *earlier_dose(self.labels.sample, self.rig),
            f"disk: about {self.disk_bytes / 1e9:.3g} GB, of {free_bytes(folder) / 1e9:.3g} GB free "
            f"({self.frame_bytes / 1e9:.3g} GB of frames at {USUAL_COMPRESSION:.0%}, the largest step twice for "
            f"sealing, and {self.event_seconds:.4g} s at a million events a second)",
            *(
                f"{name}: made {(now() - used.made).days} days ago"
                for name, used in self.calibrations.items()
            ),
            *(f"needs a person: {question}" for question in dict.fromkeys(self.questions)),
            f"analysis: {self.analysis or 'none'}",
        ]


def earlier_dose(sample: str, rig: RigFile) -> list[str]:
    """A line for the dry run, if the sample has had any light."""
    dose_mj_mm2 = DoseBook(sample, rig.simulated).total_mj_mm2()
    return [f"{sample} has had {dose_mj_mm2:.4g} mJ/mm² so far"] if dose_mj_mm2 else []


def make_plan(protocol: Protocol, rig: RigFile, values: Mapping[str, Any], find: CalibrationFinder) -> Plan:
    """A value that the protocol does not take goes to the run's labels, or else to its analysis."""
    own, label_values, rest = _sort(values, protocol.model)
    if any(field.is_required() and name not in own for name, field in protocol.model.model_fields.items()):
        _refuse_unknown(rest, protocol.model, Labels)  # a misspelling is the likelier cause
    params = parse(protocol.model, own)
    analysis = _analysis_of(protocol, params)
    model = analysis.model if analysis else Parameters
    _refuse_unknown(rest, protocol.model, Labels, model)
    analysis_params = parse(model, rest | getattr(params, "for_analysis", {}))  # values that both take
    labels = parse(Labels, label_values)
    rig = _with_specimen(rig, labels, params)

    rehearsal = Rehearsal(rig, find)
    try:
        protocol(rehearsal, params)
        rehearsal.check_dose()
    except (Exception, SystemExit) as error:
        if isinstance(error, EvrigError) and not protocol.own_file:
            raise
        raise BadInput(located(error, protocol.own_file)) from error
    if analysis:
        _check_analysis(analysis, analysis_params, rehearsal.to_analyse.values())
    return Plan(
        protocol=protocol,
        rig=rig,
        params=params,
        labels=labels,
        analysis=analysis.name if analysis else None,
        analysis_params=analysis_params.model_dump(mode="json", exclude_unset=True),
        find_calibration=find,
        steps=rehearsal.steps,
        first_timeline=rehearsal.first_timeline,
        duration_s=rehearsal.duration_s,
        dose_mj_mm2=rehearsal.dose_mj_mm2,
        event_seconds=rehearsal.event_seconds,
        frame_bytes=rehearsal.frame_bytes,
        sealing_bytes=rehearsal.largest_frame_bytes,
        calibrations=rehearsal.calibrations,
        questions=rehearsal.questions,
    )


def _analysis_of(protocol: Protocol, params: BaseModel) -> Analysis | None:
    name = getattr(params, "analysis", "activity")
    if name is None or name.strip().lower() == "none":
        return None
    analysis = load_analysis(name)
    if analysis.takes_run and "analysis" in protocol.model.model_fields and not is_script(protocol.name):
        raise BadInput(
            f"the {analysis.name} analysis is for runs of its own protocol, not of {protocol.name}"
        )
    return analysis


def _check_analysis(analysis: Analysis, params: BaseModel, recordings: Iterable[Metadata]) -> None:
    """An analysis passes over the recordings that do not suit it, so one that does is enough."""
    causes = []
    for planned in recordings:
        try:
            check_planned(analysis, params, planned)
            return
        except BadInput as error:
            causes.append(error)
    if causes:
        raise BadInput(f"the {analysis.name} analysis would fail: {causes[0]}")


def _sort(values: Mapping[str, Any], model: type[BaseModel]) -> tuple[dict[str, Any], ...]:
    own: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    rest: dict[str, Any] = {}
    for key, value in values.items():
        name = key if key in model.model_fields else key.strip().lower()
        group = own if name in model.model_fields else labels if name in Labels.model_fields else rest
        if name in group:
            raise BadParameters(f"{name} is given twice")
        group[name] = value
    return own, labels, rest


def _refuse_unknown(values: Mapping[str, Any], *models: type[BaseModel]) -> None:
    known = [name for model in models for name in model.model_fields]
    for name in values:
        if name not in known:
            raise BadParameters(unknown("parameter", name, known))


def _with_specimen(rig: RigFile, labels: Labels, params: BaseModel) -> RigFile:
    if not rig.simulated:
        return rig
    from evrig.instruments.virtual.specimens import specimen_settings

    usual = getattr(params, "specimen", None) or "pollen"
    chosen = parse(Simulation, {"specimen": labels.specimen or rig.simulation.specimen or usual}).specimen
    chosen = {"kind": parse(Simulation, {"specimen": usual}).specimen["kind"]} | chosen
    chosen = specimen_settings(chosen).model_dump(mode="json", exclude_unset=True)
    return rig.model_copy(update={"simulation": rig.simulation.model_copy(update={"specimen": chosen})})
