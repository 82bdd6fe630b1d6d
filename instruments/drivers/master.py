"""What the Master-8 and the Master-9 share. Neither reports anything back, so `evrig check` is their read-back."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, Protocol

from evrig.instruments.drivers.daq_outputs import DaqOutputs
from evrig.instruments.drivers.master_program import CLOCKS_DIFFER, Channel, MasterSettings, Mode
from evrig.instruments.drivers.signals import led_volts
from evrig.instruments.interfaces import DeviceError, Timing
from evrig.instruments.settings import Site
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput

PARADIGM_SWITCH_S = 0.05
START_LATENCY_S = 0.02  # the command's way to the unit


class MasterLink(Protocol):
    def select_paradigm(self, number: int) -> None: ...
    def clear_paradigm(self) -> None: ...
    def set_times(self, channel: Channel) -> None: ...
    def set_mode(self, number: int, mode: Mode) -> None: ...
    def connect(self, source: int, target: int) -> None: ...
    def fire(self, number: int) -> None: ...
    def close(self) -> None: ...


def open_master(connect: Callable[[], MasterLink], settings: MasterSettings, site: Site) -> Timing:
    with contextlib.ExitStack() as on_failure:
        failures = []
        try:  # first, because it is what holds the LED at zero
            daq = DaqOutputs([settings.daq_led]) if settings.daq_led else None
        except DeviceError as error:
            failures.append(f"for its DAQ: {error}")
        try:
            link = on_failure.enter_context(contextlib.closing(connect()))
        except DeviceError as error:
            failures.insert(0, str(error))
        if failures:
            raise DeviceError("; and ".join(failures))
        master = Master(link, daq, settings, site)
        on_failure.pop_all()
    return master


class Master(Timing):
    def __init__(
        self, link: MasterLink, daq: DaqOutputs | None, settings: MasterSettings, site: Site
    ) -> None:
        if settings.paradigm is None:
            raise DeviceError(
                "set `paradigm` in [timing] to one of its 8 stored programs that evrig may erase"
            )
        self._link = link
        self._daq = daq
        self._settings = settings
        self._site = site
        self._program: list[Channel] = []
        self._duration_s = 0.0
        self._started_s: float | None = None
        self._closed = False
        link.select_paradigm(settings.paradigm)
        site.clock.sleep(PARADIGM_SWITCH_S)
        link.clear_paradigm()

    def load(self, timeline: Timeline) -> None:
        settings, link = self._settings, self._link
        settings.check(timeline, self._site.rig)
        self.stop()
        link.clear_paradigm()
        self._program, self._duration_s = settings.program(timeline), timeline.duration_s
        for channel in self._program:
            link.set_times(channel)  # before the mode, or a free-running channel starts with old times
            link.set_mode(channel.number, channel.mode)
            if channel.fired_by:
                link.connect(channel.fired_by, channel.number)
        if self._daq:
            signals = {settings.daq_led: partial(led_volts, timeline, self._site.rig)}
            self._daq.load(
                signals, timeline.duration_s, settings.sample_rate_hz, settings.daq_start, settings.daq_clock
            )

    def start(self) -> None:
        if not self._program:
            raise BadInput("no Timeline is loaded")
        if self._daq:
            self._daq.start()
        self._link.fire(self._settings.start_channel)
        self._started_s = self._site.clock.now_s()

    def is_done(self) -> bool:
        if self._started_s is None:
            return True
        played_s = self._site.clock.now_s() - self._started_s - START_LATENCY_S
        if played_s > 0:  # the start channel's work is done, so this only shows that the unit is still there
            self._link.set_mode(self._settings.start_channel, Mode.OFF)
        late_s = played_s - self._duration_s * (1 + CLOCKS_DIFFER)
        if self._daq and not self._daq.is_done():
            if late_s > 0.5:
                raise DeviceError(
                    f"its DAQ did not play; look at the cables to {self._settings.daq_start} "
                    f"{self._settings.daq_clock}".strip()
                )
            return False
        return late_s >= 0

    def stop(self) -> None:
        self._started_s = None
        try:
            if self._daq:
                self._daq.stop()
        finally:
            for channel in sorted(
                self._program, key=lambda channel: channel.number != self._settings.led_channel
            ):
                self._link.set_mode(channel.number, Mode.OFF)
            self._program = []

    def describe(self) -> dict[str, Any]:
        sent = [asdict(channel) | {"mode": channel.mode.name.lower()} for channel in self._program]
        daq = {"daq": self._daq.identity} if self._daq else {}
        return {
            "model": self._settings.driver,
            "paradigm": self._settings.paradigm,
            "program_sent": sent,
        } | daq

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with contextlib.closing(self._link):
                self.stop()
