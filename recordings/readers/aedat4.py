"""iniVation's AEDAT4. Its packets are walked here, since no library both seeks and reads a file cut short."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import get_ident
from typing import IO, Any
from xml.etree import ElementTree

import cramjam
import numpy as np
from numpy.typing import NDArray

from evrig.recordings import aedat4_format as layout
from evrig.recordings.aedat4_format import EDGES, FlatTable, FrameField, HeaderField
from evrig.recordings.data import Events, FrameTimes, Triggers, grey
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.parallel import in_parallel
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording

MAX_PACKET_BYTES = 2**28
BLOCK_BYTES = 2**19
DAMAGE = (struct.error, ValueError, KeyError, IndexError, ElementTree.ParseError, cramjam.DecompressionError)


class Aedat4Recording(BlockRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with self._open() as file:
            if file.read(len(layout.SIGNATURE)) != layout.SIGNATURE:
                raise BadInput(f"{path} is not an AEDAT4 file")
            header = FlatTable(file.read(min(struct.unpack("<I", file.read(4))[0], 2**26)), 0)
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
    ) -> Iterator[FlatTable]:
        """Each is valid until the next is taken."""
        room = _room()
        for position, size in self._packets.get(kind, [])[first:stop]:
            file.seek(position)
            yield self._table(file.read(size), kind, room)

    def _table(self, data: Any, kind: str, room: NDArray[np.uint8]) -> FlatTable:
        if self._compression != layout.NO_COMPRESSION:
            codec = cramjam.lz4 if self._compression <= layout.LZ4_HIGH else cramjam.zstd
            data = room.data[: codec.decompress_into(data, room)]
        if data[8:12] != kind.encode():
            raise ValueError(f"a packet of its {kind} stream is of another kind")
        return FlatTable(data, 4)

    def _blocks(self, cursor: int | None) -> Iterator[tuple[int, Events]]:
        rooms: dict[int, NDArray[np.uint8]] = defaultdict(_room)  # one for each thread

        def decode(block: tuple[int, list[bytes]]) -> tuple[int, Events]:
            room, end = rooms[get_ident()], 0
            for packet in block[1]:  # its rows are moved up to those before
                found = self._table(packet, "EVTS", room[end:]).array(0, "V16").view(np.uint8)
                room[end : end + len(found)], end = found, end + len(found)
            rows = room[:end].view(layout.EVENT)
            return block[0], Events(
                rows["t"].copy(), rows["x"].copy(), rows["y"].copy(), rows["on"].copy() != 0
            )

        with self._open() as file:
            yield from in_parallel(decode, self._event_packets(file, cursor or 0))

    def _event_packets(self, file: IO[bytes], first: int) -> Iterator[tuple[int, list[bytes]]]:
        """In blocks, each with the number of its first packet."""
        packets, size_bytes = [], 0
        for position, size in self._packets.get("EVTS", [])[first:]:
            file.seek(position)
            packets.append(file.read(size))
            if (size_bytes := size_bytes + size) >= BLOCK_BYTES:
                yield first, packets
                first, packets, size_bytes = first + len(packets), [], 0
        yield first, packets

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


def _room() -> NDArray[np.uint8]:
    return np.empty(MAX_PACKET_BYTES, np.uint8)  # only the pages that are written take memory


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
