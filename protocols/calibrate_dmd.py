"""Find where each of the DMD's mirrors lands in both cameras."""

from typing import Any, ClassVar

from pydantic import Field

from evrig.protocols.rig import Rig
from evrig.recordings.parameters import ADVANCED, Parameters


class CalibrateDmd(Parameters):
    analysis: ClassVar[str] = "dmd"
    specimen: ClassVar[dict[str, Any]] = {"kind": "slide", "step_s": 0.0025}
    excitation_mw_mm2: float = Field(2, gt=0, description="At the slide")
    spots_across: int = Field(9, ge=3, le=40, description="More, if a camera sees a small part of the DMD")
    worst_residual_px: float = Field(1, gt=0, description="A poorer fit is refused", **ADVANCED)


def calibrate_dmd(rig: Rig, params: CalibrateDmd) -> None:
    """Project spots on an evenly fluorescent slide, and fit the DMD to both cameras."""
    from evrig.protocols.dmd_spots import project_and_fit

    project_and_fit(rig, params)
