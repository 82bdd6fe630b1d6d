"""Everything that is hardware-timed in one recording, as one frozen value."""

from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from evrig.instruments.waveforms import MAX_PULSES, Array, Constant, Waveform
from evrig.recordings.metadata import SyncTrain
from evrig.recordings.parameters import Parameters

MIN_SYNC_PERIOD_S = 0.0005


class Timeline(Parameters):
    """Time counts from the first sync pulse. Each sync pulse reaches the event camera and triggers a frame."""

    duration_s: PositiveFloat
    led: Waveform = Constant()
    sync_period_s: float = Field(0.1, ge=MIN_SYNC_PERIOD_S)
    pattern_times_s: tuple[NonNegativeFloat, ...] = Field(
        (), max_length=MAX_PULSES, description="When the projector steps to its next pattern"
    )

    @model_validator(mode="after")
    def _patterns_are_in_order(self) -> Self:
        if any(early >= late for early, late in pairwise((*self.pattern_times_s, self.duration_s))):
            raise ValueError("pattern times must rise, and lie before the end")
        return self

    @property
    def sync(self) -> SyncTrain:
        """One pulse for each whole period, so that every exposure ends within the Timeline."""
        count = max(int(self.duration_s / self.sync_period_s + 1e-9), 1)
        return SyncTrain(first_s=0, period_s=self.sync_period_s, count=count)

    @property
    def pulse_width_s(self) -> float:
        """Of sync and pattern triggers."""
        shortest_s = np.diff([*self.pattern_times_s, self.duration_s]).min(initial=self.sync_period_s)
        return min(0.001, float(shortest_s) / 2, self.duration_s / 2)

    def current_a(self, time_s: Array) -> Array:
        """Zero before the start and from the end on."""
        time_s = np.asarray(time_s, float)
        return np.where((time_s >= 0) & (time_s < self.duration_s), self.led.at(time_s), 0.0)

    def charge_as(self, until_s: float = np.inf) -> float:
        """The current's integral, which the light dose follows."""
        return self.led.charge_as(min(max(until_s, 0), self.duration_s))
