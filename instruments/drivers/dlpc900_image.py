"""Up to 24 binary patterns as one image in the DLPC900's enhanced run-length code."""

import struct
from collections.abc import Sequence

import numpy as np

from evrig.recordings.rois import Mask

PLANES = 24
HEADER = struct.Struct("<4sHHI8s4sBBB21x")
ENHANCED_RLE = 2
END_OF_IMAGE = b"\x00\x01\x00"


def encode_image(patterns: Sequence[Mask]) -> bytes:
    height, width = patterns[0].shape
    pixels = np.zeros((height, width), np.uint32)
    for plane, pattern in enumerate(patterns):
        pixels |= pattern.astype(np.uint32) << plane
    changes = np.ones((height, width), bool)
    changes[:, 1:] = pixels[:, 1:] != pixels[:, :-1]
    starts = np.flatnonzero(changes)
    lengths, values = np.diff(starts, append=pixels.size), pixels.ravel()[starts]

    # Each run as a count of one or two bytes, three bytes of pixel, and the two zeros that end a row.
    long, ends_row = lengths >= 128, (starts + lengths) % width == 0
    runs = np.zeros((len(starts), 7), np.uint8)
    runs[:, 0], runs[:, 1] = lengths & 0x7F | long << 7, lengths >> 7
    runs[:, 2:5] = values.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:]
    used = np.ones(runs.shape, bool)
    used[:, 1], used[:, 5], used[:, 6] = long, ends_row, ends_row
    body = runs[used].tobytes() + END_OF_IMAGE
    body += bytes(-len(body) % 4)
    return HEADER.pack(b"Spld", width, height, len(body), b"\xff" * 8, bytes(4), 0, ENHANCED_RLE, 1) + body
