"""What the solver is given."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.binning import count_image
from evrig.analysis.kernels.warping import Trajectory
from evrig.recordings.data import Events, Frame
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Mask


@dataclass(frozen=True)
class FramePixels:
    """A separate camera's frame holds, at each event pixel, the nearest of its own. Resampling would alias."""

    offsets_px: NDArray[Any]  # [x or y, y, x]: how far off that one's centre lies
    size_px: float


@dataclass(frozen=True)
class Measurement:
    events: Events
    pixels: Mask  # whose events, or silence, count
    span_us: tuple[int, int]
    reference_us: float  # the picture is that of this moment
    frames: list[Frame] = field(default_factory=list)  # on the events' grid, and NaN where nothing is known
    start_us: int = 0  # of the recording, from which times are told
    frame_pixels: FramePixels | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def busiest(self, shape: tuple[int, int]) -> Region:
        """The rectangle, of at most this shape, that holds the most events."""
        height, width = min(shape[0], self.shape[0]), min(shape[1], self.shape[1])
        counts = count_image([self.events], self.shape).sum(axis=0) * self.pixels
        sums = np.pad(counts, (1, 0)).cumsum(axis=0).cumsum(axis=1)
        inside = (
            sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
        )
        y, x = np.unravel_index(np.argmax(inside), inside.shape)
        return Region(int(x), int(y), width, height)

    def cut(self, region: Region, kept: Mask | None = None) -> "Measurement":
        """A rectangle of the sensor, and of that only the `kept` pixels."""
        kept = np.ones((region.height, region.width), bool) if kept is None else kept
        x, y = self.events.x - np.int32(region.x), self.events.y - np.int32(region.y)
        inside = (x >= 0) & (x < region.width) & (y >= 0) & (y < region.height)
        events = self.events[inside]
        events = replace(events, x=events.x - np.uint16(region.x), y=events.y - np.uint16(region.y))
        frames = [replace(f, image=np.where(kept, f.image[region.slices], np.nan)) for f in self.frames]
        own = self.frame_pixels
        own = own and replace(own, offsets_px=own.offsets_px[:, *region.slices])
        pixels = self.pixels[region.slices] & kept
        return replace(self, events=events, pixels=pixels, frames=frames, frame_pixels=own)


def exposed_places(path: Trajectory, frame: Frame) -> NDArray[Any]:
    """Where the field lay at even steps through the exposure."""
    steps = int(max(10 * path.length_px, 200))
    return path.at(frame.t_us + frame.exposure_us * (np.arange(steps) + 0.5) / steps)


def filled(image: NDArray[Any], unknown: Mask) -> NDArray[Any]:
    """Each unknown pixel takes the nearest known one's value."""
    return image[tuple(ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True))]
