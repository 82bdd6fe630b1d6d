"""evrig's own sealed HDF5 file (docs/format.md)."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from evrig.recordings.chunks import unpack
from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import FORMAT_VERSION, Metadata
from evrig.recordings.parallel import WORTH_A_THREAD, in_parallel
from evrig.recordings.recording import MAX_FRAME_SIDE, EventCounts, Recording

FORMAT = "evrig recording"
MAX_CHUNK_BYTES = 2**29
DAMAGE: Any = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError, isal_zlib.error)


class SealedRecording(Recording):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise BadInput(f"{path} is an HDF5 file, but not an evrig recording")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise BadInput(f"{path} has format version {file.attrs['format_version']}; update evrig")
            metadata = Metadata.model_validate_json(file["metadata"][()])
            if not len(file["events/t_us"]):
                self.MAX_SIDE = MAX_FRAME_SIDE
            super().__init__(path, int(file.attrs["width"]), int(file.attrs["height"]), metadata)
            self._first_us = self._read_whole(file["events/chunk_first_us"])
            self._last_us = self._read_whole(file["events/chunk_last_us"])
            self._totals = len(file["events/t_us"]), int(file["events"].attrs["on_events"])

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        # It never changes, and network shares refuse locks.
        with h5py.File(self.path, "r", locking=False) as file:
            try:
                yield file
            except BadInput:
                raise
            except DAMAGE as error:
                raise BadInput(f"{self.path} is damaged: {error}") from None

    def _read_whole(self, dataset: h5py.Dataset) -> NDArray[Any]:
        if dataset.nbytes > self.path.stat().st_size:
            raise ValueError(f"{dataset.name} is declared larger than the file")
        return dataset[:]

    @cached_property
    def counts(self) -> EventCounts:
        if not len(self._first_us):
            return EventCounts()
        return EventCounts(*self._totals, int(self._first_us.min()), int(self._last_us.max()))

    @cached_property
    def triggers(self) -> Triggers:
        with self._open() as file:
            return Triggers(*(self._read_whole(file["triggers"][name]) for name in Triggers.DTYPES))

    @cached_property
    def frame_times(self) -> FrameTimes:
        with self._open() as file:
            return FrameTimes(*(self._read_whole(file["frames"][name]) for name in FrameTimes.DTYPES))

    @cached_property
    def frame_numbers(self) -> NDArray[np.int64]:
        with self._open() as file:
            return self._read_whole(file["frames/number"])

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        with self._open() as file:
            columns = [file["events"][name] for name in Events.DTYPES]
            size = columns[0].chunks[0]

            def read(start: int) -> Events:
                events = Events(*(self._read_chunk(column, (start,), size) for column in columns))
                return events[: self._totals[0] - start]

            wanted = np.flatnonzero((self._last_us >= start_us) & (self._first_us < stop_us))
            yield from in_parallel(read, (wanted * size).tolist())

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        if first >= stop:
            return
        with self._open() as file:
            images = file["frames/images"]
            _, height, width = images.shape

            def read(index: int) -> NDArray[Any]:
                return self._read_chunk(images, (index, 0, 0), height * width).reshape(height, width)

            yield from (in_parallel if height * width >= WORTH_A_THREAD else map)(read, range(first, stop))

    def _read_chunk(self, dataset: h5py.Dataset, offset: tuple[int, ...], size: int) -> NDArray[Any]:
        if size * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
            raise ValueError(f"{dataset.name} declares chunks of {size} values")
        try:
            return unpack(dataset.id.read_direct_chunk(offset)[1], dataset.dtype, size)
        except DAMAGE as error:
            raise BadInput(f"{self.path} is damaged in {dataset.name} at {offset[0]}: {error}") from None
