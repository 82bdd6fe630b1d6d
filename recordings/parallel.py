"""Decoding and packing on a second core. The libraries that do the work release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any, TypeVar

AHEAD = 3  # results that may wait for the caller, which bounds memory
WORTH_A_THREAD = 2**15  # values; for fewer, handing over costs more than the work
Item = TypeVar("Item")
Made = TypeVar("Made")


def in_parallel(function: Callable[[Item], Made], items: Iterable[Item], threads: int = 2) -> Iterator[Made]:
    """As `map`. Unlike an executor's own, it takes items only as fast as the caller takes results."""
    pool, waiting = ThreadPoolExecutor(threads), deque[Future[Made]]()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """For items that depend on each other: one thread makes the next while the caller uses this one."""
    made: Iterator[Any] = in_parallel(lambda source: next(source, None), repeat(items), threads=1)
    yield from takewhile(lambda item: item is not None, made)
