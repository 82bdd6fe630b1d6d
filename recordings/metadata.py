"""What a recording says about itself."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict

FORMAT_VERSION = 1  # of runs, recordings, calibrations and results


def _known(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(f"it has format version {version}; update evrig")
    return version


FormatVersion = Annotated[int, AfterValidator(_known)]


class Stored(BaseModel):
    """A value that is kept in a file."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Region(NamedTuple):
    """A rectangle of camera pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def within(self, other: "Region") -> "Region":
        """The part that lies in the other. It may be empty."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Region(x, y, max(right - x, 0), max(bottom - y, 0))


class SyncTrain(Stored):
    """The pulses that trigger frames and reach the event camera, in Timeline time."""

    first_s: float
    period_s: float
    count: int

    def times_s(self) -> NDArray[np.float64]:
        return self.first_s + self.period_s * np.arange(self.count, dtype=float)


class ClockFit(Stored):
    """Timeline time on the event camera's clock. With no `pulses`, the two were never tied together."""

    start_us: int
    drift_ppm: float = 0
    residual_us: float = 0
    pulses: int = 0

    def to_us(self, time_s: Any) -> NDArray[np.int64]:
        return self.start_us + np.rint(np.asarray(time_s) * (1e6 + self.drift_ppm)).astype(np.int64)


class EventSetup(Stored):
    width: int
    height: int
    um_per_px: float | None = None
    threshold: int | None = None
    nominal_contrast: float | None = None


class FrameSetup(Stored):
    region: Region
    exposure_s: float
    um_per_px: float | None = None
    full_scale: int = 65535
    dark_counts: float = 0


class Metadata(Stored):
    step: str = ""
    simulated: bool = False
    # Known before the recording starts.
    events: EventSetup | None = None
    frames: FrameSetup | None = None
    duration_s: float | None = None
    sync: SyncTrain | None = None
    timeline: dict[str, Any] = {}
    tags: dict[str, Any] = {}
    read_backs: dict[str, Any] = {}
    # Known when it is sealed.
    complete: bool = True
    clock: ClockFit | None = None
    event_gaps: int = 0
    dropped_frames: int = 0
    problems: tuple[str, ...] = ()

    @property
    def has_saturated_frames(self) -> bool:
        return any("saturated" in problem for problem in self.problems)
