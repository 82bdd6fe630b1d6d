"""A DMD with TI's DLPC900 controller (LightCrafter 6500 and 9000), over USB HID, in its on-the-fly mode."""

import contextlib
import struct
from enum import IntEnum
from typing import Any, Literal

import numpy as np

from evrig.instruments.drivers.dlpc900_image import PLANES, encode_image
from evrig.instruments.drivers.dmd import Dmd, DmdSettings
from evrig.instruments.drivers.vendor import advice, confirm, library, the_one
from evrig.instruments.interfaces import DeviceError, Projector
from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import Site
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask

USB_ID = 0x0451, 0xC900
REPORT, CHUNK = 64, 504
READ, WANTS_REPLY, FAILED = 0x80, 0x40, 0x20
ON_THE_FLY, STOP, START = 3, 0, 2
ALL_LEDS, WAITS = 0x70, 0x80
SHORTEST_US = 105
MOST_ENTRIES, MOST_PATTERNS = 511, 400
ERRORS = {3: "bad command", 5: "wrong mode", 6: "bad parameter", 8: "no memory", 9: "bad compression",
          14: "bad exposure", 15: "bad pattern number"}  # fmt: skip
PLUG_IN = "plug in its USB cable, switch it on, and close TI's own program"


class Command(IntEnum):
    ERROR = 0x0100
    MODE = 0x1A1B
    RUN = 0x1A24
    IMAGE = 0x1A2A  # and the data at the next number; the second controller's two follow
    TABLE = 0x1A31
    ENTRY = 0x1A34
    TRIGGER_IN = 0x1A35


class Dlpc900Settings(DmdSettings):
    width: Literal[1920, 2560] = 1920
    height: Literal[1080, 1600] = 1080
    serial: str = ""

    def open(self, site: Site) -> Projector:
        hid = library("hid")
        with advice(PLUG_IN):
            found = [one for one in hid.enumerate(*USB_ID) if one["interface_number"] <= 0]
            chosen = found[the_one("DLPC900", [one["serial_number"] for one in found], self.serial, PLUG_IN)]
            link = hid.device()
            link.open_path(chosen["path"])
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            dmd = Dlpc900(link, chosen["serial_number"], self)
            on_failure.pop_all()
        return dmd

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        super().check(timeline, rig)
        if len(timeline.pattern_times_s) > MOST_ENTRIES - 2:
            raise BadInput(
                f"the DLPC900 holds {MOST_ENTRIES - 2} steps, and this has {len(timeline.pattern_times_s)}"
            )


class Dlpc900(Dmd):
    def __init__(self, link: Any, serial: str, settings: Dlpc900Settings) -> None:
        super().__init__(settings)
        self._link = link
        self._serial = serial
        self._timeout_ms = round(500 * settings.timeout_s)
        self._number = 0
        if self._exchange(Command.MODE, READ)[0]:  # video mode has no sequence to stop
            self._tell(Command.RUN, bytes([STOP]))
        self._tell(Command.MODE, bytes([ON_THE_FLY]))
        confirm("the display mode", ON_THE_FLY, self._exchange(Command.MODE, READ)[0])
        self.darken()

    def describe(self) -> dict[str, Any]:
        mode = self._exchange(Command.MODE, READ)[0]
        return {
            "model": "DLPC900",
            "serial": self._serial,
            "height": self._shape[0],
            "width": self._shape[1],
            "mode": mode,
        }

    def _play(self, patterns: list[Mask]) -> None:
        keys = [np.packbits(pattern).tobytes() for pattern in patterns]
        distinct = dict(zip(keys, patterns, strict=True))
        if len(distinct) > MOST_PATTERNS:
            raise BadInput(f"{len(distinct)} different patterns are more than its {MOST_PATTERNS}")
        places = {key: place for place, key in enumerate(distinct)}
        self._tell(Command.RUN, bytes([STOP]))
        # A pattern stays while the next entry waits for its trigger. An added entry keeps it from wrapping.
        entries = [*keys, keys[-1]]
        for entry, key in enumerate(entries):
            image, plane = divmod(places[key], PLANES)
            options = ALL_LEDS | (WAITS if entry else 0)
            timing = SHORTEST_US.to_bytes(3, "little") + bytes([options]) + bytes(4)
            self._tell(Command.ENTRY, struct.pack("<H8sH", entry, timing, image | plane << 11))
        self._tell(Command.TABLE, struct.pack("<HI", len(entries), 0))
        stored = list(distinct.values())
        for first in reversed(range(0, len(stored), PLANES)):
            self._upload(
                first // PLANES, [self._mirrors(pattern) for pattern in stored[first : first + PLANES]]
            )
        self._tell(Command.TRIGGER_IN, struct.pack("<HB", SHORTEST_US, 0))
        self._tell(Command.RUN, bytes([START]))

    def _upload(self, index: int, patterns: list[Mask]) -> None:
        controllers = 2 if self._shape[1] > 1920 else 1
        for side in range(controllers):
            image = encode_image([np.hsplit(pattern, controllers)[side] for pattern in patterns])
            self._tell(Command.IMAGE + 2 * side, struct.pack("<HI", index, len(image)))
            for start in range(0, len(image), CHUNK):
                chunk = image[start : start + CHUNK]
                self._tell(Command.IMAGE + 2 * side + 1, struct.pack("<H", len(chunk)) + chunk)

    def _tell(self, command: int, data: bytes) -> None:
        self._exchange(command, 0, data)

    def _exchange(self, command: int, flags: int, data: bytes = b"") -> bytes:
        self._number = (self._number + 1) % 256
        message = struct.pack("<BBHH", flags | WANTS_REPLY, self._number, len(data) + 2, command) + data
        with advice(PLUG_IN):
            for start in range(0, len(message), REPORT):
                if self._link.write(b"\0" + message[start : start + REPORT].ljust(REPORT, b"\0")) < 0:
                    raise DeviceError(f"it is gone; {PLUG_IN}")
            while (reply := bytes(self._link.read(REPORT, self._timeout_ms))) and reply[1] != self._number:
                pass  # the answer to a command that timed out
        if not reply:
            raise DeviceError(f"it does not answer; {PLUG_IN}")
        if reply[0] & FAILED and command != Command.ERROR:
            code = self._exchange(Command.ERROR, READ)[0]
            raise DeviceError(
                f"command {command:#06x} was answered with error {code} ({ERRORS.get(code, 'unlisted')})"
            )
        return reply[4:]

    def _let_go(self) -> None:
        self._link.close()  # it goes on showing darkness
