"""Super-resolution and holography from a field that moves as a whole (docs/superres.md)."""

from typing import Literal

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters
from evrig.recordings.recording import Recording

MOST_CELLS = 32_000_000
Setup = Literal["screening", "inspection", "holography"]


class Superres(Parameters):
    setup: Setup = Field(
        "screening", description="Screening allows for dust; holography gives amplitude and phase"
    )
    scale: int = Field(2, ge=1, le=6, description="Pixels of the result to one of the event camera")
    contrast: float | None = Field(
        None, ge=0.01, le=2, description="The event threshold as a step of ln(intensity); empty to fit it"
    )
    frame: InputFile | None = Field(
        None, description="A TIFF on the events' pixels, exposed over the whole recording"
    )
    use: Literal["both", "events", "frames"] = Field(
        "both", description="What the picture is fitted to; the path always comes from the events"
    )
    um_per_px: float | None = Field(
        None, ge=1e-3, le=1e6, description="Of an event pixel at the sample; empty for the recording's own"
    )
    wavelength_nm: float = Field(632.8, ge=100, le=20_000, description="For holography")
    distance_mm: float | None = Field(
        None, gt=0, le=1e4, description="For holography: from the object to the hologram; empty to focus"
    )
    smoothing: float = Field(1, ge=0.01, le=100, description="Weight of the priors", **ADVANCED)
    blur_px: float = Field(
        0, ge=0, le=5, description="S.d. of the relay's or objective's blur, to undo it too", **ADVANCED
    )
    frame_likelihood: Literal["l2", "l1", "huber", "poisson"] | None = Field(
        None, description="Empty for the setup's own", **ADVANCED
    )
    event_likelihood: Literal["cauchy", "l2", "l1"] = Field("cauchy", **ADVANCED)

    def check_planned(self, planned: Metadata) -> None:
        if self.use == "frames" and not (planned.frames or self.frame):
            raise BadInput("use = frames, and only events are recorded")
        if planned.events:
            check_size((self.scale * planned.events.height, self.scale * planned.events.width))


def check_size(shape: tuple[int, int]) -> None:
    if shape[0] * shape[1] > MOST_CELLS:
        raise BadInput(
            f"the picture would have {shape[1]} x {shape[0]} pixels, and {MOST_CELLS // 10**6} million is the most; "
            "lower scale, or cut the recording in time or to a region"
        )


def superres(recording: Recording, params: Superres) -> Result:
    """A sharp picture finer than the pixels, or a hologram's amplitude and phase, from a scan."""
    from evrig.analysis.superres.summary import summarize

    return summarize(recording, params)
