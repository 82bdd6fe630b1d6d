"""iniVation's AEDAT4. Its packets are walked here, since no library both seeks and reads a file cut short."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self
from xml.etree import ElementTree

import cramjam
import numpy as np
from numpy.typing import NDArray

from evrig.recordings import aedat4_format as layout
from evrig.recordings.aedat4_format import EDGES, FrameField, HeaderField
from evrig.recordings.data import Events, FrameTimes, Triggers, grey
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording

MAX_PACKET_BYTES = 2**28
BLOCK_EVENTS = 2**15
DAMAGE = (struct.error, ValueError, KeyError, IndexError, ElementTree.ParseError, cramjam.DecompressionError)


def to_events(batch: Any) -> Events:
    """From dv-processing's EventStore."""
    table = batch.numpy()
    return Events(table["timestamp"], table["x"], table["y"], table["polarity"])


def to_triggers(batch: list[Any]) -> Triggers:
    """From dv-processing's triggers."""
    rows = np.array([(trigger.timestamp, *EDGES[trigger.type.value]) for trigger in batch], np.int64)
    return Triggers(*rows.reshape(-1, 3).T)


class _FlatTable:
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


class Aedat4Recording(BlockRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with self._open() as file:
            if file.read(len(layout.SIGNATURE)) != layout.SIGNATURE:
                raise BadInput(f"{path} is not an AEDAT4 file")
            header = _FlatTable(file.read(min(struct.unpack("<I", file.read(4))[0], 2**26)), 0)
            self._compression = header.number(HeaderField.COMPRESSION, "i")
            streams = _streams(header.array(HeaderField.XML, "u1").tobytes(), options.dataset, path)
            packets, problems = _walk(file, header.number(HeaderField.TABLE_POSITION, "q", -1), path)
            self._packets = {kind: packets.get(int(stream["id"]), []) for kind, stream in streams.items()}
            info = streams.get("EVTS") or streams["FRME"]
            size = int(info["sizeX"]), int(info["sizeY"])
            self._extras = layout.Extras.model_validate_json(info.get("evrig", "{}"))
        metadata = self._extras.metadata
        super().__init__(
            path, size, problems, metadata.model_copy(update={"complete": False}) if problems else metadata
        )

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as file:
                yield file
        except BadInput:
            raise
        except DAMAGE as error:
            raise BadInput(f"{self.path} is damaged or cut short: {error}") from None

    def _tables(
        self, file: IO[bytes], kind: str, first: int = 0, stop: int | None = None
    ) -> Iterator[_FlatTable]:
        """Each is valid until the next is taken."""
        room = np.empty(MAX_PACKET_BYTES, np.uint8)  # only the pages that are written take memory
        codec = cramjam.lz4 if self._compression <= layout.LZ4_HIGH else cramjam.zstd
        for position, size in self._packets.get(kind, [])[first:stop]:
            file.seek(position)
            data: Any = file.read(size)
            if self._compression != layout.NO_COMPRESSION:
                data = room.data[: codec.decompress_into(data, room)]
            if data[8:12] != kind.encode():
                raise ValueError(f"the packet at byte {position} is not of its stream's kind")
            yield _FlatTable(data, 4)

    def _blocks(self, cursor: int | None) -> Iterator[tuple[int, Events]]:
        first, parts, count = cursor or 0, [], 0
        with self._open() as file:
            for number, packet in enumerate(self._tables(file, "EVTS", first), first + 1):
                rows = packet.array(0, layout.EVENT)
                parts.append([rows[name].copy() for name in ("t", "x", "y", "on")])
                count += len(rows)
                if count >= BLOCK_EVENTS or number == len(self._packets["EVTS"]):
                    yield (
                        first,
                        Events(
                            *(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True)))
                        ),
                    )
                    first, parts, count = number, [], 0

    @cached_property
    def triggers(self) -> Triggers:
        rows = []
        with self._open() as file:
            for trigger in (trigger for packet in self._tables(file, "TRIG") for trigger in packet.tables(0)):
                channel, rising = EDGES[trigger.number(1, "b")]
                rows.append((trigger.number(0, "q"), self._extras.channels.get(channel, channel), rising))
        return Triggers(*np.array(rows, np.int64).reshape(-1, 3).T).in_time_order()

    @property
    def frame_count(self) -> int:
        return len(self._packets.get("FRME", []))

    @cached_property
    def frame_times(self) -> FrameTimes:
        rows = []
        with self._open() as file:
            for frame in self._tables(file, "FRME"):
                start_us, end_us = (
                    frame.number(f, "q") for f in (FrameField.EXPOSURE_START, FrameField.EXPOSURE_END)
                )
                # Older files give the exposure's two ends, and a time that may be its middle.
                stated = frame.number(FrameField.TIME, "q"), frame.number(FrameField.EXPOSURE, "q")
                rows.append((start_us, max(end_us - start_us, 0)) if start_us and not stated[1] else stated)
        return FrameTimes(*np.array(rows, np.int64).reshape(-1, 2).T)

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        with self._open() as file:
            for frame in self._tables(file, "FRME", first, stop):
                colours, depth = divmod(frame.number(FrameField.FORMAT, "B"), 8)
                shape = frame.number(FrameField.HEIGHT, "H"), frame.number(FrameField.WIDTH, "H"), colours + 1
                yield grey(
                    frame.array(FrameField.PIXELS, "u1").copy().view(layout.PIXEL_TYPES[depth]).reshape(shape)
                )


def _streams(xml: bytes, camera: str, path: Path) -> dict[str, dict[str, str]]:
    """The attributes of one camera's first stream of each kind."""
    streams = [
        {attr.get("key", ""): attr.text or "" for attr in node.iter("attr")} | {"id": node.get("name", "")}
        for node in ElementTree.fromstring(xml).findall("node[@name='outInfo']/node")
    ]
    of_events = [stream for stream in streams if stream["typeIdentifier"] == "EVTS"]
    chosen = [stream for stream in of_events if camera in ("", stream["id"], stream.get("source"))]
    if of_events and len(chosen) != 1:
        choices = ", ".join(f"{stream['id']} ({stream.get('source')})" for stream in of_events)
        raise NeedsOption(f"{path}: give the read option dataset, one of the event streams {choices}")
    if len(of_events) > 1:
        streams = chosen + [stream for stream in streams if stream.get("source") == chosen[0].get("source")]
    by_kind = {stream["typeIdentifier"]: stream for stream in reversed(streams)}
    if not by_kind.keys() & {"EVTS", "FRME"}:
        raise BadInput(f"{path} holds neither events nor frames")
    return by_kind


def _walk(
    file: IO[bytes], table_position: int, path: Path
) -> tuple[dict[int, list[tuple[int, int]]], list[str]]:
    """The position and size of each stream's whole packets, and what is missing."""
    packets: dict[int, list[tuple[int, int]]] = {}
    position, file_bytes = file.tell(), path.stat().st_size
    end = min(table_position, file_bytes) if table_position >= 0 else file_bytes
    while position + 8 <= end:
        file.seek(position)
        stream, size = struct.unpack("<iI", file.read(8))
        if not 0 < size <= min(MAX_PACKET_BYTES, end - position - 8):
            break
        packets.setdefault(stream, []).append((position + 8, size))
        position += 8 + size
    if table_position < 0:
        return packets, [
            f"cut short: it was never closed; its last {end - position} bytes are no whole packet"
        ]
    if position != table_position:
        return packets, [
            f"cut short or damaged: {table_position - position} of {table_position} bytes are missing"
        ]
    return packets, []
