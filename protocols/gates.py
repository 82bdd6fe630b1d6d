"""The quality gates that need a step's data as it arrives. Sealing counts what was lost."""

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.interfaces import Image
from evrig.protocols.step import Step
from evrig.recordings.data import Events
from evrig.recordings.metadata import FrameSetup

SATURATED_SHARE = 1e-4  # a frame's few hot pixels are not saturation
NO_SIGNAL_COUNTS = 30
ONSET_US, ONSET_BINS, SHORTEST_ONSET_S = 1_000_000, 10, 0.2
LEAST_EVENTS, MOST_EVENTS = 100, 2_000_000  # more in the first second is no mere background
STANDARD_DEVIATIONS = 5


class Gates:
    def __init__(self, step: Step, frames: FrameSetup | None) -> None:
        self._step = step
        self._frames = frames
        self._saturated = 0
        self._brightest: int | None = None
        self._onset_us: list[NDArray[np.int64]] = []
        self._onset_events = 0

    def add_events(self, events: Events) -> None:
        if not len(events) or self._onset_events >= MOST_EVENTS:
            return
        if not self._onset_us or events.t_us[0] < self._onset_us[0][0] + ONSET_US:
            self._onset_us.append(events.t_us)
            self._onset_events += len(events)

    def add_frame(self, image: Image) -> None:
        assert self._frames
        brightest, full_scale = int(image.max()), self._frames.full_scale
        self._brightest = max(self._brightest or 0, brightest)
        if brightest >= full_scale and np.count_nonzero(image >= full_scale) > SATURATED_SHARE * image.size:
            self._saturated += 1

    def problems(self) -> tuple[str, ...]:
        step, frames, brightest = self._step, self._frames, self._brightest
        problems = [f"{self._saturated} frames are saturated"] if self._saturated else []
        if step.timeline.led.peak_a and not step.tags.get("auxiliary"):
            if frames and brightest is not None and brightest < frames.dark_counts + NO_SIGNAL_COUNTS:
                problems.append("the frames show no light")
            if not len(step.patterns) and self._onset_went_unseen():
                problems.append("the events show no light")
        return tuple(problems)

    def _onset_went_unseen(self) -> bool:
        """Every step begins in darkness, so a camera that sees the sample cannot fire as evenly as noise does."""
        timeline = self._step.timeline
        lit_early = timeline.charge_as(min(timeline.duration_s, ONSET_US / 1e6) / 2) > 0
        if not lit_early or timeline.duration_s < SHORTEST_ONSET_S:
            return False
        if not LEAST_EVENTS <= self._onset_events < MOST_EVENTS:
            return False
        counts = np.histogram(np.concatenate(self._onset_us), ONSET_BINS)[0]
        return bool(counts.max() < counts.mean() + STANDARD_DEVIATIONS * np.sqrt(counts.mean()))
