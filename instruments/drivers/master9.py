"""A.M.P.I.'s Master-9, through its maker's COM server."""

from typing import Any

from evrig.instruments.drivers.master import open_master
from evrig.instruments.drivers.master_program import Channel, MasterSettings, Mode
from evrig.instruments.drivers.vendor import advice, library
from evrig.instruments.interfaces import DeviceError, Timing
from evrig.instruments.settings import Site

INSTALL = "on Windows, install A.M.P.I.'s Master-9 SDK (AmpiLib), and plug in the Master-9's USB cable"
MONOPOLAR = 0


class Master9Settings(MasterSettings):
    def open(self, site: Site) -> Timing:
        return open_master(Master9Link, self, site)


class Master9Link:
    def __init__(self) -> None:
        remedy = f'run `pip install ".[hardware]"` in evrig\'s folder; {INSTALL}'
        library("pythoncom", remedy).CoInitialize()
        with advice(INSTALL):
            self._unit = library("win32com.client.dynamic", remedy).Dispatch("AmpiLib.Master9")
            # Without a type library, pywin32 takes a method with no arguments for a property.
            self._unit._FlagAsMethod("Connect", "ClearParadigm")
            if not self._unit.Connect():
                raise DeviceError(
                    "it does not connect; plug in its USB cable, and close A.M.P.I.'s own program"
                )

    def select_paradigm(self, number: int) -> None:
        self._call("ChangeParadigm", number)

    def clear_paradigm(self) -> None:
        self._call("ClearParadigm")

    def set_times(self, channel: Channel) -> None:
        self._call("SetChannelShape", channel.number, MONOPOLAR)
        for method, value in (
            ("SetChannelDuration", channel.width_s),
            ("SetChannelInterval", channel.period_s),
            ("SetChannelDelay", channel.delay_s),
            ("SetChannelN", channel.pulses),
        ):
            if value is not None:
                self._call(method, channel.number, value)

    def set_mode(self, number: int, mode: Mode) -> None:
        self._call("ChangeChannelMode", number, int(mode))

    def connect(self, source: int, target: int) -> None:
        self._call("ConnectChannel", source, target)

    def fire(self, number: int) -> None:
        self._call("Trigger", number)

    def close(self) -> None:
        self._unit = None

    def _call(self, method: str, *arguments: Any) -> None:
        with advice("look at its USB cable and its power"):
            getattr(self._unit, method)(*arguments)
