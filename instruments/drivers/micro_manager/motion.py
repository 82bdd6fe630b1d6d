"""A microscope's filter wheel, port selector and stage. Opening and closing them moves nothing."""

import math
from typing import Any

from pydantic import Field, PositiveFloat

from evrig.instruments.drivers.micro_manager.core import Attached, MicroManagerSettings
from evrig.instruments.drivers.vendor import confirm
from evrig.instruments.interfaces import Device, DeviceError, FilterWheel, LightPath, Port, Stage
from evrig.instruments.settings import FilterWheelSettings, Site
from evrig.recordings.errors import BadInput


class _Selector(Device):
    def __init__(self, attached: Attached, wanted: tuple[str, ...]) -> None:
        self._attached = attached
        labels = attached.core.get_state_labels(attached.label)
        if missing := [name for name in wanted if name not in labels]:
            raise DeviceError(f"{attached.label} has no position {missing[0]!r}; it has: {', '.join(labels)}")

    def close(self) -> None:
        self._attached.close()

    def _position(self) -> str:
        return self._attached.core.get_state_label(self._attached.label)

    def _move(self, position: str) -> None:
        self._attached.core.set_state_label(self._attached.label, position)
        self._attached.core.wait_for_device(self._attached.label)
        confirm(self._attached.label, position, self._position())


class WheelSettings(MicroManagerSettings, FilterWheelSettings):
    """`filters` are the positions' labels in the configuration."""

    def open(self, site: Site) -> FilterWheel:
        return self.attach(site, lambda attached: Wheel(attached, self))


class Wheel(_Selector, FilterWheel):
    def __init__(self, attached: Attached, settings: WheelSettings) -> None:
        super().__init__(attached, settings.filters)
        self._settings = settings

    def select(self, name: str) -> None:
        self._settings.check_filter(name)
        self._move(name)

    def selected(self) -> str:
        return self._position()

    def describe(self) -> dict[str, Any]:
        return self._attached.describe() | {"filter": self.selected()}


class PathSettings(MicroManagerSettings):
    events: str = Field(description="The label of the position that lights the event camera")
    frames: str

    def open(self, site: Site) -> LightPath:
        return self.attach(site, lambda attached: PortSelector(attached, self))


class PortSelector(_Selector, LightPath):
    def __init__(self, attached: Attached, settings: PathSettings) -> None:
        super().__init__(attached, (settings.events, settings.frames))
        self._labels: dict[Port, str] = {"events": settings.events, "frames": settings.frames}

    def select(self, port: Port) -> None:
        self._move(self._labels[port])

    def selected(self) -> Port | None:
        position = self._position()
        return next((port for port, label in self._labels.items() if label == position), None)

    def describe(self) -> dict[str, Any]:
        return self._attached.describe() | {"port": self.selected()}


class StageSettings(MicroManagerSettings):
    travel_um: PositiveFloat = Field(35_000, description="From the stage's zero, each way")
    max_speed_um_s: PositiveFloat = 25_000
    speed_property: str = Field("", description="Without one, moves cannot be given a speed")
    speed_unit_um_s: PositiveFloat = Field(1000, description="Of that property")
    speed_format: str = Field("%.4f", pattern=r"^[^%]*%\.\df[^%]*$", description="Such as %.2fmm/sec")

    def open(self, site: Site) -> Stage:
        return self.attach(site, lambda attached: XyStage(attached, self))


class XyStage(Stage):
    def __init__(self, attached: Attached, settings: StageSettings) -> None:
        self._attached = attached
        self._core, self._label = attached.core, attached.label
        self._settings = settings
        self._usual_speed: dict[str, str] = {}  # to put back, while another is set

    def move_to(self, x_um: float, y_um: float, speed_um_s: float | None = None) -> None:
        travel_um = self._settings.travel_um
        if not (abs(x_um) <= travel_um and abs(y_um) <= travel_um):
            raise BadInput(f"({x_um:g}, {y_um:g}) µm is past the stage's travel of {travel_um:g} µm")
        speed = None if speed_um_s is None else self._speed(speed_um_s)
        if self.is_moving():
            self.stop()
        if speed:
            self._usual_speed = self._usual_speed or {
                name: self._core.get_property(self._label, name) for name in speed
            }
            self._attached.set(speed)
        else:
            self._restore_speed()
        self._core.set_xy_position(self._label, float(x_um), float(y_um))

    def is_moving(self) -> bool:
        return self._core.device_busy(self._label)

    def position_um(self) -> tuple[float, float]:
        x_um, y_um = self._core.get_xy_position(self._label)
        return x_um, y_um

    def stop(self) -> None:
        self._core.stop(self._label)

    def describe(self) -> dict[str, Any]:
        return self._attached.describe() | {"position_um": self.position_um()}

    def close(self) -> None:
        try:
            if self._attached.is_open:
                if self.is_moving():
                    self.stop()
                self._restore_speed()
        finally:
            self._attached.close()

    def _speed(self, speed_um_s: float) -> dict[str, str]:
        settings = self._settings
        if not 0 < speed_um_s <= settings.max_speed_um_s:
            raise BadInput(
                f"{speed_um_s:g} µm/s is outside the stage's speeds, up to {settings.max_speed_um_s:g} µm/s"
            )
        if not settings.speed_property:
            raise BadInput("a move at a given speed needs `speed_property` in [stage]")
        speed = speed_um_s / settings.speed_unit_um_s
        decimals = int(settings.speed_format.partition("%.")[2][0])
        if not math.isclose(round(speed, decimals), speed, rel_tol=0.01):
            raise BadInput(
                f"{speed_um_s:g} µm/s lies between the stage's speeds; the nearest is {settings.speed_format % speed}"
            )
        return {settings.speed_property: settings.speed_format % speed}

    def _restore_speed(self) -> None:
        self._attached.set(self._usual_speed)
        self._usual_speed = {}
