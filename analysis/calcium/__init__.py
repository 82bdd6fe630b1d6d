"""Neuronal activity as ΔF/F₀, from events (docs/calcium.md)."""

from typing import Literal

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters
from evrig.recordings.recording import Recording

Method = Literal["likelihood", "inf", "accumulate", "evinr", "evflownet"]
LEAST_BINS, MAX_BINS = 4, 2_000_000


class Calcium(Parameters):
    method: Method = Field("likelihood", description="How events become ΔF/F₀")
    rois: InputFile | None = Field(
        None, description="A label TIFF or ImageJ ROIs, in event pixels; empty to find the cells"
    )
    contrast: float | None = Field(
        None,
        ge=0.01,
        le=0.9,
        description="The rise in light that makes an event; empty for the recording's own",
    )
    rate_hz: float = Field(
        10,
        ge=0.1,
        le=10_000,
        description="Of the traces. From 200 on, spikes are sought, as in voltage imaging",
    )
    compare: tuple[Method, ...] = Field(
        ("accumulate",), description="Other methods to score against the sCMOS, where there are frames"
    )
    movie: bool = Field(False, description="Also write the ΔF/F₀ movie")
    cell_diameter_px: float | None = Field(
        None, ge=3, le=300, description="For finding cells; empty to estimate it", **ADVANCED
    )
    off_contrast: float | None = Field(
        None,
        ge=0.01,
        le=0.9,
        description="The fall in light that makes an event; empty for the same step in ln I as a rise",
        **ADVANCED,
    )
    global_signal: Literal["subtract", "regress"] = Field(
        "subtract", description="How the field's mean trace is taken from each ROI's", **ADVANCED
    )
    correct_motion: bool = Field(True, description="Look for motion, and take it out", **ADVANCED)
    preset: Literal["paper", "tuned"] = Field(
        "tuned", description="Hyper-parameters of inf, evinr and evflownet", **ADVANCED
    )
    steps: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="Training steps of those three; empty for the preset's",
        **ADVANCED,
    )

    def check_planned(self, planned: Metadata) -> None:
        self.check_length(planned.duration_s or 0)

    def check_length(self, duration_s: float) -> None:
        if not LEAST_BINS <= (bins := duration_s * self.rate_hz) <= MAX_BINS:
            raise BadInput(
                f"{duration_s:g} s at rate_hz = {self.rate_hz:g} make {bins:.0f} samples; "
                f"a trace takes {LEAST_BINS} to {MAX_BINS}"
            )


def calcium(recording: Recording, params: Calcium) -> Result:
    """Cells and their ΔF/F₀ traces from events, scored against the sCMOS where it ran too."""
    from evrig.analysis.calcium.pipeline import reconstruct

    return reconstruct(recording, params)
