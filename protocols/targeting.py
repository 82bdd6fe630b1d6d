"""The parameters that all protocols which light ROIs share."""

from typing import Literal

from pydantic import Field

from evrig.recordings.parameters import ADVANCED, InputFile, Parameters

MAX_ROIS = 256


class Targeting(Parameters):
    rois: InputFile | None = Field(
        None, description="A label TIFF or ImageJ ROIs, in event-camera pixels; empty to find cells"
    )
    cells: int = Field(6, ge=1, le=MAX_ROIS, description="How many to find, the brightest first")
    excitation_mw_mm2: float = Field(0.5, gt=0, description="At the sample, at a pulse's peak")
    pulse_ms: float = Field(200, ge=1, le=60_000)
    cameras: Literal["both", "events", "frames"] = "both"
    lamp_mw_mm2: float | None = Field(
        None,
        ge=0,
        description="Steady light that bypasses the DMD, for the dose; empty to measure it against the LED",
    )
    cell_um: float = Field(13, ge=2, le=200, description="Diameter of the cells to find", **ADVANCED)
    look_share: float = Field(
        0.1,
        ge=0.001,
        le=1,
        description="Of the pulses' light, for the look at the whole field before them",
        **ADVANCED,
    )
    frame_rate_hz: float = Field(10, ge=0.5, le=2000, **ADVANCED)
    exposure_ms: float | None = Field(None, gt=0, description="Empty to set it by looking", **ADVANCED)
    threshold: int | None = Field(
        None, description="Of the event camera; empty for the rig's own", **ADVANCED
    )
    filter: str = Field("", description="Empty to leave the wheel as it is", **ADVANCED)
