"""What the DMD drivers share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from evrig.instruments.interfaces import Projector
from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import ProjectorSettings
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask


class DmdSettings(ProjectorSettings):
    slow_calls: ClassVar[dict[str, float]] = {"show": 30, "load": 300}
    shortest_pattern_s: PositiveFloat = 250e-6
    inverted: bool = False  # the mirrors' "off" side faces the sample

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        shortest_s = np.diff(timeline.pattern_times_s).min(initial=np.inf)
        if shortest_s < self.shortest_pattern_s - 1e-9:
            raise BadInput(
                f"patterns {shortest_s * 1e3:g} ms apart are too fast for the projector, "
                f"which needs {self.shortest_pattern_s * 1e3:g} ms (shortest_pattern_s)"
            )


class Dmd(Projector):
    """What the mirrors do after a stop is not documented, so darkness is a pattern like any other."""

    def __init__(self, settings: DmdSettings) -> None:
        self._shape = settings.height, settings.width
        self._inverted = settings.inverted
        self._dark = np.zeros(self._shape, bool)
        self._shown: Mask | None = None
        self._closed = False

    def show(self, pattern: Mask) -> None:
        self._check([pattern])
        if self._shown is None or not np.array_equal(pattern, self._shown):
            self._shown = None
            self._play([pattern])
            self._shown = pattern.copy()

    def load(self, patterns: Sequence[Mask], timeline: Timeline) -> None:
        self._check(patterns)
        self.darken()
        self._shown = None
        self._play([self._dark, *patterns])

    def darken(self) -> None:
        self.show(self._dark)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            try:
                self.darken()
            finally:
                self._let_go()

    def _check(self, patterns: Sequence[Mask]) -> None:
        for pattern in patterns:
            if pattern.shape != self._shape:
                raise BadInput(f"a pattern has the shape {pattern.shape}, not {self._shape}")

    def _mirrors(self, pattern: Mask) -> Mask:
        return pattern.astype(bool, copy=False) ^ self._inverted

    @abstractmethod
    def _play(self, patterns: list[Mask]) -> None:
        """Show the first now, step at each trigger, and keep the last."""

    @abstractmethod
    def _let_go(self) -> None: ...
