"""Outputs of an NI board that play samples on one clock, and are at zero otherwise."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.drivers.vendor import advice, confirm, library
from evrig.instruments.interfaces import DeviceError
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Array, Periodic, PulseTrain, Samples
from evrig.recordings.errors import BadInput

TTL_V = 5.0
MAX_SAMPLES = 40_000_000
LEAST_SAMPLES = 20  # in a cycle or pulse whose edges are not on samples
LOAD_S = 60.0
Signal = Callable[[Array], NDArray[Any]]  # volts, or true for high, at the given times


def is_analog(channel: str) -> bool:
    return channel.lower().rpartition("/")[2].startswith("ao")


def check_sampling(timeline: Timeline, rate_hz: float) -> None:
    """Every edge lands on the nearest sample, and errors do not add up. What is finer than that is refused."""
    if timeline.duration_s * rate_hz > MAX_SAMPLES:
        raise BadInput(
            f"{timeline.duration_s:g} s at {rate_hz:g} samples/s is more than the {MAX_SAMPLES} samples that "
            "the DAQ is given at once; shorten it or lower sample_rate_hz"
        )
    wave = timeline.led
    if isinstance(wave, Periodic):
        parts_s, square = [1 / wave.frequency_hz], False
    elif isinstance(wave, PulseTrain):
        parts_s, square = [wave.width_s, wave.period_s - wave.width_s], wave.shape == "square"
        parts_s = parts_s if square else parts_s[:1]
    elif isinstance(wave, Samples):
        parts_s, square = [1 / wave.rate_hz], True
    else:
        return
    for part_s in parts_s:
        samples = part_s * rate_hz
        if samples < LEAST_SAMPLES - 1e-6 and not (square and abs(samples - round(samples)) < 1e-6):
            raise BadInput(
                f"the LED's waveform changes within {part_s * 1e3:g} ms, which is {samples:.3g} of the DAQ's "
                f"samples and needs {LEAST_SAMPLES}; raise sample_rate_hz from {rate_hz:g}"
            )


class DaqOutputs:
    def __init__(self, channels: Sequence[str]) -> None:
        self._ni = library("nidaqmx")
        self._analog = [channel for channel in channels if is_analog(channel)]
        self._digital = [channel for channel in channels if not is_analog(channel)]
        self._board = channels[0].strip("/").partition("/")[0]
        self._tasks: list[Any] = []  # the one that owns the clock is last
        self._at_zero = self._started = False
        with advice(f"install NI-DAQmx from ni.com, and plug in {self._board}"):
            system = library("nidaqmx.system")
            boards = system.System.local().devices.device_names
        if self._board.lower() not in map(str.lower, boards):
            raise DeviceError(
                f"NI-DAQmx knows no {self._board} (it knows: {', '.join(boards) or 'none'}); "
                "plug it in, or put the name that NI MAX shows in the rig file"
            )
        with advice(f"plug in {self._board}, and look at the channels' names"):
            board = system.Device(self._board)
            if board.is_simulated:
                raise DeviceError(f"{self._board} is one of NI MAX's simulated devices; name the real one")
            self.identity = {"model": board.product_type, "serial": f"{board.serial_num:X}"}
        self.stop()

    def load(
        self,
        signals: Mapping[str, Signal],
        duration_s: float,
        rate_hz: float,
        trigger: str = "",
        clock: str = "",
    ) -> None:
        """With a `trigger` terminal, `start` only arms. With a `clock` terminal, the samples follow its edges."""
        self.stop()
        count = max(round(duration_s * rate_hz), 1) + 1
        self._at_zero = False
        with advice(
            "look at the rig file's channels and sample_rate_hz, and close other programs that use the DAQ"
        ):
            for channels in filter(None, (self._digital, self._analog)):
                task = self._task(channels)
                self._tasks.append(task)
                follows = channels is self._digital and self._analog
                task.timing.cfg_samp_clk_timing(
                    rate_hz,
                    source=f"/{self._board}/ao/SampleClock" if follows else clock,
                    sample_mode=self._ni.constants.AcquisitionType.FINITE,
                    samps_per_chan=count,
                )
                if not follows:
                    confirm("sample_rate_hz", rate_hz, task.timing.samp_clk_rate, rate_hz * 1e-7)
                    if trigger:
                        task.triggers.start_trigger.cfg_dig_edge_start_trig(trigger)
                samples = _sampled(
                    [signals[channel] for channel in channels], count, rate_hz, channels is self._analog
                )
                task.write(samples if len(channels) > 1 else samples[0], auto_start=False, timeout=LOAD_S)

    def start(self) -> None:
        if not self._tasks:
            raise BadInput("no Timeline is loaded")
        for task in self._tasks:
            task.start()
        self._started = True

    def is_done(self) -> bool:
        with advice("look at the DAQ's cable"):
            return not self._started or all([task.is_task_done() for task in self._tasks])  # noqa: C419

    def stop(self) -> None:
        """An output keeps its last value when its task ends, so zero is written through a new one."""
        self._started = False
        while self._tasks:
            with contextlib.suppress(self._ni.DaqError):  # it repeats the error that ended the task
                self._tasks.pop().close()
        if self._at_zero:
            return
        with advice("look at the DAQ's cable and the channels' names, and close other programs that use it"):
            for channels, zero in ((self._analog, 0.0), (self._digital, False)):
                if channels:
                    with self._task(channels) as task:
                        task.write([zero] * len(channels) if len(channels) > 1 else zero)
        self._at_zero = True

    def _task(self, channels: list[str]) -> Any:
        with contextlib.ExitStack() as on_failure:
            task = on_failure.enter_context(self._ni.Task())
            for channel in channels:
                if is_analog(channel):
                    task.ao_channels.add_ao_voltage_chan(channel, min_val=0, max_val=TTL_V)
                else:
                    task.do_channels.add_do_chan(channel)
            on_failure.pop_all()
        return task


def _sampled(signals: list[Signal], count: int, rate_hz: float, analog: bool) -> NDArray[Any]:
    """A sample holds the value at its middle, and the last one is zero."""
    samples = np.zeros((len(signals), count), float if analog else bool)
    for start in range(0, count - 1, 2**18):
        stop = min(start + 2**18, count - 1)
        middles_s = (np.arange(start, stop) + 0.5) / rate_hz
        for row, signal in zip(samples, signals, strict=True):
            values = signal(middles_s)
            row[start:stop] = values * TTL_V if analog and values.dtype == bool else values
    return samples
