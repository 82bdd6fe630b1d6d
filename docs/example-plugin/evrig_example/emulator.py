"""The slider's side of the cable, so that its driver can be tried on the virtual rig."""

from evrig.instruments.interfaces import FilterWheel
from evrig.instruments.settings import Site
from evrig.instruments.virtual.accessories import WheelSettings
from evrig_example.slider import Slider


class EmulatedSliderSettings(WheelSettings):
    """A virtual device's settings are marked as simulated, and these inherit the mark."""

    def open(self, site: Site) -> FilterWheel:
        return Slider(EmulatedPort(super().open(site), self.filters), self)


class EmulatedPort:
    """It turns the virtual rig's own wheel, so the cameras see each move."""

    def __init__(self, wheel: FilterWheel, filters: tuple[str, ...]) -> None:
        self._wheel = wheel
        self._filters = filters
        self._answer = ""

    def write(self, line: bytes) -> None:
        command, *arguments = line.decode().split()
        if command == "GO":
            self._wheel.select(self._filters[int(arguments[0])])
        self._answer = "emulated" if command == "ID?" else str(self._filters.index(self._wheel.selected()))

    def readline(self) -> bytes:
        return f"{self._answer}\n".encode()

    def close(self) -> None: ...
