"""Thorlabs' MFF101 flip mount, in the APT protocol over its USB serial port."""

import contextlib
import struct
from typing import Any, Literal

from pydantic import Field

from evrig.instruments.clock import Clock
from evrig.instruments.drivers.serial_port import open_port
from evrig.instruments.drivers.vendor import advice
from evrig.instruments.interfaces import DeviceError, LightPath, Port
from evrig.instruments.settings import DeviceSettings, Site

MOVE_JOG, REQUEST_STATUS, STATUS = 0x046A, 0x0429, 0x042A
UNIT, HOST, HAS_DATA = 0x50, 0x01, 0x80
MOVING = 0x2F0
LONGEST_FLIP_S = 3.5
HEADER = struct.Struct("<HBBBB")


class Mff101Settings(DeviceSettings):
    port: str
    events_position: Literal[1, 2] = Field(1, description="The one that sends the light to the event camera")

    def open(self, site: Site) -> LightPath:
        port = open_port("MFF101", self.port, 115200, self.timeout_s, rtscts=True)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(port.close)
            mirror = Mff101(port, self.events_position, site.clock)
            on_failure.pop_all()
        return mirror


class Mff101(LightPath):
    def __init__(self, port: Any, events_position: int, clock: Clock) -> None:
        self._port = port
        self._positions: dict[Port, int] = {"events": events_position, "frames": 3 - events_position}
        self._clock = clock
        self.selected()

    def select(self, port: Port) -> None:
        self._send(MOVE_JOG, self._positions[port])
        deadline_s = self._clock.now_s() + LONGEST_FLIP_S
        while self.selected() != port:
            if self._clock.now_s() > deadline_s:
                raise DeviceError(f"it did not arrive within {LONGEST_FLIP_S} s; look for what is in its way")
            self._clock.sleep(0.05)

    def selected(self) -> Port | None:
        self._send(REQUEST_STATUS)
        while True:  # it may first announce that a move is complete
            kind, low, high, destination, _ = HEADER.unpack(self._read(HEADER.size))
            data = self._read(low | high << 8) if destination & HAS_DATA else b""
            if kind == STATUS:
                break
        _, bits = struct.unpack("<HI", data)
        return next((port for port, at in self._positions.items() if bits & (MOVING | 3) == at), None)

    def describe(self) -> dict[str, Any]:
        return {"model": "MFF101", "port": self.selected()}

    def close(self) -> None:
        self._port.close()

    def _send(self, kind: int, value: int = 0) -> None:
        with advice("look at its USB cable"):
            self._port.write(HEADER.pack(kind, 1, value, UNIT, HOST))

    def _read(self, count: int) -> bytes:
        with advice("look at its USB cable"):
            data = self._port.read(count)
        if len(data) < count:
            raise DeviceError("it does not answer; look at its power supply and at `port`")
        return data
