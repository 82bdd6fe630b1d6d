"""NumPy's npy and npz, read in pieces. Only headers are parsed, so nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.tables import ArrayRecording, Table, rows_missing, table_of

DAMAGE = (
    ValueError,
    TypeError,
    SyntaxError,
    TokenError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


class StoredArray:
    """Slices as an array does, along its long axis. A zip member only seeks forwards cheaply."""

    def __init__(self, open_stream: Callable[[], IO[bytes]], size_bytes: int) -> None:
        self._stream = cache(lambda line: open_stream())
        file = self._stream(0)
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        self.shape, by_column, self.dtype = read_header(file)
        if self.dtype.hasobject:
            raise ValueError(
                "it holds pickled Python objects, which can run code; save plain numbers instead"
            )
        if by_column:
            self.shape = self.shape[::-1]  # the same bytes as the transpose
        self._start = file.tell()
        self._stored_values = (size_bytes - self._start) // max(self.dtype.itemsize, 1)

    def intact(self, rows: int) -> int:
        """How many of a table's `rows` the file holds whole."""
        missing = max(math.prod(self.shape) - self._stored_values, 0)
        per_row = math.prod(self.shape[1:]) if self.shape[0] == rows else 1
        return max(rows - -(-missing // per_row), 0)

    def __getitem__(self, which: Any) -> NDArray[Any]:
        if isinstance(which, tuple):
            lines, length = self.shape
            start, stop = which[1].start, which[1].stop
            return np.array(
                [self._values(line * length + start, stop - start, line) for line in range(lines)]
            )
        width = math.prod(self.shape[1:])
        return self._values(which.start * width, (which.stop - which.start) * width).reshape(
            -1, *self.shape[1:]
        )

    def _values(self, first: int, count: int, line: int = 0) -> NDArray[Any]:
        file = self._stream(line)
        file.seek(self._start + first * self.dtype.itemsize)
        return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype, count)


class NumpyRecording(ArrayRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._dataset = path, options.dataset
        with self._table():
            pass
        super().__init__(path, options, None, self._missing)

    @contextmanager
    def _table(self) -> Iterator[Table]:
        try:
            with ExitStack() as files:
                table, arrays = self._find(self._arrays(files))
                intact = min(array.intact(table.rows) for array in arrays)
                self._missing = rows_missing(self.path, intact, table.rows)
                yield table._replace(rows=intact)
        except BadInput:
            raise
        except (OSError, *DAMAGE) as error:
            raise BadInput(
                f"{self.path} cannot be read as a NumPy {self.path.suffix} file: {error}"
            ) from None

    def _arrays(self, files: ExitStack) -> dict[str, StoredArray]:
        if self.path.suffix.lower() == ".npy":
            return {
                "": StoredArray(lambda: files.enter_context(self.path.open("rb")), self.path.stat().st_size)
            }
        archive = files.enter_context(zipfile.ZipFile(self.path))

        def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
            return files.enter_context(archive.open(member))

        members = {
            member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")
        }
        if self._dataset in members:
            members = {self._dataset: members[self._dataset]}
        return {
            name: StoredArray(partial(open_member, member), member.file_size)
            for name, member in members.items()
        }

    def _find(self, arrays: dict[str, StoredArray]) -> tuple[Table, list[StoredArray]]:
        if len(arrays) > 1 and (table := table_of(arrays)):
            return table, [arrays[name] for name in table.names]
        tables = {name: table for name, array in arrays.items() if (table := table_of({name: array}))}
        if len(tables) > 1:
            raise NeedsOption(
                f"{self.path} holds several tables; give the read option dataset: {', '.join(tables)}"
            )
        for name, table in tables.items():
            return table, [arrays[name]]
        found = ", ".join(f"{name} {array.shape}".strip() for name, array in arrays.items())
        raise BadInput(
            f"{self.path} holds no events (records, N x 4, or arrays t, x, y and p), but {found:.200}"
        )
