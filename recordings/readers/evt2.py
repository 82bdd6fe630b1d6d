"""Prophesee's EVT2: one 32-bit word per event, with its kind in the top four bits."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evrig.recordings.data import Events, Triggers

ON, TIME_HIGH, TRIGGER, OTHER = 1, 8, 10, 14
WRAP_US = 2**34


def decode(words: NDArray[np.uint32], base_us: int) -> tuple[Events, Triggers, int, int]:
    """Also returns the next time base (-1 until one is known) and the count of unknown words."""
    columns = [np.empty(len(words), dtype) for dtype in Events.DTYPES.values()]
    edges = np.empty((len(words), 3), np.int64)
    events, triggers, base_us, unknown = _decode(words, base_us, edges, *columns)
    return (
        Events(*(column[:events] for column in columns)),
        Triggers(*edges[:triggers].T.copy()),
        base_us,
        unknown,
    )


@njit(cache=True, nogil=True)
def _decode(words: Any, base_us: int, edges: Any, t_us: Any, x: Any, y: Any, on: Any) -> Any:
    events, triggers, unknown = np.uint64(0), 0, 0
    for word in words:
        kind = word >> 28
        if kind <= ON:
            t_us[events] = base_us + (word >> 22 & 63)
            x[events], y[events], on[events] = word >> 11 & 2047, word & 2047, kind
            events += np.uint64(base_us >= 0)  # before the first time word, an event has no time
        elif kind == TIME_HIGH:
            new_us = max(base_us, 0) // WRAP_US * WRAP_US + ((word & 0xFFFFFFF) << 6)
            base_us = new_us + WRAP_US if new_us < base_us - WRAP_US // 2 else new_us
        elif kind == TRIGGER:
            edges[triggers] = base_us + (word >> 22 & 63), np.int64(word >> 8 & 31), np.int64(word & 1)
            triggers += base_us >= 0
        elif kind < OTHER:
            unknown += 1
    return events, triggers, base_us, unknown
