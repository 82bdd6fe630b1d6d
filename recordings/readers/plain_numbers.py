"""A fast path for long event texts: nothing but plain decimals. All else is left to `text_tables`."""

from typing import Any

import numpy as np
from numba import njit

NEWLINE, RETURN, MINUS, POINT, ZERO = b"\n\r-.0"
MAX_DIGITS = 18
TENS = 10.0 ** np.arange(MAX_DIGITS + 1)
ONE = np.uint64(1)  # an unsigned index spares the check for a negative one


def plain_numbers(lines: bytes, separator: str | None, width: int) -> list[Any] | None:
    """Columns, or None unless each line is `width` numbers with one separator between them."""
    if not lines.endswith(b"\n"):
        return None
    data = np.frombuffer(lines, np.uint8)
    wholes = np.empty((width, np.count_nonzero(data == NEWLINE)), np.int64)
    fractions = np.zeros(wholes.shape if b"." in lines else (width, 0))
    if not _parse(data, ord(separator or " "), wholes, fractions):
        return None
    return [whole + part if part.any() else whole for whole, part in zip(wholes, fractions, strict=True)]


@njit(inline="always")
def _digits(data: Any, at: Any) -> Any:
    value, start = np.int64(0), at
    while data[at] >= ZERO and data[at] <= ZERO + 9:
        value, at = value * 10 + (np.int64(data[at]) - ZERO), at + ONE
    return value, np.int64(at - start), at


@njit(cache=True, nogil=True)
def _parse(data: Any, separator: int, wholes: Any, fractions: Any) -> bool:
    """No read passes the last line's end, since only the last column may be followed by one."""
    at, (width, rows) = np.uint64(0), wholes.shape
    for row in range(rows):
        for column in range(width):
            sign = 1
            if data[at] == MINUS:
                sign, at = -1, at + ONE
            whole, count, at = _digits(data, at)
            wholes[column, row] = sign * whole
            if data[at] == POINT:
                fraction, decimals, at = _digits(data, at + ONE)
                if decimals > MAX_DIGITS:
                    return False
                fractions[column, row] = sign * fraction / TENS[decimals]
            if data[at] == RETURN and column == width - 1:
                at += ONE
            if not 0 < count <= MAX_DIGITS or data[at] != (NEWLINE if column == width - 1 else separator):
                return False
            at += ONE
    return True
