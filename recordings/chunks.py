"""HDF5's own shuffle and deflate filters, done outside HDF5, whose zlib is slow and holds h5py's lock.

Shuffling makes a plane of each byte of the values, and most planes are constant, noise, or 0 to 2 at random.
Searching those for repeats gains little, so they become deflate blocks (RFC 1951) directly, and ISA-L
compresses the rest. Any zlib reads the result.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import DTypeLike, NDArray

from evrig.recordings.data import Events

EVENTS_PER_CHUNK = 2**16
HDF5_FILTERS: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 1}
SAMPLE_BYTES = 4096
WORTH_SEARCHING = 0.15  # bytes saved for each value
ADLER_MODULUS = 65521
STORED_BYTES = 2**15  # in one block
ZLIB_HEADER, LAST_BLOCK = b"\x78\x01", b"\x03\x00"
# Opens a block whose codes for 0, 1, 2 and its end have two bits each, and stops on a whole byte.
TWO_BIT_HEADER = bytes.fromhex("04e10109000000802054ff47a7")
TWO_BIT_END = b"\x03\x00\x00\xff\xff"  # that end code, then an empty stored block to reach a whole byte


def even_chunks(chunks: Iterable[Events], size: int = EVENTS_PER_CHUNK) -> Iterator[Events]:
    """Only the last may be shorter."""
    waiting: list[Events] = []
    room = size
    for events in chunks:
        while len(events) >= room:
            yield Events.join([*waiting, events[:room]])
            events, waiting, room = events[room:], [], size
        waiting.append(events)
        room -= len(events)
    if room < size:
        yield Events.join(waiting)


def pack_events(events: Events, size: int = EVENTS_PER_CHUNK) -> tuple[list[bytes], tuple[int, ...]]:
    """A chunk for each column, and their entry in the index: events, ON events, first and last time."""
    entry = len(events), int(np.count_nonzero(events.on)), int(events.t_us.min()), int(events.t_us.max())
    return [pack(column, size) for column in events.columns()], entry


def pack(values: NDArray[Any], size: int = 0) -> bytes:
    """One or more values as a chunk. HDF5 has no short chunks, so the last value is repeated up to `size`."""
    values = np.ascontiguousarray(values).reshape(-1).view(f"<u{values.itemsize}")
    if len(values) < size:
        values = np.pad(values, (0, size - len(values)), "edge")
    varying_bits = int(values.min() ^ values.max())  # none above the highest of these
    narrow = values.astype(np.min_scalar_type(varying_bits), copy=False)
    pieces: list[Any] = [ZLIB_HEADER]
    checksum = 1
    for shift in range(0, 8 * values.itemsize, 8):
        if varying_bits >> shift:
            plane = (narrow >> shift if shift else narrow).astype(np.uint8, copy=False)
            pieces += _blocks(plane)
            checksum = isal_zlib.adler32(plane.data, checksum)
        else:
            value = int(values[0]) >> shift & 255
            pieces += _constant_blocks(value, len(values))
            checksum = _adler32_of_run(value, len(values), checksum)
    return b"".join([*pieces, LAST_BLOCK, checksum.to_bytes(4, "big")])


def _blocks(plane: NDArray[np.uint8]) -> list[Any]:
    """They end on a whole byte and refer to nothing before them, so they can be joined."""
    if len(plane) >= 4 * SAMPLE_BYTES:
        few_values = len(plane) % 4 == 0 and plane.max() <= 2
        sample = plane[: len(plane) // 4 * 4].reshape(4, -1)[:, : SAMPLE_BYTES // 4]
        searched = len(isal_zlib.compress(sample.tobytes(), 1)) / SAMPLE_BYTES
        if searched > (0.25 if few_values else 1) - WORTH_SEARCHING:
            return _two_bit_block(plane) if few_values else _stored_blocks(plane)
    return _searched_blocks(plane)


def _searched_blocks(plane: NDArray[np.uint8]) -> list[Any]:
    deflater = isal_zlib.compressobj(1, wbits=-15)
    return [deflater.compress(plane.data), deflater.flush(isal_zlib.Z_SYNC_FLUSH)]


def _stored_blocks(plane: NDArray[np.uint8]) -> list[Any]:
    pieces: list[Any] = []
    for start in range(0, len(plane), STORED_BYTES):
        part = plane[start : start + STORED_BYTES]
        pieces += [struct.pack("<BHH", 0, len(part), len(part) ^ 0xFFFF), part.data]
    return pieces


def _two_bit_block(plane: NDArray[np.uint8]) -> list[Any]:
    codes = (plane.view("<u4") * 0x01041040 >> 24).astype(np.uint8)  # the product gathers four in one byte
    reversed_codes = (codes & 0x55) * 2 | codes >> 1 & 0x55  # deflate sends a code's high bit first
    return [TWO_BIT_HEADER, reversed_codes.data, TWO_BIT_END]


@lru_cache(256)
def _constant_blocks(value: int, count: int) -> list[Any]:
    return _searched_blocks(np.full(count, value, np.uint8))


def _adler32_of_run(value: int, count: int, checksum: int) -> int:
    high, low = divmod(checksum, 2**16)
    high += count * low + value * count * (count + 1) // 2
    return high % ADLER_MODULUS << 16 | (low + count * value) % ADLER_MODULUS


def unpack(packed: bytes | memoryview, dtype: DTypeLike, size: int) -> NDArray[Any]:
    itemsize = np.dtype(dtype).itemsize
    raw = isal_zlib.decompress(packed, bufsize=max(size * itemsize, 1))
    planes = np.frombuffer(raw, np.uint8).reshape(itemsize, size)
    varying, constant = itemsize, 0
    while varying > 2 and size and planes[varying - 1].min() == planes[varying - 1].max():
        varying -= 1
        constant |= int(planes[varying, 0]) << 8 * varying
    values = planes[varying - 1].astype(f"<u{itemsize}")
    for plane in planes[: varying - 1][::-1]:
        values <<= 8
        values |= plane
    if constant:
        values |= values.dtype.type(constant)
    return values.view(dtype)
