"""ViALUX's library beneath the real ALP4lib, and a DLPC900 behind hidapi's calls."""

import ctypes
import struct
import sys
from types import SimpleNamespace

import numpy as np

from emulators.wiring import Unit


class Mirrors(Unit):
    """After a stop they pass all light: no maker says what they do, so a driver must not count on darkness."""

    def __init__(self, bench, dmd):
        super().__init__(bench)
        self.dmd = dmd
        self.shape = dmd.view.shape
        self.halt()

    def halt(self):
        self.dmd.show(np.ones(self.shape, bool))

    def play(self, first, coming=()):
        self.dmd._start(first, coming)


class Alp(Mirrors):
    memory = 2000

    def __init__(self, bench, dmd, monkeypatch):
        import ALP4

        super().__init__(bench, dmd)
        self._sequences, self._controls, self._running, self.taken = {}, {}, None, False
        # On Windows, ALP4lib would look in the registry for ViALUX's installation.
        monkeypatch.setattr(ALP4, "platform", SimpleNamespace(system=lambda: "Linux"))
        calls = {name: self._checked(getattr(self, name)) for name in dir(self) if name.startswith("Alp")}
        monkeypatch.setattr(
            ALP4, "ct", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: SimpleNamespace(**calls)})
        )

    def _checked(self, function):
        def call(_, *arguments):
            self.hang_if_stalled()
            if self.fault:
                return 1012 if self.fault == "unplugged" else 1011
            return function(*(getattr(argument, "value", argument) for argument in arguments)) or 0

        return call

    def AlpDevAlloc(self, flag, device):
        taken, self.taken = self.taken, True
        return taken and 1004

    def AlpDevInquire(self, what, answer):
        free = self.memory - sum(len(sequence["pictures"]) for sequence in self._sequences.values())
        answer._obj.value = {2000: 13579, 2003: free, 2021: 4, 2057: self.shape[0], 2058: self.shape[1]}[what]

    def AlpSeqAlloc(self, depth, count, sequence):
        if depth != 1 or count > self.memory:
            return 1007
        sequence._obj.value = number = max(self._sequences, default=0) + 1
        self._sequences[number] = {"pictures": [None] * count}
        return 0

    def AlpSeqPut(self, sequence, first, count, address):
        data = np.frombuffer(ctypes.string_at(address, count * self.shape[0] * self.shape[1]), np.uint8)
        self._sequences[sequence]["pictures"][first : first + count] = data.reshape(count, *self.shape) >= 128

    def AlpSeqControl(self, sequence, what, value):
        self._sequences[sequence][what] = value
        return (what, value) != (2104, 2106) and 1005

    def AlpSeqInquire(self, sequence, what, answer):
        answer._obj.value = {2211: 44}[what]

    def AlpSeqTiming(self, sequence, lit_us, picture_us, *_):
        return not 44 <= picture_us <= 10_000_000 and 1005

    def AlpProjControl(self, what, value):
        self._controls[what] = value
        return (
            1002 if self._running else (what, value) not in ((2300, 2301), (2329, 2009), (2329, 0)) and 1005
        )

    def AlpProjStart(self, sequence, loops=False):
        self._running, pictures = sequence, self._sequences[sequence]["pictures"]
        assert self._sequences[sequence][2104] == 2106, "the light would blink between pictures"
        assert self._controls.get(2329) or (loops and len(pictures) == 1), "it would run through by itself"
        self.play(pictures[0], pictures[1:])

    def AlpProjStartCont(self, sequence):
        self.AlpProjStart(sequence, loops=True)

    def AlpDevHalt(self):
        self._running = None
        self.halt()

    def AlpSeqFree(self, sequence):
        assert sequence != self._running
        del self._sequences[sequence]

    def AlpDevFree(self):
        if self._running:
            return 1002
        self._sequences, self.taken = {}, False
        return 0


def decode_image(data):
    """The enhanced run-length code, in full, as TI's guide gives it."""
    signature, width, height, size = struct.unpack_from("<4sHHI", data)
    assert (
        signature == b"Spld" and data[25] == 2 and size in (len(data), len(data) - 48) and not len(data) % 4
    )
    image, at, x, y = np.zeros((height, width), np.uint32), 48, 0, 0

    def take(count):
        nonlocal at
        at += count
        return int.from_bytes(data[at - count : at], "big")

    def length():
        low = take(1)
        return low if low < 128 else low & 0x7F | take(1) << 7

    while True:
        if count := length():
            values = take(3)
        elif (count := length()) == 0:
            assert x == width
            x, y = 0, y + 1
            continue
        elif count > 1:
            values = [take(3) for _ in range(count)]
        elif count := length():
            values = image[y - 1, x : x + count]
        else:
            assert y == height
            return image
        assert x + count <= width
        image[y, x : x + count] = values
        x += count


class Dlpc900(Mirrors):
    def __init__(self, bench, dmd, monkeypatch):
        super().__init__(bench, dmd)
        self.heard = []
        self._message, self._replies = b"", []
        self._mode = self._error = self._length = 0
        self._entries, self._images, self._loading, self._running = {}, {}, {}, False
        monkeypatch.setitem(
            sys.modules, "hid", SimpleNamespace(enumerate=self._enumerate, device=lambda: self)
        )

    def _enumerate(self, vendor, product):
        there = (vendor, product) == (0x0451, 0xC900) and self.fault != "unplugged"
        return [{"path": b"1-2:1.0", "serial_number": "LCR2", "interface_number": 0}] * there

    def open_path(self, path):
        assert path == b"1-2:1.0"

    def close(self):
        pass

    def write(self, report):
        if self.fault == "unplugged":
            return -1
        assert len(report) == 65 and report[0] == 0
        self._message += report[1:]
        flags, number, length, command = struct.unpack_from("<BBHH", self._message)
        if len(self._message) >= length + 4:
            data, self._message = self._message[6 : length + 4], b""
            self.heard.append((command, data))
            if command == 0x0100:
                error, answer = 0, bytes([self._error])
            else:
                answer = bytes([self._mode]) if (command, flags & 0x80) == (0x1A1B, 0x80) else b""
                error = self._error = (
                    8 if self.fault == "error" else 0 if answer else self._obey(command, data)
                )
            if flags & 0x40:
                reply = struct.pack("<BBH", flags | (0x20 if error else 0), number, len(answer)) + answer
                self._replies.append(list(reply.ljust(64, b"\0")))
        return 65

    def read(self, size, timeout_ms):
        return self._replies.pop(0) if self._replies and self.fault != "stalled" else []

    def _obey(self, command, data):
        if command == 0x1A1B:
            self._mode = data[0]
        elif self._mode != 3 or (self._running and (command, data) != (0x1A24, b"\0")):
            return 5
        elif command == 0x1A24:
            self._running = data[0] == 2
            return self._start() if self._running else self.halt() or 0
        elif command == 0x1A34:
            entry, timing, place = struct.unpack("<H8sH", data)
            if entry >= 511 or int.from_bytes(timing[:3], "little") < 105:
                return 15 if entry >= 511 else 14
            self._entries[entry] = timing[3], place & 0x7FF, place >> 11
        elif command == 0x1A31:
            self._length, _ = struct.unpack("<HI", data)
            self._images = {}
        elif command in (0x1A2A, 0x1A2C):
            index, size = struct.unpack("<HI", data)
            assert all(index <= other for other, _ in self._images), "the last image comes first"
            self._loading[command + 1] = index, size, bytearray()
        elif command in self._loading:
            index, size, image = self._loading[command]
            assert int.from_bytes(data[:2], "little") == len(data) - 2 <= 504
            image += data[2:]
            if len(image) == size:
                self._images[index, command] = decode_image(bytes(image))
        elif command != 0x1A35 or struct.unpack("<HB", data) < (105, 0):
            return 3
        return 0

    def _start(self):
        sides = (0x1A2B, 0x1A2D)[: 1 + (self.shape[1] > 1920)]
        table = [self._entries[entry] for entry in range(self._length)]
        assert [options & 0x8F for options, *_ in table] == [0] + [0x80] * (len(table) - 1), (
            "only this is emulated"
        )
        patterns = [
            np.hstack([self._images[image, side] >> plane & 1 for side in sides]).astype(bool)
            for _, image, plane in table
        ]
        self.play(
            patterns[0], [*patterns[1:-1], patterns[0]]
        )  # the last entry is over at once, and the table wraps
        return 0
