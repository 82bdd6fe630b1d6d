"""Serial ports, as a back end of the real pyserial, and the MFF101 flip mount on one of them."""

import struct

import serial

from emulators.wiring import Unit


def install(monkeypatch, units):
    """`units` by port name. Each has `baud`, `rtscts`, `receive(byte)` and `replies`."""

    class Port(serial.SerialBase):
        def open(self):
            if self.port not in units or units[self.port].fault == "unplugged":
                raise serial.SerialException(f"could not open port {self.port!r}")
            self.unit, self.is_open = units[self.port], True

        def close(self):
            self.is_open = False

        def write(self, data):
            self._reach()
            if self.unit.fault == "stalled":
                raise serial.SerialTimeoutException("Write timeout")
            assert self.write_timeout and self.timeout
            if (self.baudrate, self.rtscts, self.bytesize, self.parity) == (
                self.unit.baud,
                self.unit.rtscts,
                8,
                "N",
            ):
                for byte in data:
                    self.unit.receive(byte)
            return len(data)

        def read(self, size=1):
            self._reach()
            data, self.unit.replies = self.unit.replies[:size], self.unit.replies[size:]
            return data

        def flush(self):
            pass

        def _reach(self):
            if not self.is_open:
                raise serial.PortNotOpenError
            if self.unit.fault == "unplugged":
                raise serial.SerialException("ClearCommError failed")

    monkeypatch.setattr(serial, "Serial", Port)


class Mff101(Unit):
    baud, rtscts = 115200, True
    transit_s = 0.5

    def __init__(self, bench):
        super().__init__(bench)
        self.replies = self._message = b""
        self._position, self._arrives_s = 2, None
        bench.port = "frames"

    def receive(self, byte):
        self._message += bytes([byte])
        if len(self._message) < 6:
            return
        message, self._message = self._message.hex(" "), b""
        if message in ("6a 04 01 01 50 01", "6a 04 01 02 50 01"):
            assert self.bench.is_dark(), "a moving mirror sweeps the beam"
            self._position, self._arrives_s = int(message[10]), self.bench.now_s() + self.transit_s
            return
        assert message == "29 04 01 00 50 01", f"unknown message {message}"
        if self._arrives_s is not None and self.bench.now_s() >= self._arrives_s and self.fault != "error":
            self._arrives_s, self.bench.port = None, "events" if self._position == 1 else "frames"
            self.replies += bytes.fromhex("64 04 0e 00 81 50") + bytes(14)  # move completed
        bits = self._position if self._arrives_s is None else 0x10
        self.replies += bytes.fromhex("2a 04 06 00 81 50") + struct.pack("<HI", 1, bits | 0x80000000)
