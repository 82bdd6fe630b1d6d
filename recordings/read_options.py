"""What another program's file may leave unsaid, by name."""

from typing import Literal, Self

from pydantic import Field, model_validator

from evrig.recordings.parameters import Parameters

MAX_SENSOR_SIDE = 8192
TimeUnit = Literal["s", "ms", "us", "ns"]
US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


class ReadOptions(Parameters):
    """Each applies to the formats that can leave it open, and there it overrides the file."""

    width: int | None = Field(None, gt=0, le=MAX_SENSOR_SIDE, title="Sensor width")
    height: int | None = Field(None, gt=0, le=MAX_SENSOR_SIDE, title="Sensor height")
    time_unit: TimeUnit | None = Field(None, title="Unit of event times")
    columns: str = Field(
        "", title="Order of the event columns", description="Such as t,x,y,p. A - skips a column."
    )
    dataset: str = Field(
        "", title="Dataset", description="Which camera, HDF5 group, slice or stage position, of several."
    )
    frame_rate_hz: float | None = Field(None, ge=1e-6, le=1e6, title="Frame rate of a stack")
    exposure_ms: float | None = Field(None, gt=0, le=1e9, title="Exposure of each frame of a stack")
    channel: int | None = Field(None, ge=1, title="Channel of a stack, from 1")

    @model_validator(mode="after")
    def _whole_size(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height")
        return self

    @property
    def size(self) -> tuple[int, int] | None:
        return (self.width, self.height) if self.width and self.height else None
