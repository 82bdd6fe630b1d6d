"""Prophesee's DAT: a text header, two bytes of type and size, then a 32-bit time and address per event."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording
from evrig.recordings.readers.evt import decode_dat
from evrig.recordings.readers.prophesee_header import cut_short, read_header

PIXEL_EVENT_TYPES = (b"\x00\x08", b"\x0c\x08")
BLOCK_BYTES = 2**19


class DatRecording(BlockRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        header = read_header(path)
        with path.open("rb") as file:
            file.seek(header.size_bytes)
            kind = file.read(2)
        if not header.text or kind not in PIXEL_EVENT_TYPES:
            raise BadInput(f"{path} is not a Prophesee DAT file of pixel events")
        if "% version 2" not in header.text:
            raise BadInput(
                f"{path} does not state DAT version 2, and older ones pack their addresses otherwise"
            )
        self._data_start = header.size_bytes + 2
        problems = cut_short(path.stat().st_size - self._data_start, 8)
        super().__init__(path, options.size or header.sensor_size, problems)

    def _blocks(self, cursor: tuple[int, int] | None) -> Iterator[tuple[tuple[int, int], Events]]:
        position, last_us = cursor or (self._data_start, 0)
        with self.path.open("rb") as file:
            file.seek(position)
            while len(data := file.read(BLOCK_BYTES)) >= 8:
                words = np.frombuffer(data, "<i8", len(data) // 8)
                columns = [np.empty(len(words), dtype) for dtype in Events.DTYPES.values()]
                decode_dat(words, last_us, *columns)
                yield (position, last_us), Events(*columns)
                position, last_us = position + len(data), int(columns[0][-1])
