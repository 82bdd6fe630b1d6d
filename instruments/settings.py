"""A device's table in the rig file. It says what is known without hardware, and opens the device."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from evrig.instruments.clock import Clock
from evrig.instruments.interfaces import Device
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.parameters import Parameters, unknown

if TYPE_CHECKING:
    from evrig.instruments.rig_file import RigFile


def nobody(question: str) -> str:
    raise EvrigError(f"nobody is there to answer: {question}")


@dataclass
class Site:
    """What a device is handed when it opens."""

    rig: RigFile
    clock: Clock
    ask: Callable[[str], str] = nobody  # puts a question to the operator
    shared: dict[str, Any] = field(default_factory=dict)  # for devices that live behind one connection


class DeviceSettings(Parameters):
    simulated: ClassVar[bool] = False
    manual: ClassVar[bool] = False  # it needs a person
    slow_calls: ClassVar[dict[str, float]] = {}  # seconds beyond `timeout_s`, for uploads and exposures
    driver: str
    timeout_s: PositiveFloat = Field(5, description="The longest that one call may take")
    open_timeout_s: PositiveFloat = 15

    @abstractmethod
    def open(self, site: Site) -> Device: ...

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        """Refuse, with BadInput, a Timeline whose part this device cannot play exactly."""


class MicroManager(Parameters):
    """The installation and the hardware configuration that a rig's Micro-Manager devices share."""

    folder: str
    config: str = Field(description="A .cfg file; a bare name is looked for in `folder`")
    buffer_mb: int = Field(1024, ge=1, le=65536, description="Frames wait here while the disk is busy")


class EventCameraSettings(DeviceSettings):
    width: PositiveInt
    height: PositiveInt
    pixel_um: PositiveFloat
    threshold: int = Field(description="Used where a protocol sets none")
    threshold_range: ClassVar[tuple[int, int]]
    sweep_thresholds: ClassVar[tuple[int, ...]]

    @abstractmethod
    def nominal_contrast(self, threshold: int) -> float:
        """The relative change of light that makes an event, as far as the maker says."""

    def check_threshold(self, threshold: int) -> None:
        low, high = self.threshold_range
        if not low <= threshold <= high:
            raise BadInput(f"threshold {threshold} is outside the event camera's range, {low} to {high}")


class FrameCameraSettings(DeviceSettings):
    """Sizes are those of the images that it gives, after any binning."""

    width: PositiveInt
    height: PositiveInt
    pixel_um: PositiveFloat
    full_scale: PositiveInt = 65535
    dark_counts: NonNegativeInt = 100
    min_exposure_s: PositiveFloat = 1e-5
    row_readout_s: PositiveFloat = Field(
        1e-5, description="After an exposure, before the next trigger counts"
    )

    def longest_exposure_s(self, period_s: float, rows: int) -> float:
        return period_s - rows * self.row_readout_s


class ProjectorSettings(DeviceSettings):
    width: PositiveInt
    height: PositiveInt


class FilterWheelSettings(DeviceSettings):
    filters: tuple[str, ...] = Field(min_length=1)

    def check_filter(self, name: str) -> None:
        if name not in self.filters:
            raise BadInput(unknown("filter", name, self.filters))
