"""Check all of a run before any light comes on, and say what it will cost."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from evrig.analysis.catalog import load_analysis
from evrig.instruments.rig_file import RigFile, Simulation
from evrig.instruments.timeline import Timeline
from evrig.protocols.catalog import Protocol, is_script, located
from evrig.protocols.rehearsal import Rehearsal
from evrig.recordings.calibrations import Calibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.files import nearest_existing, now
from evrig.recordings.parameters import BadParameters, Parameters, parse, unknown

TYPICAL_EVENTS_PER_S = 1e6
BYTES_PER_EVENT = 3.2
FRAME_COMPRESSION = 0.6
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
        return self.kept_bytes + FRAME_COMPRESSION * self.sealing_bytes

    @property
    def kept_bytes(self) -> float:
        """An estimate: nobody knows beforehand how many events will come."""
        event_bytes = self.event_seconds * TYPICAL_EVENTS_PER_S * BYTES_PER_EVENT
        return FRAME_COMPRESSION * self.frame_bytes + event_bytes

    def describe(self, folder: Path) -> list[str]:
        free_bytes = shutil.disk_usage(nearest_existing(folder)).free
        return [
            f"{self.protocol.title} on rig {self.rig.name}" + (" (simulated)" if self.rig.simulated else ""),
            f"steps: {len(self.steps)}",
            f"duration: {self.duration_s:.4g} s"
            + (f" ({self.duration_s / 60:.0f} min)" * (self.duration_s > 120)),
            f"light dose: {self.dose_mj_mm2:.4g} mJ/mm², of {self.rig.limits.max_dose_mj_mm2:g} allowed",
            f"disk: about {self.disk_bytes / 1e9:.3g} GB, of {free_bytes / 1e9:.3g} GB free "
            f"({self.frame_bytes / 1e9:.3g} GB of frames at {FRAME_COMPRESSION:.0%}, the largest step twice for "
            f"sealing, and {self.event_seconds:.4g} s at a million events a second)",
            *(
                f"{name}: made {(now() - used.made).days} days ago"
                for name, used in self.calibrations.items()
            ),
            *(f"needs a person: {question}" for question in dict.fromkeys(self.questions)),
            f"analysis: {self.analysis or 'none'}",
        ]


def make_plan(protocol: Protocol, rig: RigFile, values: Mapping[str, Any], find: CalibrationFinder) -> Plan:
    """A value that the protocol does not take goes to the run's labels, or else to its analysis."""
    own, label_values, rest = _sort(values, protocol.model)
    if any(field.is_required() and name not in own for name, field in protocol.model.model_fields.items()):
        _refuse_unknown(rest, protocol.model, Labels)  # a misspelling is the likelier cause
    params = parse(protocol.model, own)
    analysis = getattr(params, "analysis", "activity")
    analysis = None if analysis in (None, "none") else load_analysis(analysis)
    model = analysis.model if analysis else Parameters
    _refuse_unknown(rest, protocol.model, Labels, model)
    rest |= getattr(params, "for_analysis", {})  # values that both take
    if (
        analysis
        and analysis.takes_run
        and "analysis" in protocol.model.model_fields
        and not is_script(protocol.name)
    ):
        raise BadInput(
            f"the {analysis.name} analysis is for runs of its own protocol, not of {protocol.name}"
        )
    analysis_params = parse(model, rest)
    _check_shape_files(analysis_params, rig)
    labels = parse(Labels, label_values)
    rig = _with_specimen(rig, labels, params)

    rehearsal = Rehearsal(rig, find)
    try:
        protocol(rehearsal, params)
        rehearsal.check_dose()
    except (Exception, SystemExit) as error:
        if isinstance(error, EvrigError) and not is_script(protocol.name):
            raise
        raise BadInput(located(error, protocol.name)) from error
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


def _check_shape_files(params: BaseModel, rig: RigFile) -> None:
    """So that a wrong file shows now, and not when the recording has ended."""
    rois, lines = getattr(params, "rois", None), getattr(params, "lines", None)
    if isinstance(rois, Path) or isinstance(lines, Path):
        from evrig.recordings.roi_files import read_lines, read_masks

        if rois and rig.event_camera:
            read_masks(rois, (rig.event_camera.height, rig.event_camera.width))
        if lines:
            read_lines(lines)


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
