"""Decoders of Prophesee's words, in NumPy. `evt_compiled` has the same ones for long files.

Each takes words and the state that the words before them left, and returns a `Decoded`. A copy of the state
is all that a seek needs. Events and triggers that come before the first time word are left out.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = tuple[int, int, int, int]  # the high bits of time (-1: none yet), the time, the row, the column


class Decoded(NamedTuple):
    events: tuple[Array, Array, Array, Array]
    edges: Array  # rows of time, channel, value
    unknown_words: int
    state: State


START: State = (-1, 0, 0, 0)


def _latest(is_set: Array, values: Array, before: int) -> Array:
    """At each word, the value of the last one that set it."""
    return np.concatenate([[before], values])[is_set.cumsum()]


def _unwrapped(stated_us: Array, before_us: int, bits: int) -> Array:
    wraps, low_us = divmod(max(before_us, 0), 1 << bits)
    return stated_us + (wraps + np.cumsum(np.diff(stated_us, prepend=low_us) < -(1 << bits - 1)) << bits)


def decode_evt2(words: Array, state: State) -> Decoded:
    """32 bits: the kind, the low six bits of time, then x and y, or a trigger's channel and value."""
    kind = words >> 28
    is_high = kind == 8
    base_us = _latest(
        is_high, _unwrapped((words[is_high] & 0xFFFFFFF).astype("i8") << 6, state[0], 34), state[0]
    )
    t_us = base_us + (words >> 22 & 63)
    is_event, is_edge = (kind <= 1) & (base_us >= 0), (kind == 10) & (base_us >= 0)
    events, edges = words[is_event], words[is_edge]
    return Decoded(
        (t_us[is_event], events >> 11 & 2047, events & 2047, events >> 28 == 1),
        np.column_stack([t_us[is_edge], edges >> 8 & 31, edges & 1]),
        int(
            np.count_nonzero((kind > 1) & (kind < 14) & ~is_high & (kind != 10))
        ),  # 14, 15: the sensor's reports
        (int(base_us[-1]), 0, 0, 0),
    )


def decode_evt3(words: Array, state: State) -> Decoded:
    """16 bits: the kind, and a value.

    Kinds 8 and 6 set the high and low bits of time, and 0 the row. 2 is one event. 3 sets the polarity and the
    column from which 4 and 5 mark the events among 12 and 8 columns. 10 is a trigger.
    """
    kind, value = words >> 12, (words & 4095).astype(np.int64)
    base_us = _latest(kind == 8, _unwrapped(value[kind == 8] << 12, state[0], 24), state[0])
    sets_time = (kind == 6) | (np.diff(base_us, prepend=state[0]) != 0)  # the high bits are also repeated
    t_us = _latest(sets_time, (base_us + value * (kind == 6))[sets_time], state[1])
    row = _latest(kind == 0, value[kind == 0] & 2047, state[2])
    width = 12 * (kind == 4) + 8 * (kind == 5)
    passed, address = width.cumsum(), (value & 2047) * 2 + (value >> 11)  # a column above its polarity
    column = _latest(kind == 3, (address - 2 * passed)[kind == 3], state[3]) + 2 * passed
    marks = np.where(kind == 2, 1, value & (1 << width) - 1) * (base_us >= 0)
    marked = np.flatnonzero(marks)
    bits = np.flatnonzero(np.unpackbits(marks[marked].astype("<u2").view("u1"), bitorder="little").view(bool))
    at = marked[bits >> 4]
    address = np.where(kind == 2, address, column - 2 * width)[at]
    is_edge = (kind == 10) & (base_us >= 0)
    return Decoded(
        (t_us[at], np.minimum((address >> 1) + (bits & 15), 65535), row[at], address & 1 == 1),
        np.column_stack([t_us[is_edge], value[is_edge] >> 8, value[is_edge] & 1]),
        int(np.bincount(kind, minlength=16)[[1, 9, 11, 12, 13]].sum()),
        (int(base_us[-1]), int(t_us[-1]), int(row[-1]), int(column[-1])),
    )


def decode_dat(words: Array, state: State) -> Decoded:
    """64 bits: the polarity, y and x above a time of 32 bits, which wraps and may step back."""
    last_us = int(words[0] & 0xFFFFFFFF) if state == START else state[1]
    t_us = last_us + np.diff(words.astype("i8"), prepend=last_us).astype(np.int32).cumsum(dtype=np.int64)
    events = t_us, words >> 32 & 0x3FFF, words >> 46 & 0x3FFF, words >> 60 != 0
    return Decoded(events, np.empty((0, 3), np.int64), 0, (0, int(t_us[-1]), 0, 0))
