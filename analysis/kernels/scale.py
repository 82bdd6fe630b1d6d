"""The size of a pixel at the sample."""

from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import EventSetup, FrameSetup


def pixel_size_um(given_um: float | None, setup: EventSetup | FrameSetup | None) -> float:
    """The user's, or else the recording's. It is never guessed."""
    size_um = given_um or (setup.um_per_px if setup else None)
    if not size_um:
        raise BadInput(
            "speeds need the pixel size at the sample, and the recording states none; give um_per_px"
        )
    return size_um
