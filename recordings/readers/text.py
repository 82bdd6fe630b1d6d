"""Events as CSV or text, one to a line."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.parallel import in_parallel
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers import columns
from evrig.recordings.readers.blocks import WORTH_NUMBA_BYTES
from evrig.recordings.readers.tables import TableRecording
from evrig.recordings.sidecar import read_sidecar
from evrig.recordings.text_tables import TextBlock, TextTable

ROUNDED = re.compile(rb"(?<![\d.])\d(?:[.,]\d{1,5})?E\+1[1-9]")


class TextRecording(TableRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        table = self._text = TextTable(path)
        size = self._stated_size()
        if not table.width and read_sidecar(path) is None:
            raise BadInput(f"{path} holds no rows of numbers")
        names = self._names(options)
        first = next(table.blocks(), None)
        if not names and (first is None or table.width < 4):
            raise BadInput(f"{path} is not a table of events: it has no rows of time, x, y and polarity")
        self._cut_line, self._is_long = self._is_cut(), path.stat().st_size > WORTH_NUMBA_BYTES
        if options.columns:
            places = columns.stated_places(options.columns, table.width, path)
        else:
            places = columns.named_places(names) or list(range(table.width))
        head = [np.empty(0)] * table.width  # other columns may hold any text
        for place, column in zip(places, self._numbers(first, places) if first else (), strict=False):
            head[place] = column
        problems = self._settle(path, options, names, head, None)
        rounded = first and ROUNDED.search(first.data[:200])
        if rounded and head[self._places[0]].max(initial=0) >= 1e11:
            raise BadInput(
                f"{path} has times such as {rounded[0].decode()}, which a spreadsheet has rounded to six digits; "
                "use the file as it was before the spreadsheet saved it"
            )
        if self._cut_line:
            problems.append("cut short: its last line is incomplete and is left out, and more may be lost")
        super().__init__(path, options.size or size, problems)

    def _stated_size(self) -> tuple[int, int] | None:
        """A first line of width and height, or Metavision's geometry comment."""
        table = self._text
        first = next(table.blocks(), None)
        line = first.data[:100].decode("utf-8-sig", "replace") if first else ""
        if table.width >= 4 and (size := re.match(r"(\d{1,9})[ ,;\t]+(\d{1,9})[ ,;\t]*[\r\n]", line)):
            assert first
            table.start += len(first.data[:100].splitlines(keepends=True)[0])
        else:
            size = re.search(r"(?i)geometry\W*(\d{1,9})\D(\d{1,9})", "\n".join(table.preamble))
        return (int(size[1]), int(size[2])) if size else None

    def _names(self, options: ReadOptions) -> list[str]:
        table = self._text
        header = next((header for header in table.headers if columns.named_places(header)), [])
        if table.headers and not header and not table.preamble[-1].startswith(("#", "%")):
            if options.columns:
                return table.headers[0][: table.width]  # its time's name may hold the unit
            raise NeedsOption(
                f"{self.path} has the columns {', '.join(table.headers[0]):.200}; events need t, x, y and p. "
                "If they go by other names, give the read option columns, such as columns=t,x,y,p"
            )
        table.width = len(header) or table.width
        return header

    def _is_cut(self) -> bool:
        """A last line without its end is whole, unless it lacks a value or its last value lost digits."""
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - 1000, 0))
            lines = re.split(r"\r\n|\r|\n", file.read().decode("utf-8", "replace"))
        before, last = ([*re.findall(r"[\d.]+", line)] for line in ["", *lines][-2:])
        if not last or len(before) < 4:
            return False
        return len(last) < len(before) or (len(last[-1]) < len(before[-1]) and _less(last[-1], before[-1]))

    def _numbers(self, block: TextBlock, places: list[int]) -> list[columns.Column]:
        table = self._text
        if self._cut_line and not block.data.endswith((b"\n", b"\r")):
            block = block._replace(data=b"".join(block.data.splitlines(keepends=True)[:-1]))
        if self._is_long and not table.decimal_comma:
            from evrig.recordings.readers.plain_numbers import plain_numbers

            if plain := plain_numbers(block.data, table.separator, table.width):
                return [plain[place] for place in places]
        return list(table.numbers(block, places).T)

    def _blocks(self, cursor: int | None) -> Iterator[tuple[int, Events]]:
        def read(block: TextBlock) -> tuple[int, Events]:
            return block.position, columns.to_events(
                self._numbers(block, self._places), self._unit, self.path
            )

        return in_parallel(read, self._text.blocks(cursor))


def _less(cut: str, whole: str) -> bool:
    """Whether a number lost digits; a polarity never does."""
    return max(cut.count("."), whole.count(".")) <= 1 and 1 < float(f"0{whole}") > float(f"0{cut}")
