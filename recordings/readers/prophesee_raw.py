"""Prophesee's RAW files: EVT3 through evt3, and EVT2."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import evt3
import numpy as np

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording
from evrig.recordings.readers.prophesee_header import Header, cut_short, read_header

BLOCK_BYTES = 2**18


def open_raw(path: Path, options: ReadOptions) -> BlockRecording:
    header = read_header(path)
    # A decoder that is given another encoding returns nonsense, and no error.
    encoding = re.search(r"% (?:evt |format evt)(\d)\.?(\d?)", header.text)
    if encoding is None:
        raise BadInput(f"{path} is not a Prophesee RAW file: no header names its encoding")
    version = f"{encoding[1]}.{encoding[2] or 0}"
    if version not in ("2.0", "3.0"):
        raise BadInput(f"{path} is encoded as EVT{version}; evrig reads EVT2 and EVT3. Save it as HDF5")
    return (Evt2Recording if version == "2.0" else Evt3Recording)(path, header, options)


class _RawRecording(BlockRecording):
    WORD_BYTES: int

    def __init__(self, path: Path, header: Header, options: ReadOptions) -> None:
        self._data_start = header.size_bytes
        self._cut = cut_short(path.stat().st_size - header.size_bytes, self.WORD_BYTES)
        super().__init__(path, options.size or header.sensor_size, self._cut)

    def _bytes(self, first: int) -> Iterator[tuple[int, bytes]]:
        with self.path.open("rb") as file:
            file.seek(self._data_start + first * BLOCK_BYTES)
            yield from zip(count(first), iter(lambda: file.read(BLOCK_BYTES), b""))


class Evt2Recording(_RawRecording):
    WORD_BYTES = 4

    def _decoded(self, block: int = 0, base_us: int = -1) -> Iterator[tuple[Any, Events, Triggers]]:
        from evrig.recordings.readers.evt2 import decode

        for number, data in self._bytes(block):
            events, triggers, next_base_us, unknown = decode(
                np.frombuffer(data, "<u4", len(data) // 4), base_us
            )
            if unknown:
                raise BadInput(
                    f"{self.path} is damaged: {unknown} words near byte {number * BLOCK_BYTES} are not EVT2"
                )
            yield (number, base_us), events, triggers
            base_us = next_base_us

    def _blocks(self, cursor: Any) -> Iterator[tuple[Any, Events]]:
        return (block[:2] for block in self._decoded(*cursor or ()))

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers.join([triggers for _, _, triggers in self._decoded()]).in_time_order()


class _Landmark(NamedTuple):
    block: int
    first_us: int
    looks: tuple[int, int, bytes, bytes]


class Evt3Recording(_RawRecording):
    WORD_BYTES = 2

    def _decoded(self, first: int) -> Iterator[tuple[_Landmark, Events]]:
        decoder = evt3.Decoder()
        for number, data in self._bytes(first):
            found = decoder.feed(data)
            if len(found):
                events = Events(found.t.view(np.int64), found.x, found.y, found.p.view(bool))
                first_us, last_us = int(events.t_us[0]), int(events.t_us[-1])
                looks = len(events), last_us - first_us, events.x[:16].tobytes(), events.y[:16].tobytes()
                yield _Landmark(number, first_us, looks), events

    def _blocks(self, cursor: _Landmark | None) -> Iterator[tuple[_Landmark, Events]]:
        """The decoder's state cannot be set, but the block before restores it, all but the clock's wraps."""
        if cursor is None:
            yield from self._decoded(0)
            return
        for first in (max(cursor.block - 1, 0), 0):
            shift_us = None
            for mark, events in self._decoded(first):
                if mark.block < cursor.block:
                    continue
                if shift_us is None:
                    if (mark.block, mark.looks) != (cursor.block, cursor.looks):
                        break
                    shift_us = cursor.first_us - mark.first_us
                yield mark, Events(events.t_us + shift_us, events.x, events.y, events.on)
            if shift_us is not None:
                return

    @cached_property
    def triggers(self) -> Triggers:
        parts = []
        try:
            for _, edges in evt3.decode_file_batches_with_triggers(str(self.path), BLOCK_BYTES):
                parts.append(Triggers(edges.timestamp, edges.id, edges.value))
        except (OSError, ValueError) as error:
            if not self._cut:
                raise BadInput(f"{self.path} is damaged: {error}") from None
        return Triggers.join(parts).in_time_order()
