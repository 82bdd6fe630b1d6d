"""Files without an index by time. One pass over their blocks makes the index."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.recording import EARLIEST_US, LATEST_US, EventCounts, Recording

WORTH_NUMBA_BYTES = 6_000_000  # NumPy decodes a shorter file before numba has loaded


class Survey(NamedTuple):
    counts: EventCounts
    size: tuple[int, int]  # the least that holds every event
    cursors: list[Any]
    first_us: list[int]
    last_us: list[int]


class BlockRecording(Recording):
    def __init__(
        self,
        path: Path,
        size: tuple[int, int] | None,
        problems: Sequence[str] = (),
        metadata: Metadata | None = None,
    ) -> None:
        self.path = path
        metadata, problems = metadata or Metadata(), list(problems)
        if size is None:
            if not self.counts.events:
                raise BadInput(f"{path} holds no events")
            size = self._survey.size
            problems.append(
                f"it states no sensor size; {size[0]} x {size[1]} is taken from the largest coordinates "
                "(read options width and height)"
            )
        super().__init__(
            path, *size, metadata.model_copy(update={"problems": (*metadata.problems, *problems)})
        )

    @abstractmethod
    def _blocks(self, cursor: Any) -> Iterator[tuple[Any, Events]]:
        """Blocks in file order from `cursor` (None: the start), each with a cursor that leads back to it."""

    @cached_property
    def _survey(self) -> Survey:
        total = on = width = height = 0
        cursors, first_us, last_us = [], [], []
        for cursor, events in self._blocks(None):
            if not len(events):
                continue
            cursors.append(cursor)
            first_us.append(int(events.t_us.min()))
            last_us.append(int(events.t_us.max()))
            total, on = total + len(events), on + int(np.count_nonzero(events.on))
            if len(cursors) > 2 and first_us[-1] < last_us[-3]:
                raise self._out_of_order(last_us[-3], first_us[-1])
            width, height = max(width, int(events.x.max()) + 1), max(height, int(events.y.max()) + 1)
        counts = EventCounts(total, on, min(first_us, default=None), max(last_us, default=None))
        return Survey(counts, (width, height), cursors, first_us, last_us)

    @cached_property
    def counts(self) -> EventCounts:
        counts, (width, height) = self._survey.counts, self._survey.size
        if hasattr(self, "width") and (width > self.width or height > self.height):
            raise BadInput(f"{self.path} has events outside its {self.width} x {self.height} pixels")
        return counts

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        cursor, count = None, None
        if (start_us, stop_us) != (EARLIEST_US, LATEST_US):
            survey = self._survey
            wanted = np.flatnonzero(
                np.greater_equal(survey.last_us, start_us) & np.less(survey.first_us, stop_us)
            )
            if not len(wanted):
                return
            cursor, count = survey.cursors[wanted[0]], wanted[-1] - wanted[0] + 1
        yield from self._in_order(
            islice((events for _, events in self._blocks(cursor) if len(events)), count)
        )

    def _in_order(self, blocks: Iterable[Events]) -> Iterator[Events]:
        """Sensors deliver some events a little late, so each block waits for the next."""
        held, given_us = Events.empty(), EARLIEST_US
        for events in map(Events.in_time_order, blocks):
            if events.t_us[0] < given_us:
                raise self._out_of_order(given_us, int(events.t_us[0]))
            if len(held) and held.t_us[-1] > events.t_us[0]:
                both = Events.join([held, events]).in_time_order()
                held, events = both[: len(held)], both[len(held) :]
            if len(held):
                given_us = int(held.t_us[-1])
                yield held
            held = events
        yield held

    def _out_of_order(self, from_us: int, to_us: int) -> BadInput:
        return BadInput(
            f"time in {self.path} jumps back from {from_us} to {to_us} µs: it is damaged, "
            "not sorted by time, or several recordings joined"
        )
