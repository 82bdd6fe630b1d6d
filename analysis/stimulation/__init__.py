"""What patterned light did: to the ROIs that it was aimed at, and to their neighbours."""

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.run import Run


class Reconstruction(Parameters):
    rate_hz: float = Field(100, ge=1, le=5000, description="Of the reconstruction from events")
    contrast: float | None = Field(
        None, gt=0, lt=2, description="Change of light for each event; empty for the camera's", **ADVANCED
    )


class Stimulation(Reconstruction):
    baseline_ms: float = Field(100, gt=0, description="Before each onset")
    significance: float = Field(
        0.05, gt=0, lt=1, description="The chance of any false finding among all tests"
    )
    blur_px: float = Field(1, ge=0, le=5, description="Before the s.d. image", **ADVANCED)
    movie_s: float = Field(4, ge=0, le=60, description="How much goes into reconstruction.tif", **ADVANCED)


def stimulation(run: Run, params: Stimulation) -> Result:
    """Traces, trial averages, responses, crosstalk and pulse timing of a stimulate run."""
    from evrig.analysis.stimulation.measuring import measure

    return measure(run, params)


def decisions(run: Run, params: Reconstruction) -> Result:
    """Every decision of a closed-loop run, its latency, and the activity around it."""
    from evrig.analysis.stimulation.loop import review

    return review(run, params)
