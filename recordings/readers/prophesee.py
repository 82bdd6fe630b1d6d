"""Prophesee's RAW (EVT2, EVT3) and DAT files: a header of text, then words."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.parallel import in_parallel
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers import evt
from evrig.recordings.readers.blocks import WORTH_NUMBA_BYTES, BlockRecording

MAX_HEADER_BYTES = 65536
BLOCK_BYTES = 2**19
WORD_BYTES = {"EVT2": 4, "EVT3": 2, "DAT": 8}
DAT_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")  # their type and size, after the header
MAX_UNKNOWN = 0.01  # of a block's words; newer sensors add a few kinds
SENSOR_SIZES = {
    "imx636": (1280, 720),
    "imx646": (1280, 720),
    "gen4": (1280, 720),
    "gen3": (640, 480),
    "imx637": (640, 512),
    "genx320": (320, 320),
}
NUMPY_SPEED = {
    "EVT3": 2,
    "EVT2": 12,
    "DAT": 24,
}  # how much more it decodes in the time that numba takes to load
Cursor = tuple[int, evt.State]


class PropheseeRecording(BlockRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        with path.open("rb") as file:
            start = file.read(MAX_HEADER_BYTES)
        # Data may begin with "% " too, so a line must be text, and none follows "% end".
        lines = re.match(rb"(?:% (?!end\r?\n)[^\x00-\x08\n]*\n)*(?:% end\r?\n)?", start)
        header = lines.group().decode("latin-1").lower() if lines else ""
        if path.suffix.lower() == ".dat":
            _require_dat(path, header, start[len(header) :][:2])
            self._encoding, self._data_start = "DAT", len(header) + 2
        else:
            self._encoding, self._data_start = _raw_encoding(path, header), len(header)
        word_bytes, problems = WORD_BYTES[self._encoding], []
        if spare := (path.stat().st_size - self._data_start) % word_bytes:  # no length is stated
            problems.append(
                f"cut short: its last word has {spare} of {word_bytes} bytes, and more may be lost"
            )
        super().__init__(path, options.size or _sensor_size(header), problems)

    def _blocks(self, cursor: Cursor | None) -> Iterator[tuple[Cursor, Events]]:
        """A block's state comes from the one before, so threads guess it from that one's end, mostly rightly."""
        decoders: Any = evt
        patience = 1 if "numba" in sys.modules else NUMPY_SPEED[self._encoding]
        if self.path.stat().st_size > patience * WORTH_NUMBA_BYTES:
            decoders = import_module("evrig.recordings.readers.evt_compiled")
        decode = getattr(decoders, f"decode_{self._encoding.lower()}")
        position, state = cursor or (self._data_start, evt.START)
        edges = [np.empty((0, 3), np.int64)]

        def from_a_guess(pair: tuple[evt.Array, evt.Array]) -> tuple[evt.Array, evt.State, evt.Decoded]:
            before, words = pair
            guess = decode(before[-len(before) // 16 :], state)[-1] if len(before) else state
            return words, guess, decode(words, guess)

        for words, guess, decoded in in_parallel(from_a_guess, pairwise(self._words(position))):
            columns, found, unknown_words, next_state = decoded if guess == state else decode(words, state)
            if unknown_words > MAX_UNKNOWN * len(words):
                raise BadInput(
                    f"{self.path} is damaged: the words after byte {position} are not {self._encoding}"
                )
            edges += [found] if len(found) else []
            yield (position, state), Events(*columns)
            position, state = position + words.nbytes, next_state
        if cursor is None:
            self._edges = np.concatenate(edges)

    def _words(self, position: int) -> Iterator[evt.Array]:
        """In blocks, after an empty one."""
        yield np.empty(0)
        word_bytes = WORD_BYTES[self._encoding]
        with self.path.open("rb") as file:
            file.seek(position)
            while len(data := file.read(BLOCK_BYTES)) >= word_bytes:
                yield np.frombuffer(data, f"<u{word_bytes}", len(data) // word_bytes)

    @cached_property
    def triggers(self) -> Triggers:
        _ = self._survey  # that pass collects them
        return Triggers(*self._edges.T).in_time_order()


def _raw_encoding(path: Path, header: str) -> str:
    stated = re.search(r"% (?:evt |format evt)(\d)\.?(\d?)", header)
    if stated is None:
        raise BadInput(f"{path} is not a Prophesee RAW file: no header names its encoding")
    encoding = f"EVT{stated[1]}.{stated[2] or 0}".removesuffix(".0")
    if encoding not in WORD_BYTES:
        raise BadInput(f"{path} is encoded as {encoding}; evrig reads EVT2 and EVT3. Save it as HDF5")
    return encoding


def _require_dat(path: Path, header: str, kind: bytes) -> None:
    if not header or kind not in DAT_PIXEL_EVENTS:
        raise BadInput(f"{path} is not a Prophesee DAT file of pixel events")
    if "% version 2" not in header:
        raise BadInput(f"{path} does not state DAT version 2, and older ones pack their addresses otherwise")


def _sensor_size(header: str) -> tuple[int, int] | None:
    width, height = (re.search(rf"\b{side}[= ](\d{{1,9}})", header) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    if geometry := re.search(r"% geometry (\d{1,9})x(\d{1,9})", header):
        return int(geometry[1]), int(geometry[2])
    names = " ".join(re.findall(r"% (?:plugin|sensor)_name (.*)", header))
    return next((size for sensor, size in SENSOR_SIZES.items() if sensor in names), None)
