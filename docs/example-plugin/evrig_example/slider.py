"""The device: an imagined filter slider on a serial port. It answers each line with one line.

ID?    its serial number
AT?    its position, from 0
GO n   its position, once it has moved
"""

from typing import Any, Protocol

from pydantic import Field

from evrig.instruments import DeviceError
from evrig.instruments.interfaces import FilterWheel
from evrig.instruments.settings import FilterWheelSettings, Site


class Port(Protocol):
    def write(self, line: bytes, /) -> Any: ...
    def readline(self) -> bytes: ...
    def close(self) -> None: ...


class SliderSettings(FilterWheelSettings):
    """Its fields, with `filters` from the base class, are the keys of the rig file's table."""

    port: str = Field(description="Such as COM3")

    def open(self, site: Site) -> FilterWheel:
        import serial  # here, so that a computer without it can still read the rig file

        return Slider(serial.Serial(self.port, 9600, timeout=self.timeout_s), self)


class Slider(FilterWheel):
    """It is handed its port, so that an emulator can stand in for the hardware."""

    def __init__(self, port: Port, settings: FilterWheelSettings) -> None:
        self._port = port
        self._settings = settings
        try:
            self._serial = self._ask("ID?")  # a device that cannot work fails when it opens
        except BaseException:
            port.close()
            raise

    def select(self, name: str) -> None:
        self._settings.check_filter(name)
        wanted = self._settings.filters.index(name)
        if (reached := int(self._ask(f"GO {wanted}"))) != wanted:
            raise DeviceError(f"it stopped at position {reached}, not {wanted}")

    def selected(self) -> str:
        return self._settings.filters[int(self._ask("AT?"))]

    def describe(self) -> dict[str, Any]:
        return {"model": "slider", "serial": self._serial, "filter": self.selected()}

    def close(self) -> None:
        self._port.close()

    def _ask(self, command: str) -> str:
        self._port.write(f"{command}\n".encode())
        if not (answer := self._port.readline().decode().strip()):
            raise DeviceError(f"no answer to {command}")
        return answer
