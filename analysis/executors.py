"""Where jobs run: in worker processes here, or on dask.distributed."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from evrig.analysis.worker import Worker
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.parameters import portable

MOST_USUAL_WORKERS = 4  # each may hold gigabytes
CONNECT_S = 10
Finished = Iterator[tuple[int, Any]]  # a job's place, and its value or its error


@contextmanager
def finished_jobs(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], scheduler: str | None, workers: int | None
) -> Iterator[Finished]:
    """`function(*job)` for each job, in the order in which they end."""
    with ExitStack() as stack:
        if scheduler:
            yield _on_cluster(stack.enter_context(_client(scheduler)), function, jobs)
        else:
            count = min(workers or min(os.cpu_count() or 1, MOST_USUAL_WORKERS), len(jobs))
            yield _here([stack.enter_context(closing(Worker())) for _ in range(count)], function, jobs)


def _here(idle: list[Worker], function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> Finished:
    waiting = list(enumerate(jobs))[::-1]
    running: dict[Future[Any], tuple[int, Worker]] = {}
    while waiting or running:
        while waiting and idle:
            (place, job), worker = waiting.pop(), idle.pop()
            running[worker.submit(function, *job)] = place, worker
        for future in wait(running, 0.5, FIRST_COMPLETED).done:  # Windows takes no Ctrl-C in an endless wait
            place, worker = running.pop(future)
            idle.append(worker)
            yield place, future.exception() or future.result()


def _client(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise EvrigError("a scheduler needs dask; `python start.py setup cluster` installs it") from None
    try:
        return Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot reach the scheduler {scheduler}: {error}") from None


def _on_cluster(client: Any, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> Finished:
    """The scheduler gives a dead worker's job to another, and fails a job that has killed several."""
    from distributed import as_completed

    places = {client.submit(_guarded, function, job, pure=False): place for place, job in enumerate(jobs)}
    for future in as_completed(places, loop=client.loop):
        try:
            answer = future.result()
        except Exception as error:
            answer = error
        yield places[future], answer


def _guarded(function: Callable[..., Any], job: tuple[Any, ...]) -> Any:
    try:
        return function(*job)
    except Exception as error:
        return portable(error)
