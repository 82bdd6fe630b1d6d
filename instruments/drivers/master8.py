"""The Master-8's command set: its front panel's keys, sent over a serial port. Nothing comes back."""

from functools import partial

from pydantic import PositiveInt

from evrig.instruments.drivers.master import open_master
from evrig.instruments.drivers.master_program import DECIMALS, Channel, MasterSettings, Mode
from evrig.instruments.drivers.serial_port import open_port
from evrig.instruments.drivers.vendor import advice
from evrig.instruments.interfaces import Timing
from evrig.instruments.settings import Site

MODE_KEYS = {Mode.OFF: "O", Mode.FREE_RUN: "F", Mode.TRAIN: "N", Mode.TRIGGERED: "G"}


class Master8Settings(MasterSettings):
    port: str
    baud: PositiveInt = 9600

    def open(self, site: Site) -> Timing:
        return open_master(partial(Master8Link, self), self, site)


class Master8Link:
    def __init__(self, settings: Master8Settings) -> None:
        self._port = open_port("Master-8", settings.port, settings.baud, settings.timeout_s)

    def select_paradigm(self, number: int) -> None:
        self._press(f"A {number} E")

    def clear_paradigm(self) -> None:
        self._press("O A A E")

    def set_times(self, channel: Channel) -> None:
        values = {"D": channel.width_s, "I": channel.period_s, "L": channel.delay_s, "M": channel.pulses}
        for key, value in values.items():
            if value is not None:
                digits = f"{value:.{DECIMALS}f}".rstrip("0").rstrip(".")
                self._press(f"{key} {channel.number} {digits} E 0 E")

    def set_mode(self, number: int, mode: Mode) -> None:
        self._press(f"{MODE_KEYS[mode]} {number} E")

    def connect(self, source: int, target: int) -> None:
        self._press(f"X {source} {target} E")

    def fire(self, number: int) -> None:
        self._press(str(number))

    def close(self) -> None:
        self._port.close()

    def _press(self, keys: str) -> None:
        """A whole command at once, because a stray digit fires a channel. It returns when the keys have left."""
        with advice("look at its serial cable"):
            self._port.write(keys.encode("ascii"))
            self._port.flush()
