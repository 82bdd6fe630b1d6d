"""The layout of the sealed HDF5 file (docs/format.md), written from chunks that are already compressed."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from evrig.recordings.chunks import EVENTS_PER_CHUNK, HDF5_FILTERS
from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.metadata import FORMAT_VERSION, Metadata
from evrig.recordings.readers.sealed import FORMAT


class _Forgiving(io.FileIO):
    """Keeps the first failure to write, and hides it from HDF5, which may crash when it cannot close a file."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error.with_traceback(None)
            return 0


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """A full disk is an ordinary OSError, raised once the file is closed."""
    with _Forgiving(path, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure


class SealedWriter:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        # Attributes get their place at the start, so that a copy that was cut short still finds its events.
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, width=0, height=0, simulated=0)
        file.create_group("events").attrs["on_events"] = 0
        self._columns = [
            file.create_dataset(
                f"events/{name}",
                (0,),
                "u1" if dtype == "?" else dtype,  # h5py stores bool as an enum, which MATLAB reads as text
                maxshape=(None,),
                chunks=(EVENTS_PER_CHUNK,),
                **HDF5_FILTERS,
            ).id
            for name, dtype in Events.DTYPES.items()
        ]
        self.index: list[Sequence[int]] = []
        self._frames = 0

    def add_chunk(self, packed_columns: Sequence[Any], entry: Sequence[int]) -> None:
        """As `pack_events` gives it. Only the last may have less than a chunk's events."""
        start = len(self.index) * EVENTS_PER_CHUNK
        for column, packed in zip(self._columns, packed_columns, strict=True):
            column.set_extent((start + entry[0],))
            column.write_direct_chunk((start,), packed)
        self.index.append(entry)

    def add_frame(self, packed: Any, shape: tuple[int, ...], dtype: DTypeLike = "<u2") -> None:
        if not self._frames:
            self._images = self._file.create_dataset(
                "frames/images",
                (0, *shape),
                dtype,
                maxshape=(None, *shape),
                chunks=(1, *shape),
                **HDF5_FILTERS,
            )
        self._images.id.set_extent((self._frames + 1, *shape))
        self._images.id.write_direct_chunk((self._frames, 0, 0), packed)
        self._frames += 1

    def finish(
        self,
        size: tuple[int, int],
        metadata: Metadata,
        triggers: Triggers,
        numbers: ArrayLike,
        times: FrameTimes,
    ) -> None:
        file, index = self._file, np.array(self.index, np.int64).reshape(-1, 4)
        file["events/chunk_first_us"], file["events/chunk_last_us"] = index[:, 2], index[:, 3]
        file["events"].attrs.modify("on_events", index[:, 1].sum())
        file["triggers/t_us"], file["triggers/channel"] = triggers.t_us, triggers.channel
        file["triggers/rising"] = triggers.rising.view(np.uint8)
        file["frames/number"], file["frames/t_us"] = np.asarray(numbers, np.int64), times.t_us
        file["frames/exposure_us"] = times.exposure_us
        for name, value in (("width", size[0]), ("height", size[1]), ("simulated", int(metadata.simulated))):
            file.attrs.modify(name, value)
        file["metadata"] = metadata.model_dump_json()
