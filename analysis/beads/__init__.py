"""Tracks and speeds of moving beads (docs/flow.md)."""

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.parameters import Parameters
from evrig.recordings.recording import Recording


class Beads(Parameters):
    um_per_px: float | None = Field(
        None, ge=0.001, le=1000, description="At the sample; needed where the recording states none"
    )
    diameter_um: float = Field(5, ge=0.01, le=10_000, description="Of a bead")
    window_ms: float = Field(2, ge=0.1, le=1000, description="Events are clustered within this time")
    stage_mm_s: float | None = Field(None, gt=0, description="To compare with; a scan states its own")


def beads(recording: Recording, params: Beads) -> Result:
    """Each bead's track and speed, beside the stage's speed and the blurred frame."""
    from evrig.analysis.beads.measuring import measure

    return measure(recording, params)
