"""Choose the frame camera's exposure by looking."""

import numpy as np

from evrig.instruments.interfaces import Image
from evrig.instruments.timeline import Timeline
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Mask

TARGET_SHARE = 0.4  # of full scale; it leaves room for the specimen to brighten
USUAL_SNAPS = 2  # at the longest exposure, for the planned dose
IGNORED_PIXELS = 20  # the very brightest may be hot


def well_exposed(
    rig: Rig, current_a: float, longest_s: float, region: Region | None = None, pattern: Mask | None = None
) -> tuple[float, Image]:
    """The exposure, up to `longest_s`, that fills the range without saturating, and a frame taken with it."""
    camera = rig.file.need("frame_camera")
    exposure_s = max(longest_s / 10, camera.min_exposure_s)
    for attempts_left in range(7, -1, -1):
        image = rig.snap(current_a, exposure_s, region, pattern)
        rank = max(image.size - IGNORED_PIXELS, 0)
        peak = float(np.partition(image, rank, axis=None)[rank])
        room = TARGET_SHARE * (camera.full_scale - camera.dark_counts) / max(peak - camera.dark_counts, 1)
        better_s = float(
            np.clip(
                exposure_s * (0.1 if peak >= camera.full_scale else room), camera.min_exposure_s, longest_s
            )
        )
        if not attempts_left or better_s == exposure_s or (0.8 < room < 1.25):
            break
        exposure_s = better_s
    return exposure_s, image


def auto_exposure_s(
    rig: Rig,
    name: str,
    current_a: float,
    period_s: float,
    region: Region | None = None,
    pattern: Mask | None = None,
) -> float:
    """For frames `period_s` apart."""
    camera = rig.file.need("frame_camera")
    longest_s = max(
        camera.longest_exposure_s(period_s, region.height if region else camera.height), camera.min_exposure_s
    )
    return rig.measure(
        name,
        lambda: well_exposed(rig, current_a, longest_s, region, pattern)[0],
        longest_s,
        USUAL_SNAPS * current_a * longest_s,
    )


def frames_as_asked(
    rig: Rig, timeline: Timeline, exposure_ms: float | None, region: tuple[int, int, int, int] | None
) -> Frames:
    """Without an exposure, the one that suits the Timeline's brightest light."""
    cropped, period_s = Region(*region) if region else None, min(timeline.sync_period_s, timeline.duration_s)
    if exposure_ms:
        return Frames(exposure_ms / 1000, cropped)
    return Frames(auto_exposure_s(rig, "exposure", timeline.led.peak_a, period_s, cropped), cropped)
