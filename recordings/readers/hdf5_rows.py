"""The rows of another program's HDF5 dataset: how many are really stored, and quick ways to them."""

import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from evrig.recordings.chunks import unpack
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import ecf
from evrig.recordings.readers.sealed import DAMAGE, MAX_CHUNK_BYTES

SMALLEST_INFLATED_BYTES = 2**13


def filters(dataset: h5py.Dataset) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(place)[0] for place in range(settings.get_nfilters())]


def stored_rows(dataset: h5py.Dataset, rows: int, path: Path, is_cut: bool) -> int:
    """HDF5 makes up zeros for what was declared and never written, so only stored rows count."""
    if dataset.external or dataset.is_virtual:
        raise BadInput(f"{path} keeps {dataset.name} in other files, which evrig does not follow")
    file_bytes, axis = path.stat().st_size, dataset.shape.index(rows)
    if not dataset.chunks:
        missing = max((dataset.id.get_offset() or 0) + dataset.nbytes - file_bytes, 0)
        row_bytes = dataset.dtype.itemsize * math.prod(dataset.shape[axis + 1 :])
        return max(rows + missing // -row_bytes, 0) if dataset.id.get_storage_size() else 0
    if math.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
        raise BadInput(f"{path} declares chunks of over {MAX_CHUNK_BYTES >> 20} MiB in {dataset.name}")
    counts = [-(-side // chunk) for side, chunk in zip(dataset.shape, dataset.chunks, strict=True)]
    if not is_cut and dataset.id.get_num_chunks() == math.prod(counts):
        return rows
    stored: dict[int, int] = defaultdict(int)

    def count(chunk: Any) -> None:
        stored[chunk.chunk_offset[axis]] += chunk.byte_offset + chunk.size <= file_bytes

    with suppress(*DAMAGE):
        dataset.id.chunk_iter(count)
    whole = 0
    while stored[whole] == math.prod(counts) // counts[axis]:
        whole += dataset.chunks[axis]
    return min(whole, rows)


def quickest(dataset: h5py.Dataset) -> Any:
    """The dataset, or a stand-in that inflates with ISA-L: twice as fast, and outside h5py's lock."""
    used, deflate = filters(dataset), h5py.h5z.FILTER_DEFLATE
    shuffled = used == [h5py.h5z.FILTER_SHUFFLE, deflate] and dataset.dtype.kind in "iuf"
    if (
        (used == [deflate] or (shuffled and dataset.dtype.itemsize <= 8))
        and dataset.ndim == 1
        and SMALLEST_INFLATED_BYTES <= dataset.chunks[0] * dataset.dtype.itemsize <= 2**24
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)  # HDF5 would convert nothing
    ):
        return _Inflated(dataset, shuffled)
    return dataset


class _Inflated:
    def __init__(self, dataset: h5py.Dataset, shuffled: bool) -> None:
        self._dataset, self._shuffled, self._size = dataset, shuffled, dataset.chunks[0]
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        starts = range(rows.start - rows.start % self._size, rows.stop, self._size)
        data = b"".join(map(self._chunk, starts))  # NumPy joins records field by field
        return np.frombuffer(data, self.dtype)[rows.start - starts.start : rows.stop - starts.start]

    def _chunk(self, start: int) -> Any:
        skipped_filters, packed = self._dataset.id.read_direct_chunk((start,))
        if skipped_filters:
            return self._dataset[start : start + self._size].tobytes()
        size_bytes = self._size * self.dtype.itemsize
        if self._shuffled:
            return unpack(packed, self.dtype, self._size).data
        if len(data := isal_zlib.decompress(packed, bufsize=size_bytes + 1)) != size_bytes:
            raise ValueError(f"the chunk at row {start} has {len(data)} of {size_bytes} bytes")
        return data


def read_ecf(dataset: h5py.Dataset, start: int, stop: int) -> list[Any]:
    size, parts = dataset.chunks[0], []
    for first in range(start, stop, size):
        skipped_filters, chunk = dataset.id.read_direct_chunk((first,))
        if skipped_filters:
            raw = np.frombuffer(chunk, dataset.dtype)
            events = Events(raw["t"], raw["x"], raw["y"], raw["p"])
        else:
            events = ecf.decode(chunk)
        if len(events) < min(size, stop - first):
            raise ValueError(f"the ECF chunk at event {first} holds {len(events)} of {size} events")
        parts.append(events[: min(size, stop - first)])
    return Events.join(parts).columns()
