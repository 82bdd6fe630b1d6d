"""Will this indicator be seen in this light? (docs/sensor-calibration.md)"""

from pydantic import Field, PositiveFloat

from evrig.analysis.result import Result
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.run import Run


class Planner(Parameters):
    dff: float = Field(0.2, gt=0, le=100, title="ΔF/F₀", description="The indicator's, as a fraction")
    irradiance_uw_mm2: PositiveFloat = Field(0.3, description="On the event sensor, at the sample's baseline")
    target_sbr: float = Field(5, gt=1, title="Target SBR")
    speed_px_s: float = Field(
        1000, ge=1e-3, le=1e9, description="Of a moving sample, to compare frames with events"
    )
    bandwidth_msamples_s: float = Field(
        50, ge=1e-6, le=1e9, description="Million pixels or events that can be read out each second"
    )
    slope_per_px: float = Field(
        0.02,
        ge=1e-6,
        le=10,
        description="The sample's mean change of ln(intensity) from pixel to pixel",
        **ADVANCED,
    )
    roi: tuple[float, float, PositiveFloat] | None = Field(
        None, description="The grain's x, y and radius in event pixels; empty to find it", **ADVANCED
    )


def planner(run: Run, params: Planner) -> Result:
    """From a characterization: the SBR to expect for a ΔF/F₀ and an irradiance, the threshold, and if it will do."""
    from evrig.analysis.planner.advice import advise

    return advise(run, params)
