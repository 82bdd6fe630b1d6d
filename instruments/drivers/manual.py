"""Devices that the operator works, when asked."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

from evrig.instruments.interfaces import FilterWheel, LightPath, Port, PowerMeter
from evrig.instruments.settings import DeviceSettings, FilterWheelSettings, Site
from evrig.recordings.errors import BadInput

Ask = Callable[[str], str]
UW_PER_UNIT = {"p": 1e-6, "n": 1e-3, "u": 1.0, "µ": 1.0, "μ": 1.0, "m": 1e3, "": 1e6}
READING = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*(?:([pnuµμm]?)w)?")
ATTEMPTS = 3


class ManualSettings(DeviceSettings):
    manual: ClassVar[bool] = True


class MirrorSettings(ManualSettings):
    def open(self, site: Site) -> LightPath:
        return ManualMirror(site.ask)


class ManualMirror(LightPath):
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._port: Port | None = None

    def select(self, port: Port) -> None:
        self._port = None
        self._ask(f"Send the light to the {'event camera' if port == 'events' else 'sCMOS'}, then go on.")
        self._port = port

    def selected(self) -> Port | None:
        return self._port

    def describe(self) -> dict[str, Any]:
        return {"model": "mirror, set by hand", "port": self._port}


class WheelSettings(ManualSettings, FilterWheelSettings):
    def open(self, site: Site) -> FilterWheel:
        return ManualWheel(site.ask, self)


class ManualWheel(FilterWheel):
    def __init__(self, ask: Ask, settings: WheelSettings) -> None:
        self._ask = ask
        self._settings = settings
        self._selected = ""

    def select(self, name: str) -> None:
        self._settings.check_filter(name)
        self._selected = ""
        self._ask(f"Put in the filter {name}, then go on.")
        self._selected = name

    def selected(self) -> str:
        return self._selected

    def describe(self) -> dict[str, Any]:
        return {"model": "filter, set by hand", "filter": self._selected}


class MeterSettings(ManualSettings):
    def open(self, site: Site) -> PowerMeter:
        return ManualMeter(site.ask)


class ManualMeter(PowerMeter):
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def power_uw(self) -> float:
        question = "Type the power meter's reading, in µW or with its unit."
        for _ in range(ATTEMPTS):
            answer = self._ask(question).strip()
            # A comma before exactly three digits may mark thousands, so it is asked again.
            if reading := READING.fullmatch(re.sub(r",(?!\d{3}(\D|$))|(?<=^0),", ".", answer.lower())):
                return float(reading[1]) * UW_PER_UNIT["u" if reading[2] is None else reading[2]]
            question = f"{answer!r} is not clear. Type the reading like 12.5 or 830 nW."
        raise BadInput(f"{answer!r} is not a power like 12.5 or 830 nW")

    def describe(self) -> dict[str, Any]:
        return {"model": "power meter, read by hand"}
