"""LED current against Timeline time."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr, model_validator

from evrig.recordings.parameters import Parameters

MAX_SAMPLES = 2_000_000
MAX_PULSES = 1_000_000
MAX_FREQUENCY_HZ = 100_000
Shape = Literal["triangle", "sawtooth", "sine", "square"]
Array = NDArray[np.float64]


def rise(shape: Shape, phase: Any) -> Array:
    """From 0 to 1 over one cycle. Each shape starts low, but the square, and has a mean of one half."""
    phase = np.mod(phase, 1.0)
    match shape:
        case "triangle":
            return 1 - np.abs(2 * phase - 1)
        case "sawtooth":
            return phase
        case "sine":
            return 0.5 - 0.5 * np.cos(2 * np.pi * phase)
        case "square":
            return (phase < 0.5).astype(float)


class Constant(Parameters):
    kind: Literal["constant"] = "constant"
    level_a: NonNegativeFloat = 0

    def at(self, time_s: Array) -> Array:
        return np.full(np.shape(time_s), self.level_a)

    @property
    def peak_a(self) -> float:
        return self.level_a

    def charge_as(self, duration_s: float) -> float:
        return self.level_a * duration_s


class Periodic(Parameters):
    kind: Literal["periodic"] = "periodic"
    shape: Shape = "triangle"
    low_a: NonNegativeFloat
    high_a: NonNegativeFloat
    frequency_hz: float = Field(gt=0, le=MAX_FREQUENCY_HZ)

    def at(self, time_s: Array) -> Array:
        return self.low_a + (self.high_a - self.low_a) * rise(self.shape, time_s * self.frequency_hz)

    @property
    def peak_a(self) -> float:
        return max(self.low_a, self.high_a)

    def charge_as(self, duration_s: float) -> float:
        cycles, part = divmod(duration_s * self.frequency_hz, 1)
        last_a = self.at((np.arange(1000) + 0.5) / 1000 * part / self.frequency_hz).mean()
        return float(cycles * (self.low_a + self.high_a) / 2 + part * last_a) / self.frequency_hz


class PulseTrain(Parameters):
    """Pulses above a base level, one for each entry of `peaks_a`. A square pulse is high for its whole width."""

    kind: Literal["pulses"] = "pulses"
    shape: Shape = "square"
    base_a: NonNegativeFloat = 0
    peaks_a: tuple[NonNegativeFloat, ...] = Field(min_length=1, max_length=MAX_PULSES)
    first_s: NonNegativeFloat = 0
    width_s: PositiveFloat
    period_s: PositiveFloat

    @model_validator(mode="after")
    def _pulses_do_not_overlap(self) -> Self:
        if self.width_s > self.period_s:
            raise ValueError(f"pulses of {self.width_s:g} s do not fit in a period of {self.period_s:g} s")
        return self

    def onsets_s(self) -> Array:
        return self.first_s + self.period_s * np.arange(len(self.peaks_a), dtype=float)

    def at(self, time_s: Array) -> Array:
        # The nanosecond keeps a sample that lies on an edge from being rounded to its wrong side.
        pulse, since_s = np.divmod(np.asarray(time_s) - self.first_s + 1e-9, self.period_s)
        during = (pulse >= 0) & (pulse < len(self.peaks_a)) & (since_s < self.width_s)
        numbers = np.clip(pulse, 0, len(self.peaks_a) - 1).astype(int)
        first = numbers.min(initial=len(self.peaks_a) - 1)  # a long train is asked about piece by piece
        peak_a = np.take(self.peaks_a[first : numbers.max(initial=first) + 1], numbers - first)
        height = 1.0 if self.shape == "square" else rise(self.shape, since_s / self.width_s)
        return self.base_a + during * (peak_a - self.base_a) * height

    @property
    def peak_a(self) -> float:
        return max(self.base_a, *self.peaks_a)

    def charge_as(self, duration_s: float) -> float:
        """A pulse that is cut counts as far as its mean."""
        lit_s = np.clip(duration_s - self.onsets_s(), 0, self.width_s) * (
            1 if self.shape == "square" else 0.5
        )
        return self.base_a * duration_s + float(lit_s @ (np.array(self.peaks_a) - self.base_a))


class Samples(Parameters):
    """Each value is held until the next. After the last, the LED is dark."""

    kind: Literal["samples"] = "samples"
    values_a: tuple[NonNegativeFloat, ...] = Field(min_length=1, max_length=MAX_SAMPLES)
    rate_hz: float = Field(gt=0, le=MAX_FREQUENCY_HZ)
    _padded_a: Array = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._padded_a = np.append(self.values_a, 0.0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Samples) and self.__dict__ == other.__dict__

    def at(self, time_s: Array) -> Array:
        return self._padded_a.take((np.asarray(time_s) * self.rate_hz + 1e-6).astype(int), mode="clip")

    @property
    def peak_a(self) -> float:
        return float(self._padded_a.max())

    def charge_as(self, duration_s: float) -> float:
        held = np.clip(duration_s * self.rate_hz - np.arange(len(self._padded_a)), 0, 1)
        return float(held @ self._padded_a) / self.rate_hz


Waveform = Annotated[Constant | Periodic | PulseTrain | Samples, Field(discriminator="kind")]
