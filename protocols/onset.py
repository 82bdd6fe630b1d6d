"""Every step begins in darkness, so an event camera that sees the sample must answer the light coming on."""

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.timeline import Timeline
from evrig.recordings.data import Events

WATCHED_US, BINS = 1_000_000, 10
MOST_EVENTS = 2_000_000  # more than this in the first second is no mere background
LEAST_EVENTS = 100
LEAST_DURATION_S = 0.2
STANDARD_DEVIATIONS = 5


class Onset:
    def __init__(self) -> None:
        self._times_us: list[NDArray[np.int64]] = []
        self._count = 0

    def add(self, events: Events) -> None:
        first_us = self._times_us[0][0] if self._times_us else None
        if (
            len(events)
            and self._count < MOST_EVENTS
            and (first_us is None or events.t_us[0] < first_us + WATCHED_US)
        ):
            self._times_us.append(events.t_us)
            self._count += len(events)

    def went_unseen(self, timeline: Timeline) -> bool:
        """Whether the events came as evenly as noise and hot pixels do."""
        lit_early = timeline.charge_as(min(timeline.duration_s, WATCHED_US / 1e6) / 2) > 0
        if not (
            lit_early
            and timeline.duration_s >= LEAST_DURATION_S
            and LEAST_EVENTS <= self._count < MOST_EVENTS
        ):
            return False
        counts = np.histogram(np.concatenate(self._times_us), BINS)[0]
        return bool(counts.max() < counts.mean() + STANDARD_DEVIATIONS * np.sqrt(counts.mean()))
