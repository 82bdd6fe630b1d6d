"""Event rate, background and signal-to-background ratio of a `characterize` run (docs/characterization.md)."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from evrig.analysis.result import Result
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters
from evrig.recordings.run import Run


class Characterization(Parameters):
    roi: tuple[float, float, PositiveFloat] | None = Field(
        None, description="x, y and radius in event pixels; empty to find the grain"
    )
    rois: InputFile | None = Field(
        None, description="A label TIFF or ImageJ ROI, in place of a circle", **ADVANCED
    )
    target_sbrs: tuple[Annotated[float, Field(gt=1)], ...] = Field(
        (2, 5, 10), min_length=1, max_length=8, title="Target SBRs", description="For the minimum ΔF/F₀"
    )


def characterization(run: Run, params: Characterization) -> Result:
    """Event rate, background, SBR, the least detectable ΔF/F₀ and the best threshold, from a sweep."""
    from evrig.analysis.characterization.summary import summarize

    return summarize(run, params)
