"""What a Timeline asks of a timing device's outputs, and who makes the LED's waveform."""

from abc import abstractmethod
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import DeviceSettings
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Array, Constant, Periodic, PulseTrain

LedSignal = Literal["analog", "ttl"] | None


class TimingSettings(DeviceSettings):
    @property
    @abstractmethod
    def led_signal(self) -> LedSignal:
        """What it sends to the LED's modulation input."""


class ModulatedLightSettings(DeviceSettings):
    modulation_a_per_v: PositiveFloat = Field(
        2, description="Of the modulation input; `evrig check` measures it"
    )
    modulation_max_v: PositiveFloat = 5


def led_signal(rig: RigFile) -> LedSignal:
    return rig.timing.led_signal if isinstance(rig.timing, TimingSettings) else None


def led_volts(timeline: Timeline, rig: RigFile, time_s: Array) -> Array:
    if not isinstance(rig.light, ModulatedLightSettings):
        return np.zeros_like(time_s)
    return timeline.current_a(time_s) / rig.light.modulation_a_per_v


class Train(NamedTuple):
    """Equal pulses, evenly spaced."""

    first_s: float
    width_s: float
    period_s: float
    pulses: int


def sync_train(timeline: Timeline) -> Train:
    return Train(0, timeline.pulse_width_s, timeline.sync_period_s, timeline.sync.count)


def gate_trains(timeline: Timeline) -> list[Train] | None:
    """When the LED is on, if it only ever is off or at its peak. A pulse that the end cuts is a train of its own."""
    wave, duration_s = timeline.led, timeline.duration_s
    if not wave.peak_a:
        return []
    if isinstance(wave, Constant) or (isinstance(wave, Periodic) and wave.low_a == wave.high_a):
        return [Train(0, duration_s, duration_s, 1)]
    if isinstance(wave, Periodic) and wave.shape == "square" and not wave.low_a:
        first_s, width_s, period_s, most = 0.0, 0.5 / wave.frequency_hz, 1 / wave.frequency_hz, np.inf
    elif isinstance(wave, PulseTrain) and wave.shape == "square" and not wave.base_a:
        if min(wave.peaks_a) != wave.peak_a:
            return None
        first_s, width_s, period_s, most = wave.first_s, wave.width_s, wave.period_s, len(wave.peaks_a)
    else:
        return None
    whole = int(np.clip((duration_s - first_s - width_s + 1e-9) // period_s + 1, 0, most))
    trains = [Train(first_s, width_s, period_s, whole)] if whole else []
    last_s = first_s + whole * period_s
    if whole < most and last_s < duration_s - 1e-9:
        trains.append(Train(last_s, duration_s - last_s, period_s, 1))
    return trains
