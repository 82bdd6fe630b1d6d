"""AEDAT4 for iniVation's DV. Its own writer takes events singly, and aborts the process on a full disk."""

import heapq
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cramjam
import numpy as np
from flatbuffers import Builder
from numpy.typing import NDArray

from evrig.recordings import aedat4_format as layout
from evrig.recordings.aedat4_format import EDGES, FrameField, HeaderField
from evrig.recordings.chunks import even_chunks
from evrig.recordings.data import Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.parallel import in_parallel
from evrig.recordings.recording import Recording

STREAM_NAMES = {"EVTS": "events", "FRME": "frames", "TRIG": "triggers"}
EVENTS_PER_PACKET = 2**14
TRIGGERS_PER_PACKET = 256
TRIGGER_TYPES = {edge: kind for kind, edge in reversed(EDGES.items())}


class Packet(NamedTuple):
    first_us: int
    last_us: int
    kind: str
    elements: int
    data: bytearray


def write_aedat4(recording: Recording, path: Path) -> None:
    channels = _stored_channels(recording.triggers)
    streams = {"EVTS": recording.shape}
    if recording.frame_count:
        streams["FRME"] = next(recording.images()).shape
    if len(recording.triggers):
        streams["TRIG"] = recording.shape
    extras = layout.Extras(metadata=recording.metadata, channels={to: true for true, to in channels.items()})
    xml, entries = _description(streams, extras), []
    with path.open("wb") as file:
        file.write(_header(xml, -1))
        sources = (
            _event_packets(recording),
            _frame_packets(recording),
            _trigger_packets(recording.triggers, channels),
        )
        packets = heapq.merge(*sources, key=lambda packet: packet.first_us)
        for packet, packed in in_parallel(lambda packet: (packet, _compressed(packet.data)), packets):
            if packet.first_us < 0:
                raise BadInput(
                    f"AEDAT4 holds no times before zero, and {recording.path} has {packet.first_us} µs"
                )
            stream = list(streams).index(packet.kind)
            file.write(struct.pack("<ii", stream, len(packed)))
            entries.append(
                (file.tell(), stream, len(packed), packet.elements, packet.first_us, packet.last_us)
            )
            file.write(packed)
        table_position = file.tell()
        file.write(_compressed(_packet_table(entries)))
        file.seek(0)
        file.write(_header(xml, table_position))


def _compressed(data: bytearray) -> Any:
    return cramjam.lz4.compress(data, level=1)


def _stored_channels(triggers: Triggers) -> dict[int, int]:
    """Channels that AEDAT4 lacks move to free ones, the trigger input first."""
    edges = set(zip(triggers.channel.tolist(), triggers.rising.tolist(), strict=True))
    foreign = sorted({channel for channel, rising in edges if (channel, rising) not in TRIGGER_TYPES})
    free = sorted({0, 1, 2, 3} - {channel for channel, _ in edges})
    if len(foreign) > len(free):
        raise BadInput("AEDAT4 holds triggers on four channels at most; export to .h5")
    return dict(zip(foreign, free, strict=False))


def _description(streams: dict[str, tuple[int, int]], extras: layout.Extras) -> bytes:
    def node(parent: ElementTree.Element, name: str, **attributes: str | int) -> ElementTree.Element:
        child = ElementTree.SubElement(parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/")
        for key, value in attributes.items():
            kind = "int" if isinstance(value, int) else "string"
            ElementTree.SubElement(child, "attr", key=key, type=kind).text = str(value)
        return child

    root = ElementTree.Element("dv", version="2.0")
    outputs = node(root, "outInfo")
    source = "evrig_simulated" if extras.metadata.simulated else "evrig"
    for number, (kind, (height, width)) in enumerate(streams.items()):
        names = {"originalModuleName": "evrig", "originalOutputName": STREAM_NAMES[kind]}
        stream = node(
            outputs,
            str(number),
            compression="LZ4",
            typeIdentifier=kind,
            typeDescription=STREAM_NAMES[kind],
            **names,
        )
        own = {} if number else {"evrig": extras.model_dump_json()}
        node(stream, "info", sizeX=width, sizeY=height, source=source, **own)
    return ElementTree.tostring(root, encoding="utf-8")


def _finished(builder: Builder, kind: str) -> bytearray:
    builder.FinishSizePrefixed(builder.EndObject(), kind.encode())
    return builder.Output()


def _list_of(builder: Builder, vector: int, kind: str) -> bytearray:
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    return _finished(builder, kind)


def _vector_of_tables(builder: Builder, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return builder.EndVector()


def _vector_of_values(builder: Builder, values: NDArray[Any]) -> int:
    builder.StartVector(values.itemsize, len(values), 8)
    builder.head -= values.nbytes
    builder.Bytes[builder.head : builder.head + values.nbytes] = values.view(np.uint8).data
    return builder.EndVector()


def _header(xml: bytes, table_position: int) -> bytes:
    builder = Builder()
    builder.ForceDefaults(True)  # so that it keeps its size when the position is filled in
    text = builder.CreateString(xml)
    builder.StartObject(len(HeaderField))
    builder.PrependInt64Slot(HeaderField.TABLE_POSITION, table_position, -1)
    builder.PrependUOffsetTRelativeSlot(HeaderField.XML, text, 0)
    builder.PrependInt32Slot(HeaderField.COMPRESSION, layout.LZ4, 0)
    return layout.SIGNATURE + _finished(builder, "IOHE")


def _event_packets(recording: Recording) -> Iterator[Packet]:
    for events in even_chunks(recording.events(), EVENTS_PER_PACKET):
        events, rows = events.in_time_order(), np.zeros(len(events), layout.EVENT)
        rows["t"], rows["x"], rows["y"], rows["on"] = events.columns()
        builder = Builder(rows.nbytes + 128)
        data = _list_of(builder, _vector_of_values(builder, rows), "EVTS")
        yield Packet(int(events.t_us[0]), int(events.t_us[-1]), "EVTS", len(events), data)


def _frame_packets(recording: Recording) -> Iterator[Packet]:
    depths = {np.dtype(name): depth for depth, name in enumerate(layout.PIXEL_TYPES)}
    for frame in recording.frames():
        if frame.image.dtype not in depths or max(frame.image.shape) >= 2**15:
            raise BadInput(
                f"AEDAT4 holds no frames of {frame.image.shape} {frame.image.dtype}; export to .h5"
            )
        builder = Builder(frame.image.nbytes + 256)
        pixels = _vector_of_values(builder, frame.image.ravel().view(np.uint8))
        builder.StartObject(max(FrameField) + 1)
        for field in (FrameField.TIME, FrameField.EXPOSURE_START):
            builder.PrependInt64Slot(field, frame.t_us, 0)
        builder.PrependInt64Slot(FrameField.EXPOSURE_END, frame.t_us + frame.exposure_us, 0)
        builder.PrependInt64Slot(FrameField.EXPOSURE, frame.exposure_us, 0)
        builder.PrependUOffsetTRelativeSlot(FrameField.PIXELS, pixels, 0)
        builder.PrependInt16Slot(FrameField.HEIGHT, frame.image.shape[0], 0)
        builder.PrependInt16Slot(FrameField.WIDTH, frame.image.shape[1], 0)
        builder.PrependInt8Slot(FrameField.FORMAT, depths[frame.image.dtype], 0)
        yield Packet(frame.t_us, frame.t_us, "FRME", 1, _finished(builder, "FRME"))


def _trigger_packets(triggers: Triggers, channels: dict[int, int]) -> Iterator[Packet]:
    for start in range(0, len(triggers), TRIGGERS_PER_PACKET):
        part, builder, tables = triggers[start : start + TRIGGERS_PER_PACKET], Builder(), []
        for t_us, channel, rising in np.column_stack(part.columns()).tolist():
            builder.StartObject(2)
            builder.PrependInt64Slot(0, t_us, 0)
            builder.PrependInt8Slot(1, TRIGGER_TYPES[channels.get(channel, channel), rising], 0)
            tables.append(builder.EndObject())
        data = _list_of(builder, _vector_of_tables(builder, tables), "TRIG")
        yield Packet(int(part.t_us.min()), int(part.t_us.max()), "TRIG", len(part), data)


def _packet_table(entries: list[Any]) -> bytearray:
    builder, tables = Builder(), []
    for position, stream, size, *count_and_span in entries:
        builder.StartObject(5)
        builder.PrependInt64Slot(0, position, 0)
        builder.Prep(4, 8)
        builder.PrependInt32(size)
        builder.PrependInt32(stream)
        builder.PrependStructSlot(1, builder.Offset(), 0)
        for field, value in enumerate(count_and_span, 2):
            builder.PrependInt64Slot(field, value, 0)
        tables.append(builder.EndObject())
    return _list_of(builder, _vector_of_tables(builder, tables), "FTAB")
