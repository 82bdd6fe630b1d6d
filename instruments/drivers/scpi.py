"""A Thorlabs SCPI instrument on USB, through PyVISA."""

import re

from pydantic import Field

from evrig.instruments.drivers.vendor import advice, confirm, library, the_one
from evrig.instruments.interfaces import DeviceError
from evrig.instruments.settings import DeviceSettings

THORLABS = 0x1313
LONGEST_ERROR_QUEUE = 32


class ScpiSettings(DeviceSettings):
    serial: str = Field("", description="Needed where several are connected")


class Scpi:
    def __init__(self, model: str, products: tuple[int, ...], settings: ScpiSettings) -> None:
        pyvisa = library("pyvisa")
        plug_in = "plug in its USB cable, switch it on, and close Thorlabs' own program"
        with advice(f"install NI-VISA, which comes with Thorlabs' software for the {model}; {plug_in}"):
            manager = pyvisa.ResourceManager("@ivi")  # the pure-Python back end would search the network too
            on_usb = [name.split("::") for name in manager.list_resources("USB?*INSTR")]
        found = [name for name in on_usb if int(name[1], 0) == THORLABS and int(name[2], 0) in products]
        chosen = found[the_one(model, [name[3] for name in found], settings.serial, plug_in)]
        with advice(plug_in):
            self._link = manager.open_resource(
                "::".join(chosen),
                timeout=round(600 * settings.timeout_s),  # in ms, and before the caller gives up
                read_termination="\n",
                write_termination="\n",
            )
        self.is_open = True

    def identity(self) -> dict[str, str]:
        return dict(zip(("maker", "model", "serial", "firmware"), self.ask("*IDN?").split(","), strict=False))

    def write(self, command: str) -> None:
        with advice("look at its USB cable and its power"):
            self._link.write(command)

    def ask(self, query: str) -> str:
        with advice("look at its USB cable and its power"):
            return self._link.query(query).strip()

    def number(self, query: str) -> float:
        return float(self.ask(query))

    def tell(self, command: str) -> None:
        """A refusal shows only in the error queue."""
        self.write(command)
        errors = []
        for _ in range(LONGEST_ERROR_QUEUE):
            reply = self.ask(":SYST:ERR?")
            if re.match(r"[+-]?0+\s*,", reply):
                break
            errors.append(reply)
        if errors:
            raise DeviceError(f"`{command}` was answered with {'; '.join(errors)}")

    def set_number(self, setting: str, value: float, tolerance: float) -> float:
        self.tell(f"{setting} {value:.7g}")
        found = self.number(f"{setting}?")
        confirm(setting, value, found, tolerance)
        return found

    def set_choice(self, setting: str, name: str, number: int) -> None:
        self.tell(f"{setting} {name}")
        if not self.has_choice(setting, name, number):
            confirm(setting, name, self.ask(f"{setting}?"))

    def has_choice(self, setting: str, name: str, number: int) -> bool:
        """The reply may be the choice's name, short or long, or its number."""
        found = self.ask(f"{setting}?").upper()
        return found.startswith(name) or found == str(number)

    def close(self) -> None:
        self.is_open = False
        self._link.close()
