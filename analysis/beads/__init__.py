"""Tracks and speeds of moving beads (docs/flow.md)."""

from pydantic import Field

from evrig.analysis.kernels.stated import pixel_size_um
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.parameters import Parameters
from evrig.recordings.recording import Recording

SMALLEST_PX = 3.0  # the optics blur a smaller bead to about this


class Beads(Parameters):
    um_per_px: float | None = Field(
        None, ge=0.001, le=1000, description="At the sample; needed where the recording states none"
    )
    diameter_um: float = Field(5, ge=0.01, le=10_000, description="Of a bead")
    window_ms: float = Field(2, ge=0.1, le=1000, description="Events are clustered within this time")
    stage_mm_s: float | None = Field(None, gt=0, description="To compare with; a scan states its own")

    def diameter_px(self, um_per_px: float, shape: tuple[int, int]) -> float:
        if (size_px := self.diameter_um / um_per_px) > min(shape):
            raise BadInput(
                f"a bead would be {size_px:.0f} px wide, more than the image; check diameter_um and um_per_px"
            )
        return max(size_px, SMALLEST_PX)

    def check_planned(self, planned: Metadata) -> None:
        if events := planned.events:
            self.diameter_px(pixel_size_um(self.um_per_px, events), (events.height, events.width))


def beads(recording: Recording, params: Beads) -> Result:
    """Each bead's track and speed, beside the stage's speed and the blurred frame."""
    from evrig.analysis.beads.measuring import measure

    return measure(recording, params)
