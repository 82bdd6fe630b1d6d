"""Metavision's ECF compression of HDF5 chunks (filter 36559), decoded without its plug-in.

A chunk holds a 32-bit word (count << 2 | layout), a 64-bit first time, runs of times, and then the pixels
in one of three layouts. Runs and masks may reach past the count; the surplus is padding.
"""

from typing import Any

import numpy as np

from evrig.recordings.data import Events

FILTER = 36559
MAX_EVENTS = 65535
DIGIT = 15  # in place of a step of time
ENDS_EARLY = "an ECF chunk ends before its events do"
Array = Any  # NumPy's stubs widen the type at each shift


def decode(chunk: bytes) -> Events:
    """Raises ValueError for a damaged chunk."""
    count, layout = divmod(int.from_bytes(chunk[:4], "little"), 4)
    if count > MAX_EVENTS:
        raise ValueError(f"an ECF chunk declares {count} events")
    data = np.frombuffer(chunk, np.uint8)[12:]
    runs_end = max(len(data) - count * 3 * min(layout, 2) // 2, 0)  # packed pixels need not be searched
    words, lengths, at = _runs(data[:runs_end], count, "u1", 4, has_digits=True)
    t_us = _times(words, int.from_bytes(chunk[4:12], "little", signed=True)).repeat(lengths)[:count]
    if layout & 2:
        pixels = _packed(data[at:], count, "<u4")
        low = pixels.astype(np.uint16)
        return Events(t_us, low >> 1 & 2047, pixels >> 12 & 2047, low & 1 != 0)
    words, lengths, size = _runs(data[at:runs_end], count, "<u2", 5)
    y, data = (words >> 5).repeat(lengths)[:count], data[at + size :]
    if layout & 1:
        pixels = _packed(data, count, "<u2")
        return Events(t_us, pixels >> 1 & 2047, y, pixels & 1 != 0)
    x, at = _masked_columns(data, count)
    words, lengths, _ = _runs(data[at:], count, "u1", 7)
    return Events(t_us, x, y, (words >= 128).repeat(lengths)[:count])


def _words(data: Array, dtype: str) -> Array:
    return np.frombuffer(data, dtype, len(data) // np.dtype(dtype).itemsize)


def _words_needed(lengths: Array, count: int) -> int:
    needed = int(lengths.cumsum().searchsorted(count)) + 1
    if needed > len(lengths):
        raise ValueError(ENDS_EARLY)
    return needed


def _runs(
    data: Array, count: int, dtype: str, run_bits: int, has_digits: bool = False
) -> tuple[Array, Array, int]:
    """The words and their run lengths for `count` events, and the bytes that they take.

    A word is a value above a run length. The longest length means that the true one follows in 16 bits,
    which come back as empty runs of 0.
    """
    words, longest = _words(data, dtype).copy(), (1 << run_bits) - 1
    short = (words & longest) * (words >> run_bits != DIGIT) if has_digits else words & longest
    following, found, free = 2 // words.itemsize, [], 0
    for place in np.flatnonzero(short == longest).tolist():
        if place >= free:  # else it is part of a true length
            found.append(place)
            free = place + following + 1
    if free > len(words):
        short[found.pop() :] = 0
    long, lengths = np.array(found, np.intp), short.astype(np.intp)
    after = (long + 1) * words.itemsize
    lengths[long] = data[after] + 256 * data[after + 1].astype(np.intp)
    for step in range(1, following + 1):
        lengths[long + step] = words[long + step] = 0
    needed = _words_needed(lengths, count)
    return words[:needed], lengths[:needed], (needed + following * (needed - 1 in found)) * words.itemsize


def _times(words: Array, first_us: int) -> Array:
    """A byte is a step above a run length, or DIGIT above a hexadecimal digit of a long step, lowest first."""
    steps = (words >> 4).astype(np.int64)
    if len(digits := np.flatnonzero(words >> 4 == DIGIT)):
        places = digits - np.maximum.accumulate(digits * (np.diff(digits, prepend=-2) > 1))
        steps[digits] = (words[digits] & 15).astype(np.int64) << np.minimum(4 * places, 60)
    return first_us + steps.cumsum()


def _masked_columns(data: Array, count: int) -> tuple[Array, int]:
    """A word is a column above five bits that say which of the next five columns follow it."""
    words = _words(data, "<u2")
    words = words[: _words_needed(np.bitwise_count(words & 31) + 1, count)]
    bits = np.flatnonzero(np.unpackbits((words | 32).astype(np.uint8) << 2).view(bool))[:count]
    return (words >> 5)[bits >> 3] + (bits & 7), words.nbytes


def _packed(data: Array, count: int, dtype: str) -> Array:
    """Four values of 12 bits (x, polarity) or 24 bits (y, x, polarity) share three words. Higher bits are left."""
    words, groups = _words(data, dtype), -(-count // 4)
    if len(words) < 3 * groups:
        raise ValueError(ENDS_EARLY)
    (a, b, c), third = words[: 3 * groups].reshape(-1, 3).T.copy(), 2 * words.itemsize
    second = a & (1 << third) - 1 | b >> 2 * third << third
    penultimate = b & (1 << 2 * third) - 1 | c >> 3 * third << 2 * third
    return np.column_stack([a >> third, second, penultimate, c]).ravel()[:count]
