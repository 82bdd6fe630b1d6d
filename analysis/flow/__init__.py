"""Blood flow from kymographs (docs/flow.md)."""

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters
from evrig.recordings.recording import Recording


class Flow(Parameters):
    lines: InputFile | None = Field(
        None, description="A CSV of x0,y0,x1,y1, or ImageJ lines and polylines; empty to find the vessels"
    )
    um_per_px: float | None = Field(
        None, ge=0.001, le=1000, description="At the sample; needed where the recording states none"
    )
    line_ms: float | None = Field(
        None, ge=0.001, le=1000, description="From row to row, where the file is a line scan"
    )
    width_px: float = Field(5, ge=1, le=50, description="Of each line")
    window_ms: float = Field(20, ge=2, le=1000, description="Of one estimate; there are two in each window")
    stall_ms: float = Field(150, gt=0, description="The shortest standstill that counts", **ADVANCED)
    show_from_s: float | None = Field(
        None, ge=0, description="Where the figures' excerpt starts; empty for the middle", **ADVANCED
    )
    show_s: float = Field(1, ge=0.01, le=10, description="Length of the saved kymographs", **ADVANCED)


def flow(recording: Recording, params: Flow) -> Result:
    """Red cells' speed and flux along vessels, from events, a frame stack or a line scan."""
    from evrig.analysis.flow.measuring import measure

    return measure(recording, params)
