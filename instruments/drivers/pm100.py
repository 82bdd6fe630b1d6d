"""Thorlabs' PM100D and PM100USB power meters."""

import contextlib
from typing import Any

from pydantic import Field, PositiveFloat

from evrig.instruments.drivers.scpi import Scpi, ScpiSettings
from evrig.instruments.interfaces import DeviceError, PowerMeter
from evrig.instruments.settings import Site

PRODUCTS = (0x8078, 0x8072)
OVER_RANGE_W = 1e30


class Pm100Settings(ScpiSettings):
    wavelength_nm: PositiveFloat = Field(
        520, description="Of the emission, since it stands at a camera's port"
    )

    def open(self, site: Site) -> PowerMeter:
        link = Scpi("PM100", PRODUCTS, self)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            meter = Pm100(link, self.wavelength_nm)
            on_failure.pop_all()
        return meter


class Pm100(PowerMeter):
    def __init__(self, link: Scpi, wavelength_nm: float) -> None:
        self._link = link
        link.tell("*CLS")
        sensor = link.ask("SYST:SENS:IDN?").split(",")[0].strip('"')
        if sensor.lower() == "no sensor":
            raise DeviceError("it has no sensor; plug one in")
        self._identity = link.identity() | {"sensor": sensor}
        link.set_number("SENS:CORR:WAV", wavelength_nm, 0.5)
        link.set_choice("SENS:POW:UNIT", "W", 0)
        link.set_number("SENS:POW:RANG:AUTO", 1, 0.1)

    def power_uw(self) -> float:
        power_w = self._link.number("MEAS:POW?")
        if not abs(power_w) < OVER_RANGE_W:
            raise DeviceError("the power is past its sensor's range")
        return power_w * 1e6

    def describe(self) -> dict[str, Any]:
        return self._identity | {"wavelength_nm": self._link.number("SENS:CORR:WAV?")}

    def close(self) -> None:
        if self._link.is_open:
            self._link.close()
