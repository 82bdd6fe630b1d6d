"""Events as rows of a table, wherever it is kept."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.parallel import in_parallel
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers import columns
from evrig.recordings.readers.blocks import BlockRecording
from evrig.recordings.readers.columns import Column
from evrig.recordings.sidecar import read_sidecar
from evrig.recordings.text_tables import LOST

BLOCK_ROWS = 2**16
MAX_COLUMNS = 16
METAVISION_NAMES = ["x", "y", "p", "t"]


class TableRecording(BlockRecording):
    """Settles the columns and the time unit, and takes up the sidecar of our own exports."""

    def _settle(
        self, path: Path, options: ReadOptions, names: Sequence[str], head: Sequence[Column], unit: str | None
    ) -> list[str]:
        """Returns a note on each thing that had to be taken from the values in `head`."""
        notes = []
        if options.columns:
            self._places = columns.stated_places(options.columns, len(head), path)
        elif named := columns.named_places(names):
            self._places = named
        else:
            self._places, note = columns.likely_places(head, path)
            notes.append(note)
        time_name = names[self._places[0]] if names else ""
        if LOST in time_name and not options.time_unit:
            raise NeedsOption(
                f"{path} is not UTF-8, so the unit in {time_name} cannot be read; give the read option time_unit"
            )
        unit = options.time_unit or columns.unit_in(time_name) or unit
        if unit is None:
            unit, note = columns.likely_unit(path, *(head[place] for place in self._places[:3]))
            notes.append(note)
        self._unit = unit
        return notes

    def __init__(self, path: Path, size: tuple[int, int] | None, problems: list[str]) -> None:
        sidecar = self._sidecar = read_sidecar(path)
        if sidecar is None:
            super().__init__(path, size, problems)
            return
        metadata, found_bytes = sidecar.metadata, path.stat().st_size
        if found_bytes != sidecar.table_bytes:
            problems.append(f"it has {found_bytes} bytes, but was exported with {sidecar.table_bytes}")
            metadata = metadata.model_copy(update={"complete": False})  # so it ends where its events do
        super().__init__(path, size or (sidecar.width, sidecar.height), problems, metadata)

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers(*np.array(self._sidecar.triggers if self._sidecar else [], np.int64).reshape(-1, 3).T)


class Table(NamedTuple):
    names: list[str]  # none in a plain N x 4 array
    rows: int
    read: Callable[[int, int], list[Column]]


def table_of(arrays: Mapping[str, Any]) -> Table | None:
    """Of one array of records, one N x 4 or 4 x N array, or arrays named as the four columns."""
    if named := columns.named_places(list(arrays)):
        names = [list(arrays)[place] for place in named]
        parts = [arrays[name] for name in names]
        if all(part.shape and part.shape[1:] in ((), (1,)) and part.dtype.kind in "biuf" for part in parts):
            if len({part.shape[0] for part in parts}) > 1:
                raise ValueError(f"the columns {', '.join(names)} differ in length")
            return Table(names, parts[0].shape[0], lambda a, b: [part[a:b].reshape(-1) for part in parts])
    if len(arrays) != 1:
        return None
    (array,) = arrays.values()
    fields = [name for name in array.dtype.names or () if array.dtype[name].kind in "biuf"]
    if len(fields) >= 4 and len(array.shape) == 1 and array.dtype.itemsize <= 8 * MAX_COLUMNS:
        return Table(fields, array.shape[0], lambda a, b: list(map(array[a:b].__getitem__, fields)))
    if len(array.shape) == 2 and array.dtype.kind in "iuf":
        if 4 <= array.shape[1] <= MAX_COLUMNS:
            return Table([], array.shape[0], lambda a, b: list(array[a:b].T))
        if array.shape[0] == 4:
            return Table([], array.shape[1], lambda a, b: list(array[:, a:b]))
    return None


class ArrayRecording(TableRecording):
    _offset_us = 0
    _block_rows = BLOCK_ROWS
    _on_two_cores = False

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        size: tuple[int, int] | None,
        problems: list[str],
        unit: str | None = None,
    ) -> None:
        self.path = path
        with self._table() as table:
            head = table.read(0, min(table.rows, BLOCK_ROWS))
        if table.names == METAVISION_NAMES and head[3].dtype == np.int64 and head[0].dtype == np.uint16:
            unit = unit or "us"
        notes = self._settle(path, options, table.names, head, unit)
        super().__init__(path, options.size or size, problems + notes)

    @abstractmethod
    def _table(self) -> AbstractContextManager[Table]:
        """Open for reading, with its library's errors turned into BadInput."""

    def _blocks(self, cursor: int | None) -> Iterator[tuple[int, Events]]:
        with self._table() as table:

            def read(start: int) -> tuple[int, Events]:
                block = table.read(start, min(start + self._block_rows, table.rows))
                events = columns.to_events([block[place] for place in self._places], self._unit, self.path)
                return start, replace(
                    events, t_us=events.t_us + self._offset_us
                ) if self._offset_us else events

            starts = range(cursor or 0, table.rows, self._block_rows)
            yield from (in_parallel if self._on_two_cores else map)(read, starts)


def rows_missing(path: Path, intact: int, declared: int) -> list[str]:
    if declared and not intact:
        raise BadInput(
            f"{path} is cut short or damaged: none of the {declared} events that it declares is whole"
        )
    return (
        [f"cut short: {declared - intact} of its {declared} events are missing"] if intact < declared else []
    )
