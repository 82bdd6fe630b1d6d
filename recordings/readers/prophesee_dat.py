"""Prophesee's DAT: a text header, two bytes of type and size, then a 32-bit time and address per event."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.blocks import BlockRecording
from evrig.recordings.readers.prophesee_header import cut_short, read_header

PIXEL_EVENT_TYPES = (b"\x00\x08", b"\x0c\x08")
BLOCK_BYTES = 2**19
WRAP_US = 2**32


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
                t_us, address = words & (WRAP_US - 1), (words >> 32).astype(np.uint32)
                if t_us.min() < max(t_us.max(), last_us) - WRAP_US // 2:
                    jumps = np.diff(t_us, prepend=last_us or t_us[0])
                    t_us -= np.cumsum((jumps + WRAP_US // 2) >> 32) << 32
                x, y = address.astype(np.uint16) & 0x3FFF, (address >> 14).astype(np.uint16) & 0x3FFF
                yield (position, last_us), Events(t_us, x, y, address >= 2**28)
                position, last_us = position + len(data), int(t_us[-1])
