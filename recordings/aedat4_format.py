"""The layout of iniVation's AEDAT4, shared by its reader and its writer.

After the signature come a header, packets (stream number, size, a compressed FlatBuffer) and a table of the
packets. The numbers here are the places of fields in those FlatBuffers.
"""

from enum import IntEnum

import numpy as np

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


class Extras(Stored):
    """What the format has no place for. Our exports keep it in the XML attribute `evrig`."""

    metadata: Metadata = Metadata()
    channels: dict[int, int] = {}  # true channels, by the one they are stored on
