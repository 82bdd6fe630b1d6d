"""What is known of each event sensor. Real and virtual cameras share it."""

import math
from typing import ClassVar, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from evrig.instruments.settings import EventCameraSettings
from evrig.recordings.metadata import Region


class EventSensor(EventCameraSettings):
    region: tuple[int, int, int, int] | None = Field(
        None,
        description="x, y, width, height of the pixels that are read; positions stay those of the sensor",
    )

    @model_validator(mode="after")
    def _region_is_on_the_sensor(self) -> Self:
        active = self.active
        if min(active[2:]) < 1 or active.within(Region(0, 0, self.width, self.height)) != active:
            raise ValueError(f"region {list(active)} is not within {self.width} x {self.height} pixels")
        return self

    @property
    def active(self) -> Region:
        return Region(*self.region or (0, 0, self.width, self.height))

    @property
    def active_pixels(self) -> int:
        return self.active.width * self.active.height


class DvxplorerSensor(EventSensor):
    """The threshold is the camera's index. Its maker states no contrast; index 5 is taken for 13 %."""

    width: PositiveInt = 640
    height: PositiveInt = 480
    pixel_um: PositiveFloat = 9.0
    threshold: int = 5
    threshold_range: ClassVar[tuple[int, int]] = (0, 17)
    sweep_thresholds: ClassVar[tuple[int, ...]] = (2, 5, 9)

    def nominal_contrast(self, threshold: int) -> float:
        return math.expm1(math.log(1.13) + 0.0192 * (threshold - 5))


class Imx636Sensor(EventSensor):
    """The threshold is the offset of bias_diff_on and bias_diff_off from the factory's 25 %."""

    width: PositiveInt = 1280
    height: PositiveInt = 720
    pixel_um: PositiveFloat = 4.86
    threshold: int = 0
    threshold_range: ClassVar[tuple[int, int]] = (-35, 140)
    sweep_thresholds: ClassVar[tuple[int, ...]] = (-35, 0, 35)

    def nominal_contrast(self, threshold: int) -> float:
        return math.expm1(math.log(1.25) * math.exp(threshold / 100))
