"""The layout of iniVation's AEDAT4, shared by its reader and its writer.

After the signature come a header, packets (stream number, size, a compressed FlatBuffer) and a table of the
packets. The numbers here are the places of fields in those FlatBuffers.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.metadata import Metadata, Stored

SIGNATURE = b"#!AER-DAT4.0\r\n"
EVENT = np.dtype({"names": ["t", "x", "y", "on"], "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
NO_COMPRESSION, LZ4, LZ4_HIGH = 0, 1, 2  # higher ones are Zstandard
PIXEL_TYPES = ("u1", "i1", "<u2", "<i2", "<i4", "<f4", "<f8")  # OpenCV's; add 8 for each further colour
# By trigger type: our channel, and whether the edge rises. Channel 0 is the trigger input.
EDGES = {
    0: (4, True),  # timestamp reset
    1: (0, True),
    2: (0, False),
    3: (0, True),
    4: (1, True),  # the camera's own generator
    5: (1, False),
    6: (2, True),  # frame readout
    7: (2, False),
    8: (3, True),  # exposure
    9: (3, False),
}


class HeaderField(IntEnum):
    COMPRESSION = 0
    TABLE_POSITION = 1
    XML = 2


class FrameField(IntEnum):
    TIME = 0
    EXPOSURE_START = 3
    EXPOSURE_END = 4
    FORMAT = 5
    WIDTH = 6
    HEIGHT = 7
    PIXELS = 10
    EXPOSURE = 11


class FlatTable:
    """A FlatBuffers table. Every read is checked against the buffer's end."""

    def __init__(self, data: Any, pointer: int) -> None:
        self._data = data
        self._at = pointer + struct.unpack_from("<I", data, pointer)[0]
        index = self._at - struct.unpack_from("<i", data, self._at)[0]
        fields = min(struct.unpack_from("<H", data, index)[0] // 2 - 2, 16)
        self._offsets = struct.unpack_from(f"<{fields}H", data, index + 4) + (0,) * 16

    def number(self, field: int, kind: str, default: int = 0) -> int:
        offset = self._offsets[field]
        return struct.unpack_from(f"<{kind}", self._data, self._at + offset)[0] if offset else default

    def _vector(self, field: int) -> tuple[int, int]:
        if not self._offsets[field]:
            return 0, 0
        start = self._at + self._offsets[field] + self.number(field, "I")
        return struct.unpack_from("<I", self._data, start)[0], start + 4

    def array(self, field: int, dtype: Any) -> NDArray[Any]:
        return np.frombuffer(self._data, dtype, *self._vector(field))

    def tables(self, field: int) -> Iterator[Self]:
        count, start = self._vector(field)
        return (type(self)(self._data, start + 4 * place) for place in range(count))


class Extras(Stored):
    """What the format has no place for. Our exports keep it in the XML attribute `evrig`."""

    metadata: Metadata = Metadata()
    channels: dict[int, int] = {}  # true channels, by the one they are stored on
