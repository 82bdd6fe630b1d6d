"""Will this indicator be seen in this light? (docs/sensor-calibration.md)"""

from pydantic import Field, PositiveFloat

from evrig.analysis.result import Result
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.run import Run


class Planner(Parameters):
    dff: float = Field(0.2, gt=0, le=100, title="ΔF/F₀", description="The indicator's, as a fraction")
    irradiance_uw_mm2: PositiveFloat = Field(0.3, description="On the event sensor, at the sample's baseline")
    target_sbr: float = Field(5, gt=1, title="Target SBR")
    roi: tuple[float, float, PositiveFloat] | None = Field(
        None, description="The grain's x, y and radius in event pixels; empty to find it", **ADVANCED
    )


def planner(run: Run, params: Planner) -> Result:
    """From a characterization: the SBR to expect for a ΔF/F₀ and an irradiance, the threshold, and if it will do."""
    from evrig.analysis.planner.advice import advise

    return advise(run, params)
