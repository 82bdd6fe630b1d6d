"""Metavision's ECF compression of HDF5 chunks (filter 36559), decoded without its plug-in.

A chunk holds a 32-bit word (count << 2 | layout), a 64-bit first time, runs of times, and then the pixels
in one of three layouts. Runs and masks may reach past the count; the surplus is padding.
"""

from typing import Any

import numpy as np
from numba import njit

from evrig.recordings.data import Events

FILTER = 36559
MAX_EVENTS = 65535


def decode(chunk: bytes) -> Events:
    """Raises ValueError for a damaged chunk."""
    word = int.from_bytes(chunk[:4], "little")
    if word >> 2 > MAX_EVENTS:
        raise ValueError(f"an ECF chunk declares {word >> 2} events")
    columns = [np.empty(word >> 2, dtype) for dtype in Events.DTYPES.values()]
    first_us = int.from_bytes(chunk[4:12], "little", signed=True)
    try:
        _decode(np.frombuffer(chunk, np.uint8), word & 3, first_us, *columns)
    except IndexError:
        raise ValueError("an ECF chunk ends before its events do") from None
    return Events(*columns)


@njit(cache=True, boundscheck=True, nogil=True)
def _decode(data: Any, layout: int, first_us: int, t_us: Any, x: Any, y: Any, on: Any) -> None:
    at = _times(data, 12, first_us, t_us)
    if layout & 2:
        _packed(data, at, 24, x, y, on)
        return
    at = _runs(data, at, 2, 5, y)
    if layout & 1:
        _packed(data, at, 12, x, y, on)
    else:
        _runs(data, _masked_columns(data, at, x), 1, 7, on)


@njit(inline="always")
def _word(data: Any, at: int, size: int) -> Any:
    value = np.int64(data[at])
    for place in range(1, size):
        value |= np.int64(data[at + place]) << 8 * place
    return value


@njit(cache=True, boundscheck=True)
def _times(data: Any, at: int, time_us: int, t_us: Any) -> int:
    """A byte is a step and a run length. Step 15 marks a hexadecimal digit of a long step, lowest first."""
    done = digits = 0
    while done < len(t_us):
        step, run = divmod(_word(data, at, 1), 16)
        at += 1
        if step == 15:
            time_us += run << min(4 * digits, 60)
            digits += 1
            continue
        if run == 15:
            run, at = _word(data, at, 2), at + 2
        time_us, digits = time_us + step, 0
        for place in range(done, min(done + run, len(t_us))):
            t_us[place] = time_us
        done += run
    return at


@njit(cache=True, boundscheck=True)
def _runs(data: Any, at: int, word_bytes: int, run_bits: int, values: Any) -> int:
    """A word is a value above a run length. The longest length means that the true one follows."""
    done, longest = 0, (1 << run_bits) - 1
    while done < len(values):
        word, at = _word(data, at, word_bytes), at + word_bytes
        run = word & longest
        if run == longest:
            run, at = _word(data, at, 2), at + 2
        for place in range(done, min(done + run, len(values))):
            values[place] = word >> run_bits
        done += run
    return at


@njit(cache=True, boundscheck=True)
def _masked_columns(data: Any, at: int, x: Any) -> int:
    """A word is a column above five bits that say which of the next five columns follow it."""
    done = 0
    while done < len(x):
        word, at = _word(data, at, 2), at + 2
        for step in range(6):
            if (word | 32) >> (5 - step) & 1 and done < len(x):
                x[done] = (word >> 5) + step
                done += 1
    return at


@njit(cache=True, boundscheck=True)
def _packed(data: Any, at: int, bits: int, x: Any, y: Any, on: Any) -> None:
    """Four values of 12 bits (x, polarity) or 24 bits (y, x, polarity) share three words."""
    third = bits // 3
    size = third // 2
    for first in range(0, len(x), 4):
        a, b, c = _word(data, at, size), _word(data, at + size, size), _word(data, at + 2 * size, size)
        at += 3 * size
        values = (
            a >> third,
            a % (1 << third) | b >> 2 * third << third,
            b % (1 << 2 * third) | c >> bits << 2 * third,
            c % (1 << bits),
        )
        for place in range(first, min(first + 4, len(x))):
            value = values[place - first]
            x[place], on[place] = value >> 1 & 2047, value & 1
            if bits == 24:
                y[place] = value >> 12 & 2047
