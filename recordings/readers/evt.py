"""Decoders of Prophesee's words. Each writes events into columns, and returns where it got to.

The state carries from one block to the next, so a copy of it is all that a seek needs. Events and triggers
that come before the first time word have no time, and are left out.
"""

from typing import Any

import numpy as np
from numba import njit

ONE = np.uint64(1)  # an unsigned index spares the check for a negative one


@njit(cache=True, nogil=True, inline="always")
def _unwrapped(base_us: int, stated_us: int, bits: int) -> int:
    new_us = (max(base_us, 0) >> bits << bits) + stated_us
    return new_us + (1 << bits) if new_us < base_us - (1 << bits - 1) else new_us


@njit(cache=True, nogil=True)
def decode_evt2(words: Any, state: Any, edges: Any, t_us: Any, x: Any, y: Any, on: Any) -> Any:
    """32 bits: the kind, the low six bits of time, then x and y, or a trigger's channel and value."""
    base_us, events, triggers, unknown = state[0], np.uint64(0), 0, 0
    for word in words:
        kind = word >> 28
        if kind <= 1:  # OFF, ON
            t_us[events] = base_us + (word >> 22 & 63)
            x[events], y[events], on[events] = word >> 11 & 2047, word & 2047, kind
            events += ONE
        elif kind == 8:  # the high bits of time
            if base_us < 0:
                events, triggers = np.uint64(0), 0
            base_us = _unwrapped(base_us, (word & 0xFFFFFFF) << 6, 34)
        elif kind == 10:
            edges[triggers] = base_us + (word >> 22 & 63), np.int64(word >> 8 & 31), np.int64(word & 1)
            triggers += 1
        elif kind < 14:  # 14 and 15 are the sensor's own reports
            unknown += 1
    return np.int64(events), triggers, unknown, (base_us, 0, 0, 0, 0)


@njit(cache=True, nogil=True)
def decode_evt3(words: Any, state: Any, edges: Any, t_us: Any, x: Any, y: Any, on: Any) -> Any:
    """16 bits: the kind, and a value that sets time, row or column, or gives up to twelve events."""
    base_us, now_us, row, column, polarity = state
    events, triggers, unknown = np.uint64(0), 0, 0
    for word in words:
        kind, value = word >> 12, np.int64(word & 4095)
        if kind <= 2:  # a row (0) or one event (2). They alternate at random, so neither branches.
            row = row if kind else value & 2047
            t_us[events], x[events], y[events], on[events] = now_us, value & 2047, row, value >> 11
            events += np.uint64(kind >> 1)
            unknown += kind & 1
        elif kind == 6:  # the low bits of time
            now_us = base_us + value
        elif kind == 8:  # the high bits, which are repeated
            if base_us < 0:
                events, triggers = np.uint64(0), 0
            new_us = _unwrapped(base_us, value << 12, 24)
            if new_us != base_us:
                base_us = now_us = new_us
        elif kind == 3:  # where vectors start
            column, polarity = value & 2047, value >> 11
        elif kind <= 5:  # a vector of 12 or 8 columns
            width = 12 if kind == 4 else 8
            for bit in range(width):
                t_us[events], x[events], y[events], on[events] = (
                    now_us,
                    min(column + bit, 65535),
                    row,
                    polarity,
                )
                events += np.uint64(value >> bit & 1)
            column += width
        elif kind == 10:
            edges[triggers] = now_us, value >> 8, value & 1
            triggers += 1
        elif kind != 7 and kind < 14:  # 7, 14 and 15 are the sensor's own reports
            unknown += 1
    return np.int64(events), triggers, unknown, (base_us, now_us, row, column, polarity)


@njit(cache=True, nogil=True)
def decode_dat(words: Any, last_us: Any, t_us: Any, x: Any, y: Any, on: Any) -> None:
    """64 bits: the polarity, y and x above a time of 32 bits, which wraps."""
    last_us = last_us or words[0] & 0xFFFFFFFF
    jumps = 0
    for event in range(len(t_us)):
        t_us[event] = last_us + ((words[event] - last_us) & 0xFFFFFFFF)
        jumps |= (words[event] - last_us) & 0x80000000
        address = words[event] >> 32
        x[event], y[event], on[event] = address & 0x3FFF, address >> 14 & 0x3FFF, address >> 28 != 0
    for event in range(len(t_us) if jumps else 0):  # time went back, or far ahead: follow it step by step
        last_us += np.int32(words[event] - last_us)
        t_us[event] = last_us
