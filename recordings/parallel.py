"""Decoding and packing on a second core. The libraries that do the work release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

AHEAD = 3  # results that may wait for the caller, which bounds memory
WORTH_A_THREAD = 2**15  # values; for fewer, handing over costs more than the work
Item = TypeVar("Item")
Made = TypeVar("Made")


def in_parallel(function: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """As `map`. Unlike an executor's own, it takes items only as fast as the caller takes results."""
    bytes(2**24)  # once glibc has freed this much, it stops handing each block's pages back to the system
    pool, waiting = ThreadPoolExecutor(2), deque[Future[Made]]()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
