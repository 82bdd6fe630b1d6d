"""Run protocols, and what a protocol script needs (docs/protocols.md)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evrig.analysis.engine import analyze_run
from evrig.instruments import Constant, Periodic, PulseTrain, RigFile, Samples, Timeline
from evrig.protocols.control import Control
from evrig.protocols.rig import Rig
from evrig.protocols.runner import carry_on, plan, start
from evrig.protocols.step import Frames
from evrig.protocols.wiring_check import check_rig
from evrig.recordings.parameters import Parameters
from evrig.recordings.run import Run

__all__ = [
    "Constant",
    "Control",
    "Frames",
    "Parameters",
    "Periodic",
    "PulseTrain",
    "Rig",
    "Samples",
    "Timeline",
    "check_rig",
    "plan",
    "resume",
    "run",
]


def run(
    protocol: str | Path,
    rig: RigFile | str | Path = "virtual",
    params: Mapping[str, Any] | None = None,
    out: Path | str | None = None,
    control: Control | None = None,
) -> Run:
    """Check, acquire and analyse, in this process."""
    finished = start(plan(protocol, rig, params), out, control)
    analyze_run(finished)
    return finished


def resume(path: Path | str, repeat_stimuli: bool = False, control: Control | None = None) -> Run:
    """Do the steps that are left, then analyse."""
    finished = carry_on(path, repeat_stimuli, control)
    analyze_run(finished)
    return finished
