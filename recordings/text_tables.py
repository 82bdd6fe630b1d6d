"""Tables of numbers in CSV or text files, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.errors import BadInput

HEAD_BYTES = 2**16  # the table must start within these; also the longest line
BLOCK_BYTES = 2**19
HEAD_LINES = 300
LOST = "\N{REPLACEMENT CHARACTER}"
MAX_ROWS = 20_000_000
COMMENT = re.compile(r"\s*(%|```|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t]))")  # not a spreadsheet's #DIV/0! or ####
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,200 is a thousand to some and a fraction to others


class TextBlock(NamedTuple):
    """Whole lines of a file. Only the last line of the file may lack its end."""

    position: int
    data: bytes


class TextTable:
    """Finds the separator, the decimal mark, the header and the first row of numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            head = file.read(HEAD_BYTES)
        if b"\0" in head:
            raise BadInput(f"{path} is not UTF-8 text; save it as CSV UTF-8")
        stored = head.splitlines(keepends=True)[: -1 if len(head) == HEAD_BYTES else None][:HEAD_LINES]
        lines = _lines(b"".join(stored))
        samples = [line for line in lines if re.search(r"\d", line) and not COMMENT.match(line)]
        sample = samples[len(samples) // 2 :][-2:][0].strip() if samples else ""
        self.separator = next((mark for mark in ";\t," if mark in (sample or "".join(lines))), None)
        rows = [self._cells(line) for line in lines]
        self.width = len(self._cells(sample))
        skipped = next((number for number, row in enumerate(rows) if self._is_data(row)), len(rows))
        self.start = sum(map(len, stored[:skipped]))  # of the first row of numbers
        self.preamble = [line for line in lines[:skipped] if line.strip(",; \t")]
        # Any line above the numbers that is as wide as they are may be the header, a comment too.
        headers = (self._cells(line.lstrip("#% ")) for line in reversed(self.preamble))
        self.headers = [[column_name(cell) for cell in row] for row in headers if len(row) >= self.width]
        self.decimal_comma = self._has_decimal_comma([cell for row in rows[skipped:] for cell in row])

    def _open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise BadInput(f"cannot read {self.path}: {error.strerror}") from None

    def _cells(self, line: str) -> list[str]:
        if COMMENT.match(line):
            return []
        if self.separator is None:
            return [cell.strip('"') for cell in line.split()]
        quoted = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
        cells = [cell.strip() for cell in (next(quoted) if '"' in line else line.split(self.separator))]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _is_data(self, row: list[str]) -> bool:
        numbers = sum(bool(re.fullmatch(r"(?i)[-+]?([.,]?\d[\d\s.,]*(e[-+]?\d+)?|nan|inf)", c)) for c in row)
        return numbers > 0 and (numbers == len(row) or (len(row) >= self.width and 2 * numbers >= len(row)))

    def _has_decimal_comma(self, cells: list[str]) -> bool:
        commas = [cell for cell in cells if re.search(r"\d,\d", cell)]
        points = [cell for cell in cells if re.search(r"\d\.\d", cell)]
        doubtful = commas or (points if self.separator == ";" else [])
        if doubtful and all(map(GROUPED.fullmatch, doubtful)):
            raise BadInput(
                f"{self.path}: {doubtful[0]!r} may be a fraction or have a thousands separator; "
                "save the table with commas between columns, decimal points and no thousands separators"
            )
        return bool(commas)

    def places(self, columns: Sequence[str]) -> list[int]:
        """Where the header has these columns. With no header, the table must hold just them, in order."""
        if not self.width:
            raise BadInput(f"{self.path} holds no rows of numbers")
        for header in self.headers:
            names = [name if name in columns else name.removesuffix("_px") for name in header]
            if twice := [column for column in columns if names.count(column) > 1]:
                raise BadInput(f"{self.path} has two columns named {twice[0]}")
            if set(columns) <= set(names):
                self.width = len(header)
                return [names.index(column) for column in columns]
        if self.width == len(columns) and (self.width == 1 or not self.headers):
            return list(range(self.width))
        found = ", ".join(self.headers[0]) if self.headers else f"{self.width} without names"
        raise BadInput(f"{self.path} needs the columns {', '.join(columns)}, but has {found:.200}")

    def blocks(self, position: int | None = None) -> Iterator[TextBlock]:
        """From the first row of numbers, or from an earlier block's position."""
        position = self.start if position is None else position
        with self._open() as file:
            while file.seek(position) >= 0 and (data := file.read(BLOCK_BYTES)):
                if len(data) == BLOCK_BYTES:
                    end = data.rfind(b"\n", -HEAD_BYTES) + 1 or data.rfind(b"\r", -HEAD_BYTES) + 1
                    if not end:
                        raise BadInput(f"{self.path} has a line of over {HEAD_BYTES} characters")
                    data = data[:end]
                yield TextBlock(position, data)
                position += len(data)

    def numbers(self, block: TextBlock, places: Sequence[int]) -> NDArray[np.float64]:
        lines = _lines(block.data)
        if not self.decimal_comma and any(map(str.strip, lines)):
            with suppress(ValueError):  # the slower way copes with more, and names what it cannot read
                values = np.loadtxt(lines, delimiter=self.separator, comments=None, ndmin=2)
                if values.shape[1] == self.width and np.isfinite(values).all():
                    return values[:, places]
        rows = []
        for line, cells in enumerate(map(self._cells, lines), 1):
            try:
                if len(cells) > self.width:
                    raise ValueError(f": {len(cells)} values in {self.width} columns")
                if cells:
                    rows.append([self._number(cells, place) for place in places])
            except ValueError as error:
                raise BadInput(f"{self.path}, line {self._lines_before(block) + line}{error}") from None
        return np.array(rows, float).reshape(-1, len(places))

    def _lines_before(self, block: TextBlock) -> int:
        earlier = takewhile(lambda other: other.position < block.position, self.blocks(0))
        return sum(len(other.data[: block.position - other.position].splitlines()) for other in earlier)

    def _number(self, cells: list[str], place: int) -> float:
        cell = cells[place] if place < len(cells) else ""
        try:
            value = float(cell.replace(".", "?").replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            value = math.nan
        if math.isfinite(value):
            return value
        mark = " with a decimal comma and no thousands separator" if self.decimal_comma else ""
        cause = f"{cell!r:.40} is not a finite number{mark}" if cell else "the value is missing"
        raise ValueError(f", column {place + 1}: {cause}")


def _lines(data: bytes) -> list[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read().split("\n")


def column_name(text: str) -> str:
    """`Time (µs)` becomes `time_us`. A µ that was not saved as UTF-8 stays as LOST, so that no unit is seen."""
    text = re.sub(r"\?(?=s\b)", LOST, re.sub("[µμ]", "u", text).lower())
    return re.sub(rf"(?:[^\w{LOST}]|_)+", "_", text).strip("_")


def read_numbers(path: Path | str, columns: Sequence[str], max_rows: int = MAX_ROWS) -> NDArray[np.float64]:
    """The named columns (lower case), as finite numbers in at least one row."""
    table = TextTable(Path(path))
    places = table.places(columns)
    parts, rows = [], 0
    for block in table.blocks():
        parts.append(table.numbers(block, places))
        rows += len(parts[-1])
        if rows > max_rows:
            raise BadInput(f"{path} has over {max_rows} rows")
    if not rows:
        raise BadInput(f"{path} holds no rows of numbers")
    return np.concatenate(parts)
