"""What a recording may state about itself: its pixel size, and when its light had settled."""

from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import EventSetup, FrameSetup
from evrig.recordings.recording import Recording

SETTLE_S = 0.1  # the light coming on floods the event camera for about this long


def pixel_size_um(given_um: float | None, setup: EventSetup | FrameSetup | None) -> float:
    """The user's, or else the recording's. It is never guessed."""
    size_um = given_um or (setup.um_per_px if setup else None)
    if not size_um:
        raise BadInput(
            "speeds need the pixel size at the sample, and the recording states none; give um_per_px"
        )
    return size_um


def settled_span_us(recording: Recording) -> tuple[int, int]:
    """Without the flood of events from the light coming on, unless the recording is hardly longer."""
    start_us, stop_us = recording.span_us
    metadata = recording.metadata
    settle_us = round(metadata.tags.get("settle_s", SETTLE_S if metadata.timeline else 0) * 1e6)
    return start_us + (settle_us if stop_us - start_us > 1.1 * settle_us else 0), stop_us
