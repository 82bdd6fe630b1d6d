"""Find an analysis by its name."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from evrig.recordings.errors import BadInput
from evrig.recordings.registry import Registry
from evrig.recordings.run import Run

OF_EITHER_CAMERA = {
    "activity": "evrig.analysis.activity:activity",
    "flow": "evrig.analysis.flow:flow",
}
OF_EVENTS = {  # a dry run that records only frames is refused for these
    "calcium": "evrig.analysis.calcium:calcium",
    "beads": "evrig.analysis.beads:beads",
    "superres": "evrig.analysis.superres:superres",
}
OF_RUNS = {
    "characterization": "evrig.analysis.characterization:characterization",
    "stimulation": "evrig.analysis.stimulation:stimulation",
    "decisions": "evrig.analysis.stimulation:decisions",
    "dmd": "evrig.analysis.dmd:dmd",
    "registration": "evrig.analysis.registration:registration",
    "irradiance": "evrig.analysis.irradiance:irradiance",
    "sensor": "evrig.analysis.sensor:sensor",
    "planner": "evrig.analysis.planner:planner",
}
ANALYSES = Registry("analysis", "evrig.analyses", OF_EITHER_CAMERA | OF_EVENTS | OF_RUNS)


@dataclass(frozen=True)
class Analysis:
    """`function(source, params) -> Result`, where the source's type is Recording, or Run for a whole sweep."""

    name: str
    function: Callable[..., Any]
    model: type[BaseModel]
    takes_run: bool

    @property
    def needs_events(self) -> bool:
        return self.name in OF_EVENTS

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


def load_analysis(name: str) -> Analysis:
    function = ANALYSES.load(name)
    hints = typing.get_type_hints(function)
    kinds = [hints.get(argument) for argument in inspect.signature(function).parameters]
    if len(kinds) != 2 or not (inspect.isclass(kinds[1]) and issubclass(kinds[1], BaseModel)):
        raise BadInput(f"the analysis {name} must be function(source: Recording | Run, params: Model)")
    return Analysis(name.strip().lower(), function, kinds[1], kinds[0] is Run)
