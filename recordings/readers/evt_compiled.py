"""The decoders of `evt`, compiled. They are up to ten times as fast, once numba has taken 0.4 s to load.

Each counts its words first, which vectorizes, so that no memory is taken and given back unused.
"""

from typing import Any

import numpy as np
from numba import njit

ONE = np.uint64(1)  # an unsigned index spares the check for a negative one


@njit(inline="always")
def _unwrapped(base_us: int, stated_us: int, bits: int) -> int:
    new_us = (max(base_us, 0) >> bits << bits) + stated_us
    return new_us + (1 << bits) if new_us < base_us - (1 << bits - 1) else new_us


@njit(inline="always")
def _count(words: Any, shift: int, kind: int) -> int:
    count = 0
    for place in range(len(words)):
        count += words[place] >> shift == kind
    return count


@njit(inline="always")
def _pixels(count: int) -> Any:
    return np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, np.bool_)


@njit(cache=True, nogil=True)
def decode_evt2(words: Any, state: Any) -> Any:
    base_us, events, triggers, unknown = state[0], np.uint64(0), 0, 0
    t_us, kept = np.empty(len(words), np.int64), np.empty_like(words)
    edges = np.empty((_count(words, 28, 10), 3), np.int64)
    for word in words:
        kind = word >> 28
        if kind <= 1:
            t_us[events], kept[events] = base_us, word
            events += ONE
        elif kind == 8:
            if base_us < 0:
                events, triggers = np.uint64(0), 0
            base_us = _unwrapped(base_us, (word & 0xFFFFFFF) << 6, 34)
        elif kind == 10:
            edges[triggers] = base_us + (word >> 22 & 63), np.int64(word >> 8 & 31), np.int64(word & 1)
            triggers += 1
        else:
            unknown += kind < 14
    count, triggers = (np.int64(events), triggers) if base_us >= 0 else (0, 0)
    x, y, on = _pixels(count)
    for event in range(count):
        word = kept[event]
        t_us[event] += word >> 22 & 63
        x[event], y[event], on[event] = word >> 11 & 2047, word & 2047, word >> 28 != 0
    return (t_us[:count], x, y, on), edges[:triggers], unknown, (base_us, 0, 0, 0)


@njit(cache=True, nogil=True)
def decode_evt3(words: Any, state: Any) -> Any:
    base_us, now_us, row, column = state
    room = 1 + len(words) + 11 * (_count(words, 12, 4) + _count(words, 12, 5))
    t_us, kept = np.empty(room, np.int64), np.empty(room, np.int32)
    edges = np.empty((_count(words, 12, 10), 3), np.int64)
    events, triggers, unknown = np.uint64(0), 0, 0
    for word in words:
        kind, value = np.int64(word >> 12), np.int64(word & 4095)
        if 0b100_0101 >> kind & 1:  # rows, events and times alternate at random, so they share a branch
            row = value & 2047 if kind == 0 else row
            now_us = base_us + value if kind == 6 else now_us
            t_us[events], kept[events] = now_us, row << 17 | (value & 2047) << 1 | value >> 11
            events += np.uint64(kind == 2)
        elif kind == 8:
            if base_us < 0:
                events, triggers = np.uint64(0), 0
            new_us = _unwrapped(base_us, value << 12, 24)
            if new_us != base_us:
                base_us = now_us = new_us
        elif kind == 3:
            column = (value & 2047) << 1 | value >> 11
        elif kind >> 1 == 2:
            width = 12 if kind == 4 else 8
            for bit in range(width):
                t_us[events], kept[events] = now_us, row << 17 | min(column + 2 * bit, 0x1FFFE | column & 1)
                events += np.uint64(value >> bit & 1)
            column += 2 * width
        elif kind == 10:
            edges[triggers] = now_us, value >> 8, value & 1
            triggers += 1
        else:
            unknown += 1 if kind != 7 and kind < 14 else 0
    count, triggers = (np.int64(events), triggers) if base_us >= 0 else (0, 0)
    x, y, on = _pixels(count)
    for event in range(count):
        x[event], y[event], on[event] = kept[event] >> 1 & 0xFFFF, kept[event] >> 17, kept[event] & 1
    return (t_us[:count], x, y, on), edges[:triggers], unknown, (base_us, now_us, row, column)


@njit(cache=True, nogil=True)
def decode_dat(words: Any, state: Any) -> Any:
    last_us: Any = np.int64(words[0]) & 0xFFFFFFFF if state[0] < 0 else state[1]
    t_us, (x, y, on), jumps = np.empty(len(words), np.int64), _pixels(len(words)), 0
    for event in range(len(words)):
        word = np.int64(words[event])
        t_us[event] = last_us + (word - last_us & 0xFFFFFFFF)
        jumps |= word - last_us & 0x80000000
        x[event], y[event], on[event] = word >> 32 & 0x3FFF, word >> 46 & 0x3FFF, word >> 60 != 0
    for event in range(len(words) if jumps else 0):  # time went back, or far ahead: follow it step by step
        last_us += np.int32(np.int64(words[event]) - last_us)
        t_us[event] = last_us
    return (t_us, x, y, on), np.empty((0, 3), np.int64), 0, (0, t_us[-1], 0, 0)
