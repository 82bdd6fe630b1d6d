"""A first look at any recording."""

from pydantic import Field

from evrig.analysis.result import Result
from evrig.recordings.parameters import InputFile, Parameters
from evrig.recordings.recording import Recording


class Activity(Parameters):
    bin_ms: float = Field(10, ge=0.001, le=3_600_000, description="Width of the time bins")
    mask_hot_pixels: bool = Field(
        False, description="Leave hot pixels out of the files too; figures always do"
    )
    rois: InputFile | None = Field(
        None, description="A label TIFF or ImageJ ROIs, to get each one's event rate"
    )


def activity(recording: Recording, params: Activity) -> Result:
    """Event rate, event frames, accumulated and s.d. images, and hot pixels."""
    from evrig.analysis.activity.survey import survey

    return survey(recording, params)
