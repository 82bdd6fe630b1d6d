"""Blood flow from kymographs (docs/flow.md)."""

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters
from evrig.recordings.recording import Recording

LEAST_FRAMES = 16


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
    fastest_mm_s: float = Field(
        10, gt=0, description="For frames: a speed is left out if flow up to this fast could look the same"
    )
    stall_ms: float = Field(150, gt=0, description="The shortest standstill that counts", **ADVANCED)
    show_from_s: float | None = Field(
        None, ge=0, description="Where the figures' excerpt starts; empty for the middle", **ADVANCED
    )
    show_s: float = Field(1, ge=0.01, le=10, description="Length of the saved kymographs", **ADVANCED)

    def check_planned(self, planned: Metadata) -> None:
        if self.line_ms:
            raise BadInput("line_ms is for a line scan, which the rig does not record")
        if planned.events is None and planned.sync and planned.sync.count < LEAST_FRAMES:
            raise BadInput(
                f"without events it needs {LEAST_FRAMES} frames, and {planned.sync.count} are recorded"
            )
        if self.show_from_s and planned.duration_s and self.show_from_s >= planned.duration_s:
            raise BadInput(
                f"show_from_s is {self.show_from_s:g}, but the recording lasts {planned.duration_s:g} s"
            )


def flow(recording: Recording, params: Flow) -> Result:
    """Red cells' speed and flux along vessels, from events, a frame stack or a line scan."""
    from evrig.analysis.flow.measuring import measure

    return measure(recording, params)
