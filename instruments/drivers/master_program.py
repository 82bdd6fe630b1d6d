"""A Timeline as a program for A.M.P.I.'s Master-8 or Master-9, and the rig file's table for either."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from evrig.instruments.drivers.daq_outputs import LOAD_S, check_sampling, is_analog
from evrig.instruments.drivers.signals import LedSignal, TimingSettings, Train, gate_trains, sync_train
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant
from evrig.recordings.errors import BadInput

# The Master-8's limits. The Master-9's are no narrower as far as is known.
SHORTEST_WIDTH_S, SHORTEST_GAP_S, SHORTEST_DELAY_S, LONGEST_S = 40e-6, 60e-6, 100e-6, 3999
DECIMALS = 6
WORST_ERROR_S = 200e-6  # of any pulse, after rounding; it is the DVXplorer's readout period
TRIGGER_WIDTH_S = 0.001
CLOCKS_DIFFER = 100e-6  # two crystals, each good to 50 ppm
ChannelNumber = Annotated[int, Field(ge=1, le=8)]


class Mode(IntEnum):
    OFF = 0
    FREE_RUN = 1
    TRAIN = 2
    TRIGGERED = 3


@dataclass(frozen=True)
class Channel:
    number: int
    mode: Mode
    width_s: float
    period_s: float | None = None
    delay_s: float | None = None
    pulses: int | None = None
    fired_by: int | None = None


class MasterSettings(TimingSettings):
    """It makes pulses of one height. Any other waveform comes from a DAQ that it starts, or from the LED driver."""

    slow_calls: ClassVar[dict[str, float]] = {"load": LOAD_S}
    paradigm: ChannelNumber | None = Field(None, description="The stored program that evrig may erase")
    start_channel: ChannelNumber = 1
    sync_channel: ChannelNumber = 2
    pattern_channel: ChannelNumber = 3
    led_channel: ChannelNumber | None = Field(None, description="Gates the LED, where there is no daq_led")
    clock_channel: ChannelNumber = 5
    delay_channels: tuple[ChannelNumber, ChannelNumber] = Field(
        (7, 8), description="Connect nothing to these"
    )
    max_train_pulses: PositiveInt = 59_990
    daq_led: str = Field("", description="The analog output that modulates the LED")
    daq_start: str = Field("", description="The DAQ's terminal that start_channel is wired to")
    daq_clock: str = Field(
        "", description="The one that clock_channel is wired to; empty for the DAQ's own clock"
    )
    sample_rate_hz: float = Field(5000, ge=100, le=10_000)
    max_slip_s: PositiveFloat = Field(0.005, description="Between waveform and triggers, without daq_clock")

    @model_validator(mode="after")
    def _wiring_is_possible(self) -> Self:
        numbers = [self.start_channel, self.sync_channel, self.pattern_channel, self.clock_channel]
        numbers += [*self.delay_channels, self.led_channel or 0]
        if len(set(numbers)) < len(numbers):
            raise ValueError("each channel can have only one job")
        if self.daq_led and (self.led_channel or not self.daq_start or not is_analog(self.daq_led)):
            raise ValueError("daq_led is an analog output; it needs daq_start, and excludes led_channel")
        if self.daq_clock and abs(1e6 / self.sample_rate_hz - round(1e6 / self.sample_rate_hz)) > 1e-6:
            raise ValueError("with daq_clock, a sample must last a whole number of microseconds")
        return self

    @property
    def led_signal(self) -> LedSignal:
        return "analog" if self.daq_led else "ttl" if self.led_channel else None

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        self.program(timeline)
        if not self.daq_led:
            return
        check_sampling(timeline, self.sample_rate_hz)
        slip_s = timeline.duration_s * CLOCKS_DIFFER
        if not self.daq_clock and not isinstance(timeline.led, Constant) and slip_s > self.max_slip_s:
            raise BadInput(
                f"in {timeline.duration_s:g} s the DAQ's waveform may slip {slip_s * 1e3:.3g} ms against the "
                f"{self.driver}'s triggers; wire daq_clock, or raise max_slip_s"
            )

    def program(self, timeline: Timeline) -> list[Channel]:
        """The start channel's pulse is Timeline time 0. A train that begins later is fired by a delayed channel."""
        program = [Channel(self.start_channel, Mode.TRIGGERED, TRIGGER_WIDTH_S, delay_s=SHORTEST_DELAY_S)]
        program += self._train("sync pulses", self.sync_channel, sync_train(timeline), 0)
        if timeline.pattern_times_s:
            train = self._pattern_train(timeline)
            program += self._train("pattern steps", self.pattern_channel, train, self.delay_channels[0])
        if self.led_channel and (trains := gate_trains(timeline)):
            if len(trains) > 1:
                raise BadInput(
                    f"the {self.driver} cannot cut the last LED pulse short; end between two pulses"
                )
            program += self._train("LED pulses", self.led_channel, trains[0], self.delay_channels[1])
        if self.daq_led and self.daq_clock:
            period_s = round(1 / self.sample_rate_hz, DECIMALS)
            program.append(Channel(self.clock_channel, Mode.FREE_RUN, SHORTEST_WIDTH_S, period_s))
        return program

    def _pattern_train(self, timeline: Timeline) -> Train:
        times_s = np.array(timeline.pattern_times_s)
        even_s = np.linspace(times_s[0], times_s[-1], len(times_s))
        if np.abs(times_s - even_s).max() > 10.0**-DECIMALS:
            raise BadInput(
                f"the {self.driver} steps the projector only at even intervals; an NI-DAQ has no such limit"
            )
        period_s = np.ptp(times_s) / max(len(times_s) - 1, 1)
        return Train(float(times_s[0]), timeline.pulse_width_s, float(period_s), len(times_s))

    def _train(self, what: str, number: int, train: Train, delay_channel: int) -> list[Channel]:
        first_s, width_s, period_s = (round(time_s, DECIMALS) for time_s in train[:3])
        if train.pulses == 1:
            period_s = round(width_s + TRIGGER_WIDTH_S, DECIMALS)
        error_s = abs(period_s - train.period_s) * (train.pulses - 1)
        limits = {
            f"it counts to {self.max_train_pulses} (max_train_pulses)": train.pulses <= self.max_train_pulses,
            f"its pulses last at least {SHORTEST_WIDTH_S * 1e6:g} µs": width_s >= SHORTEST_WIDTH_S,
            f"its pulses lie at least {SHORTEST_GAP_S * 1e6:g} µs apart": period_s - width_s
            > SHORTEST_GAP_S - 1e-9,
            f"its delays are at least {SHORTEST_DELAY_S * 1e6:g} µs": not 0 < first_s < SHORTEST_DELAY_S,
            f"its times end at {LONGEST_S} s": max(first_s, period_s) <= LONGEST_S,
            f"its periods are whole microseconds, so the last would be {error_s * 1e3:.2g} ms off; "
            f"choose a rate such as {1 / period_s:.10g} Hz": error_s <= WORST_ERROR_S,
        }
        for reason, kept in limits.items():
            if not kept:
                raise BadInput(f"the {self.driver} cannot play these {train.pulses} {what}: {reason}")
        fired_by = delay_channel if first_s else self.start_channel
        channels = [Channel(number, Mode.TRAIN, width_s, period_s, pulses=train.pulses, fired_by=fired_by)]
        if first_s:
            channels.append(
                Channel(
                    delay_channel,
                    Mode.TRIGGERED,
                    TRIGGER_WIDTH_S,
                    delay_s=first_s,
                    fired_by=self.start_channel,
                )
            )
        return channels
