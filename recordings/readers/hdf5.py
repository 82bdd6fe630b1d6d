"""Other programs' HDF5: Metavision's, and the layouts of DSEC, MVSEC, M3ED, v2e and their like."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers import ecf
from evrig.recordings.readers.columns import unit_in
from evrig.recordings.readers.hdf5_rows import filters, quickest, read_ecf, stored_rows
from evrig.recordings.readers.sealed import DAMAGE, FORMAT, SealedRecording
from evrig.recordings.readers.tables import BLOCK_ROWS, ArrayRecording, Table, rows_missing, table_of
from evrig.recordings.recording import Recording

MAX_BLOCK_ROWS = 2**22
MAX_TRIGGERS = 20_000_000


def open_hdf5(path: Path, options: ReadOptions) -> Recording:
    try:
        with h5py.File(path, "r", locking=False) as file:
            ours = str(file.attrs.get("format")) == FORMAT
    except DAMAGE as error:
        declared = re.search(r"truncated file.*stored_eof = (\d+)", str(error))
        if declared is None:
            raise BadInput(f"{path} cannot be read as HDF5: {error}") from None
        return Hdf5Recording(path, options, int(declared[1]))
    return SealedRecording(path) if ours else Hdf5Recording(path, options)


class _Padded(io.FileIO):
    """HDF5 refuses a file that is shorter than it says. This one reads zeros past its cut."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(path)
        self._size = size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(self._size + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        view = np.frombuffer(buffer, np.uint8)
        view[super().readinto(buffer) :] = 0
        return len(view)


class Hdf5Recording(ArrayRecording):
    def __init__(self, path: Path, options: ReadOptions, declared_bytes: int = 0) -> None:
        self.path, self._declared_bytes = path, declared_bytes
        self._cut = (
            f"cut short: it has {path.stat().st_size} of {declared_bytes} bytes" if declared_bytes else ""
        )
        with self._open() as file:
            self._names, table = self._find(file, options.dataset)
            datasets = [file[name] for name in self._names]
            self._rows = min(self._stored_rows(dataset, table.rows) for dataset in datasets)
            problems = rows_missing(path, self._rows, table.rows) + [self._cut] * bool(self._cut)
            self._ecf = ecf.FILTER in filters(datasets[0])
            if datasets[0].chunks:
                chunk_rows = datasets[0].chunks[datasets[0].shape.index(table.rows)]
                self._on_two_cores = not self._ecf  # whose small steps would fight for the GIL
                # Whole chunks, so that none is inflated twice, unless they would strain the memory.
                self._block_rows = min(chunk_rows * max(BLOCK_ROWS // chunk_rows, 1), MAX_BLOCK_ROWS)
            places = [datasets[0], datasets[0].parent, datasets[0].parent.parent, file]
            offset = next((place["t_offset"] for place in places[1:] if "t_offset" in place), None)
            self._offset_us = int(np.ravel(offset[()])[0]) if offset is not None and offset.size == 1 else 0
            unit = _stated_unit(datasets[0]) or ("us" if offset is not None or "CD" in file else None)
            size = next(filter(None, (_stated_size(place.attrs) for place in places)), None)
            simulated = np.array_equal(file.attrs.get("simulated"), 1)
            if str(file.attrs.get("format")) == FORMAT:
                problems.append(
                    "its triggers, frame times and Timeline lay past the cut; only events are read"
                )
        super().__init__(path, options, size, problems, unit)
        self.metadata = self.metadata.model_copy(update={"simulated": simulated})

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        import hdf5plugin  # noqa: F401  registers Blosc, Zstandard and LZ4

        try:
            with ExitStack() as files:
                if self._declared_bytes:
                    padded = files.enter_context(_Padded(self.path, self._declared_bytes))
                    yield files.enter_context(h5py.File(padded, "r"))
                else:
                    yield files.enter_context(h5py.File(self.path, "r", locking=False))
        except BadInput:
            raise
        except DAMAGE as error:
            cause = f"{self._cut}, and lacks what finds its events" if self._cut else f"damaged: {error}"
            raise BadInput(f"{self.path} is {cause}") from None

    def _groups(self, group: h5py.Group, seen: set[Any]) -> Iterator[tuple[str, dict[str, h5py.Dataset]]]:
        """No link is followed, and in a cut file what cannot be opened is passed over."""
        items = {}
        for name in group:
            with suppress(*DAMAGE if self._cut else ()):
                if isinstance(group.get(name, getlink=True), h5py.HardLink):
                    items[name] = group[name]
        yield group.name[1:], {name: item for name, item in items.items() if getattr(item, "shape", None)}
        seen.add(group.id)
        for item in items.values():
            if isinstance(item, h5py.Group) and item.id not in seen:
                with suppress(*DAMAGE if self._cut else ()):
                    yield from self._groups(item, seen)

    def _find(self, file: h5py.File, wanted: str) -> tuple[list[str], Table]:
        groups = dict(self._groups(file, set()))
        found = {}
        for group, datasets in groups.items():
            if len(datasets) > 1 and (table := table_of(datasets)):
                found[group] = [datasets[name].name for name in table.names], table
            for name, dataset in datasets.items():
                place = dataset.name[1:]
                likely = "event" in name.lower() or place == wanted or sum(map(len, groups.values())) == 1
                if likely and (table := table_of({name: dataset})):
                    found[place] = [dataset.name], table
        chosen = [place for place in found if f"/{(wanted or place).strip('/')}/" in f"/{place}/"]
        if not found:
            raise BadInput(f"{self.path} is {self._cut or 'an HDF5 file'}, and holds no table of events")
        if len(chosen) != 1:
            raise NeedsOption(f"{self.path}: give the read option dataset, one of {', '.join(found):.500}")
        return found[chosen[0]]

    @contextmanager
    def _table(self) -> Iterator[Table]:
        with self._open() as file:
            datasets = {name.rpartition("/")[2]: file[name] for name in self._names}
            if self._ecf:
                yield Table(list(Events.DTYPES), self._rows, partial(read_ecf, *datasets.values()))
            elif table := table_of({name: quickest(dataset) for name, dataset in datasets.items()}):
                yield table._replace(rows=self._rows)

    def _stored_rows(self, dataset: h5py.Dataset, rows: int) -> int:
        return stored_rows(dataset, rows, self.path, bool(self._cut))

    @cached_property
    def triggers(self) -> Triggers:
        with suppress(*(BadInput,) if self._cut else ()), self._open() as file:
            dataset = file.get("EXT_TRIGGER/events")
            if dataset is not None and (rows := self._stored_rows(dataset, len(dataset))):
                if rows > MAX_TRIGGERS:
                    raise BadInput(f"{self.path} declares {rows} triggers; up to {MAX_TRIGGERS} are read")
                edges = dataset[:rows]
                return Triggers(edges["t"], edges["id"], edges["p"] > 0).in_time_order()
        return Triggers.empty()


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _stated_unit(times: h5py.Dataset) -> str | None:
    for key in ("unit", "units", "time_unit"):
        if unit := unit_in(_text(times.attrs.get(key, times.file.attrs.get(key, "")))):
            return unit
    return None


def _stated_size(attrs: Any) -> tuple[int, int] | None:
    if geometry := re.fullmatch(r"(\d+)x(\d+)", _text(attrs.get("geometry", ""))):
        return int(geometry[1]), int(geometry[2])
    if "width" in attrs and "height" in attrs:
        return int(np.ravel(attrs["width"])[0]), int(np.ravel(attrs["height"])[0])
    if np.size(attrs.get("sensor_resolution")) == 2:
        height, width = attrs["sensor_resolution"]
        return int(width), int(height)
    return None
