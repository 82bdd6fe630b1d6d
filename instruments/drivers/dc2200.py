"""Thorlabs' DC2200 LED driver."""

import contextlib
import math
from typing import Any, Literal

from evrig.instruments.drivers.scpi import Scpi, ScpiSettings
from evrig.instruments.drivers.signals import ModulatedLightSettings, gate_trains, led_signal
from evrig.instruments.interfaces import DeviceError, Light
from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import Site
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic
from evrig.recordings.errors import BadInput

PRODUCTS = (0x80C8, 0x80C0)
MODES = {"CC": 1, "PWM": 3, "PULS": 4, "IMOD": 5, "EMOD": 6, "TTL": 7}
SHAPES = {"sine": ("SIN", 1), "square": ("SQU", 2), "triangle": ("TRI", 3)}
SLOWEST_INTERNAL_HZ = 20
RESOLUTION_A = 0.001
LONGEST_PULSE_S, SHORTEST_PAUSE_S, MOST_PULSES = 10, 1e-6, 1000
SPARE_S = 5  # beyond a Timeline whose steady light no cable ends; the timing device starts after the light
EXCESS_SHARE, EXCESS_A = 0.15, 0.03  # a current this far above the Timeline's peak is no error of measurement
TRIPS = {
    "OUTP:PROT:TEMP:DRIV:TRIP?": "the driver is too hot",
    "OUTP:PROT:TEMP:HEAD:TRIP?": "the LED is too hot",
}


class Dc2200Settings(ScpiSettings, ModulatedLightSettings):
    terminal: Literal[1, 2] = 1

    def open(self, site: Site) -> Light:
        link = Scpi("DC2200", PRODUCTS, self)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(link.close)
            light = Dc2200(link, self, site.rig)
            on_failure.pop_all()
        return light

    def check(self, timeline: Timeline, rig: RigFile) -> None:
        if timeline.led.peak_a:
            self.mode(timeline, rig)

    def mode(self, timeline: Timeline, rig: RigFile) -> str:
        """The timing device makes the waveform if it can, because the light then ends even if the computer hangs."""
        wave, signal = timeline.led, led_signal(rig)
        if signal == "analog":
            most_a = self.modulation_a_per_v * self.modulation_max_v
            if wave.peak_a > most_a:
                raise BadInput(
                    f"{wave.peak_a:g} A is more than the {most_a:g} A of the LED's modulation input"
                )
            return "EMOD"
        if signal == "ttl" and gate_trains(timeline) is not None:
            return "TTL"
        if isinstance(wave, Constant) or (isinstance(wave, Periodic) and wave.low_a == wave.high_a):
            return "PULS"
        if (
            isinstance(wave, Periodic)
            and wave.shape in SHAPES
            and wave.frequency_hz >= SLOWEST_INTERNAL_HZ
            and wave.low_a < wave.high_a
        ):
            return "IMOD"
        raise BadInput(
            "this waveform needs a DAQ's analog output on the LED's modulation input; without one the DC2200 plays "
            f"steady light, and a triangle, sine or square of {SLOWEST_INTERNAL_HZ} Hz or more"
            + (", and equal square pulses from darkness" if signal else "")
        )


class Dc2200(Light):
    def __init__(self, link: Scpi, settings: Dc2200Settings, rig: RigFile) -> None:
        self._link = link
        self._settings = settings
        self._rig = rig
        self._set: dict[str, Any] = {}
        self._peak_a = 0.0
        self._armed = False
        self.darken()
        link.tell("*CLS")
        self._identity = link.identity()
        link.set_number("OUTP:TERM", settings.terminal, 0.1)
        most_a, limit_a = link.number("SOUR:CURR:LIM:AMPL? MAX"), rig.limits.max_current_a
        if limit_a > most_a:
            raise DeviceError(
                f"max_current_a is {limit_a:g} A, and terminal {settings.terminal} allows {most_a:g} A; "
                "lower it, or look at the LED's plug and at `terminal`"
            )
        self._limit_a = link.set_number("SOUR:CURR:LIM:AMPL", limit_a, RESOLUTION_A)

    def shine(self, current_a: float) -> None:
        self._rig.limits.check_current(current_a)
        if self._set.get("mode") != "CC" or not self._link.has_choice("SOUR:MODE", "CC", MODES["CC"]):
            self._enter("CC")  # which goes dark for a moment, so a mere change of level does without it
        self._set["current_a"] = self._link.set_number("SOUR:CCUR", current_a, RESOLUTION_A)
        self._switch_on(current_a)

    def shine_for(self, current_a: float, longest_s: float) -> None:
        """A counted train of long pulses, 1 µs apart. Where it cannot be that long or that fine, plain steady light."""
        self._rig.limits.check_current(current_a)
        self._enter("PULS")
        link, pulses = self._link, math.ceil(longest_s / LONGEST_PULSE_S)
        link.tell(f"SOUR:PULS:BRIG {min(100 * current_a / self._limit_a, 100):.7g}")  # percent of the limit
        taken_a = link.number("SOUR:PULS:BRIG?") / 100 * self._limit_a
        if pulses > MOST_PULSES or abs(taken_a - current_a) > max(RESOLUTION_A, 0.005 * current_a):
            self.shine(current_a)
            return
        link.set_number("SOUR:PULS:COUN", pulses, 0.1)
        link.set_number("SOUR:PULS:ONT", max(longest_s / pulses, 0.01), 0.001)
        link.set_number("SOUR:PULS:OFFT", SHORTEST_PAUSE_S, SHORTEST_PAUSE_S / 2)
        self._set |= {"current_a": taken_a, "ends_after_s": longest_s}
        self._switch_on(current_a)

    def follow(self, timeline: Timeline) -> None:
        wave = timeline.led
        self._rig.limits.check_current(wave.peak_a)
        mode = self._settings.mode(timeline, self._rig)
        if mode == "PULS":
            self.shine_for(wave.peak_a, timeline.duration_s + SPARE_S)
            return
        self._enter(mode)
        if mode == "TTL":
            self._set["current_a"] = self._link.set_number("SOUR:TTL", wave.peak_a, RESOLUTION_A)
        elif mode == "IMOD":
            assert isinstance(wave, Periodic)
            self._set_internal(wave)
        self._switch_on(wave.peak_a)

    def arm_pulse(self, current_a: float, width_s: float) -> None:
        """One cycle of PWM, which the DC2200 starts to count when its output is switched on."""
        self._rig.limits.check_current(current_a)
        self._enter("PWM")
        link, frequency_hz = self._link, 0.5 / width_s
        link.set_number("SOUR:PWM:COUN", 1, 0.1)
        link.set_number("SOUR:PWM:DCYC", 50, 0.01)
        self._set["frequency_hz"] = link.set_number("SOUR:PWM:FREQ", frequency_hz, frequency_hz * 0.005)
        self._set["current_a"] = link.set_number("SOUR:PWM", current_a, RESOLUTION_A)
        self._peak_a, self._armed = current_a, True

    def fire_pulse(self) -> None:
        if not self._armed:
            raise BadInput("no pulse is armed")
        self._armed = False
        self._link.tell("OUTP 1")

    def darken(self) -> None:
        self._armed = False
        self._link.write("OUTP 0")
        if self._link.number("OUTP?"):
            raise DeviceError("its output stays on")

    def is_lit(self) -> bool:
        if not self._link.number("OUTP?"):
            return False
        current_a = self._link.number("MEAS:CURR?")
        if current_a > self._peak_a * (1 + EXCESS_SHARE) + EXCESS_A:
            self.darken()
            raise DeviceError(
                f"it drew {current_a:.3g} A where {self._peak_a:.3g} A was the most asked for; "
                "run `evrig check`, and look at modulation_a_per_v and the modulation cable"
            )
        return True

    def describe(self) -> dict[str, Any]:
        return {
            **self._identity,
            "limit_a": self._limit_a,
            "output": "on" if self._link.number("OUTP?") else "off",
            "measured_a": self._link.number("MEAS:CURR?"),
            **self._set,
        }

    def close(self) -> None:
        if self._link.is_open:
            with contextlib.closing(self._link):
                self.darken()

    def _enter(self, mode: str) -> None:
        self.darken()
        # The limit can be raised at the front panel, and is all that bounds external modulation.
        self._link.set_number("SOUR:CURR:LIM:AMPL", self._limit_a, RESOLUTION_A)
        self._link.set_choice("SOUR:MODE", mode, MODES[mode])
        self._set = {"mode": mode}

    def _set_internal(self, wave: Periodic) -> None:
        link = self._link
        per_a = 100 / self._limit_a if link.number("SOUR:IMOD:HIGH? MAX") == 100 else 1  # percent or amperes
        link.set_choice("SOUR:IMOD:FUNC", *SHAPES[wave.shape])
        self._set["frequency_hz"] = link.set_number(
            "SOUR:IMOD:FREQ", wave.frequency_hz, wave.frequency_hz * 1e-5
        )
        link.tell("SOUR:IMOD:LOW 0")  # so that the high level is never set below the low
        self._set["high_a"] = (
            link.set_number("SOUR:IMOD:HIGH", wave.high_a * per_a, RESOLUTION_A * per_a) / per_a
        )
        self._set["low_a"] = (
            link.set_number("SOUR:IMOD:LOW", wave.low_a * per_a, RESOLUTION_A * per_a) / per_a
        )

    def _switch_on(self, peak_a: float) -> None:
        self._peak_a = peak_a
        try:
            self._link.tell("OUTP 1")
            if not self._link.number("OUTP?"):
                causes = [cause for query, cause in TRIPS.items() if self._link.number(query)]
                raise DeviceError(
                    f"its output stays off: {' and '.join(causes) or 'look at its interlock and the LED plug'}"
                )
        except DeviceError:
            self.darken()
            raise
