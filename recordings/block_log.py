"""The append-only, checksummed log that holds a recording until it is sealed. Private and short-lived."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from isal import isal_zlib

SUFFIX = ".log"
_HEAD = struct.Struct("<IQ")  # checksum and length of the body
_BODY = struct.Struct("<BB4q")  # kind, number of parts, four integers


def logs_in(run: Path) -> list[Path]:
    return sorted(run.glob(f"recordings/*{SUFFIX}"))


class Kind(IntEnum):
    METADATA = 1
    EVENT_CHUNK = 2  # a whole HDF5 chunk, which repeats the tails logged since the last one
    EVENT_TAIL = 3  # events that do not fill a chunk yet
    TRIGGERS = 4
    FRAME = 5


class Block(NamedTuple):
    kind: Kind
    parts: Sequence[bytes | memoryview]
    numbers: tuple[int, ...] = ()

    def encode(self) -> bytes:
        numbers = (*self.numbers, 0, 0, 0, 0)[:4]
        lengths = struct.pack(f"<{len(self.parts)}Q", *map(len, self.parts))
        pieces = [_BODY.pack(self.kind, len(self.parts), *numbers), lengths, *self.parts]
        checksum = 0
        for piece in pieces:
            checksum = isal_zlib.crc32(piece, checksum)
        return b"".join([_HEAD.pack(checksum, sum(map(len, pieces))), *pieces])


class LogReader:
    """Yields blocks up to the first that is cut or damaged; `unread_bytes` then says what is left."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.unread_bytes = path.stat().st_size

    def __iter__(self) -> Iterator[Block]:
        with self._path.open("rb") as file:
            while self.unread_bytes >= _HEAD.size:
                checksum, length = _HEAD.unpack(file.read(_HEAD.size))
                if not _BODY.size <= length <= self.unread_bytes - _HEAD.size:
                    return
                body = memoryview(file.read(length))
                if isal_zlib.crc32(body) != checksum:
                    return
                self.unread_bytes -= _HEAD.size + length
                yield _decode(body)


def _decode(body: memoryview) -> Block:
    kind, part_count, *numbers = _BODY.unpack_from(body)
    offset, parts = _BODY.size + 8 * part_count, []
    for length in struct.unpack_from(f"<{part_count}Q", body, _BODY.size):
        parts.append(body[offset : offset + length])
        offset += length
    return Block(Kind(kind), parts, tuple(numbers))
