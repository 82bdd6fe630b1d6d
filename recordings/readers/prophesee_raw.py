"""Prophesee's RAW files, in the encodings EVT2 and EVT3."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording
from evrig.recordings.readers.evt import decode_evt2, decode_evt3
from evrig.recordings.readers.prophesee_header import cut_short, read_header

BLOCK_WORDS = 2**16
ENCODINGS = {"2.0": (decode_evt2, 4, 1), "3.0": (decode_evt3, 2, 12)}  # with a word's bytes and most events
NO_TIME_YET = (-1, 0, 0, 0, 0)
MAX_UNKNOWN = 0.01  # of a block's words; newer sensors add a few kinds


class RawRecording(BlockRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        header = read_header(path)
        encoding = re.search(r"% (?:evt |format evt)(\d)\.?(\d?)", header.text)
        if encoding is None:
            raise BadInput(f"{path} is not a Prophesee RAW file: no header names its encoding")
        self._version, self._data_start = f"{encoding[1]}.{encoding[2] or 0}", header.size_bytes
        if self._version not in ENCODINGS:
            raise BadInput(
                f"{path} is encoded as EVT{self._version}; evrig reads EVT2 and EVT3. Save it as HDF5"
            )
        problems = cut_short(path.stat().st_size - header.size_bytes, ENCODINGS[self._version][1])
        super().__init__(path, options.size or header.sensor_size, problems)

    def _decoded(self, cursor: Any) -> Iterator[tuple[Any, Events, Triggers | None]]:
        position, state = cursor or (self._data_start, NO_TIME_YET)
        decode, word_bytes, most_events = ENCODINGS[self._version]
        words, edges = np.empty(BLOCK_WORDS, f"<u{word_bytes}"), np.empty((BLOCK_WORDS, 3), np.int64)
        with self.path.open("rb", buffering=0) as file:
            file.seek(position)
            while count := file.readinto(words.data) // word_bytes:
                room = [np.empty(count * most_events + 1, dtype) for dtype in Events.DTYPES.values()]
                events, triggers, unknown, next_state = decode(words[:count], state, edges, *room)
                if unknown > MAX_UNKNOWN * count:
                    raise BadInput(
                        f"{self.path} is damaged: the words after byte {position} are not EVT{self._version}"
                    )
                for column in room:
                    column.resize(events, refcheck=False)  # gives the rest back without a copy
                if next_state[0] >= 0:
                    found = Triggers(*edges[:triggers].T.copy()) if triggers else None
                    yield (position, state), Events(*room), found
                position, state = position + count * word_bytes, next_state

    def _blocks(self, cursor: Any) -> Iterator[tuple[Any, Events]]:
        return (block[:2] for block in self._decoded(cursor))

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers.join([found for _, _, found in self._decoded(None) if found]).in_time_order()
