"""A fast path for the usual event text: nothing but plain decimals. All else is left to `text_tables`."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

NEWLINE, MINUS, POINT, ZERO = b"\n-.0"
MAX_DIGITS = 18
TENS = 10.0 ** np.arange(MAX_DIGITS + 1)


def plain_numbers(text: str, separator: str | None, width: int) -> NDArray[np.float64] | None:
    """[column, row], or None unless each line is `width` numbers with one separator between them."""
    data = np.frombuffer(text.encode(), np.uint8)
    if not text.endswith("\n"):
        return None
    columns = np.empty((width, np.count_nonzero(data == NEWLINE)))
    return columns if _parse(data, ord(separator or " "), columns) else None


@njit(cache=True, nogil=True)
def _digits(data: Any, at: Any) -> Any:
    value, start = np.int64(0), at
    while data[at] >= ZERO and data[at] <= ZERO + 9:
        value, at = value * 10 + (np.int64(data[at]) - ZERO), at + np.uint64(1)
    return value, np.int64(at - start), at


@njit(cache=True, nogil=True)
def _parse(data: Any, separator: int, columns: Any) -> bool:
    """No read passes the last line's end, since only the last column may be followed by one."""
    at, (width, rows) = np.uint64(0), columns.shape
    for row in range(rows):
        for column in range(width):
            negative = data[at] == MINUS
            whole, count, at = _digits(data, at + np.uint64(negative))
            value = float(whole)
            if data[at] == POINT:
                fraction, decimals, at = _digits(data, at + np.uint64(1))
                if decimals > MAX_DIGITS:
                    return False
                value += fraction / TENS[decimals]
            if not 0 < count <= MAX_DIGITS or data[at] != (NEWLINE if column == width - 1 else separator):
                return False
            columns[column, row] = -value if negative else value
            at += np.uint64(1)
    return True
