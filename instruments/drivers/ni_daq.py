"""An NI board as the rig's timing device: the LED's waveform and every trigger on one sample clock."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from evrig.instruments.drivers.daq_outputs import LOAD_S, DaqOutputs, Signal, check_sampling, is_analog
from evrig.instruments.drivers.signals import LedSignal, TimingSettings, gate_trains, led_volts
from evrig.instruments.interfaces import Timing
from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import Site
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Array
from evrig.recordings.errors import BadInput


class NiDaqSettings(TimingSettings):
    """A trigger may be on an analog output, for boards whose digital lines have no clock. Empty: not wired."""

    slow_calls: ClassVar[dict[str, float]] = {"load": LOAD_S}
    led: str = Field("Dev1/ao0", description="An analog output modulates the LED; a digital line gates it")
    sync: str = Field("Dev1/port0/line0", min_length=1)
    patterns: str = ""
    sample_rate_hz: float = Field(10_000, ge=100, le=2e6)

    @model_validator(mode="after")
    def _channels_of_one_board(self) -> Self:
        names = [channel.lower().strip("/") for channel in self.channels]
        if len(set(names)) < len(names) or len({name.partition("/")[0] for name in names}) > 1:
            raise ValueError("led, sync and patterns must be different channels of one board, like Dev1/ao0")
        return self

    @property
    def channels(self) -> list[str]:
        return [channel for channel in (self.led, self.sync, self.patterns) if channel]

    @property
    def led_signal(self) -> LedSignal:
        return ("analog" if is_analog(self.led) else "ttl") if self.led else None

    def open(self, site: Site) -> Timing:
        return NiDaq(DaqOutputs(self.channels), self, site.rig)

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        if timeline.pattern_times_s and not self.patterns:
            raise BadInput("stepping the projector needs a trigger line; name it as `patterns` in [timing]")
        if timeline.pulse_width_s * self.sample_rate_hz < 1 - 1e-9:
            raise BadInput(
                f"triggers {2e3 * timeline.pulse_width_s:g} ms apart are too close for the DAQ's "
                f"{self.sample_rate_hz:g} samples/s; raise sample_rate_hz"
            )
        plays_led = self.led_signal == "analog" or (self.led_signal and gate_trains(timeline))
        check_sampling(
            timeline if plays_led else Timeline(duration_s=timeline.duration_s), self.sample_rate_hz
        )


class NiDaq(Timing):
    def __init__(self, outputs: DaqOutputs, settings: NiDaqSettings, rig: RigFile) -> None:
        self._outputs = outputs
        self._settings = settings
        self._rig = rig

    def load(self, timeline: Timeline) -> None:
        settings = self._settings
        settings.check(timeline, self._rig)
        signals: dict[str, Signal] = {
            settings.sync: partial(_pulses, timeline.sync.times_s(), timeline.pulse_width_s),
            settings.patterns: partial(_pulses, np.array(timeline.pattern_times_s), timeline.pulse_width_s),
        }
        if settings.led_signal == "analog":
            signals[settings.led] = partial(led_volts, timeline, self._rig)
        elif settings.led_signal:
            gated = bool(gate_trains(timeline))
            signals[settings.led] = lambda time_s: (timeline.current_a(time_s) > 0) & gated
        self._outputs.load(signals, timeline.duration_s, settings.sample_rate_hz)

    def start(self) -> None:
        self._outputs.start()

    def is_done(self) -> bool:
        return self._outputs.is_done()

    def stop(self) -> None:
        self._outputs.stop()

    def describe(self) -> dict[str, Any]:
        return self._outputs.identity | {"sample_rate_hz": self._settings.sample_rate_hz}

    def close(self) -> None:
        self.stop()


def _pulses(onsets_s: Array, width_s: float, time_s: Array) -> NDArray[np.bool_]:
    time_s = time_s + 1e-9  # an edge half-way between two samples always goes the same way
    return np.searchsorted(onsets_s, time_s) > np.searchsorted(onsets_s, time_s - width_s)
