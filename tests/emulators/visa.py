"""The DC2200 and the PM100D, beneath the real PyVISA."""

from functools import partial
from itertools import count

import numpy as np
from pyvisa import constants, errors, highlevel

from emulators.wiring import HIGH_V, Unit
from evrig.instruments.waveforms import rise

Status = constants.StatusCode
_paths = count()


def install(monkeypatch, instruments):
    library = VisaLibrary(f"emulated {next(_paths)}")
    library.instruments = instruments
    monkeypatch.setattr(highlevel, "open_visa_library", lambda specification: library)


class VisaLibrary(highlevel.VisaLibraryBase):
    def open_default_resource_manager(self):
        return 1000, Status.success

    def list_resources(self, session, query="?*::INSTR"):
        assert query.startswith("USB"), "discovery must stay off the network"
        return tuple(one.address for one in self.instruments if one.fault != "unplugged")

    def open(self, session, resource_name, access_mode=None, open_timeout=None):
        place = [one.address.split("::")[3] for one in self.instruments].index(resource_name.split("::")[3])
        return place + 1, Status.success

    def write(self, session, data):
        assert data.endswith(b"\n")
        self._reach(session).receive(data.decode("ascii").strip())
        return len(data), Status.success

    def read(self, session, count):
        instrument = self._reach(session)
        if instrument.reply is None:
            raise errors.VisaIOError(Status.error_timeout)
        reply, instrument.reply = instrument.reply, None
        return f"{reply}\n".encode(), Status.success

    def _reach(self, session):
        instrument = self.instruments[session - 1]
        if instrument.fault in ("unplugged", "stalled"):
            raise errors.VisaIOError(
                Status.error_timeout if instrument.fault == "stalled" else Status.error_connection_lost
            )
        return instrument

    def _accept(self, *_):
        return Status.success

    close = set_attribute = disable_event = discard_events = _accept


class ScpiUnit(Unit):
    """`ranges` holds each setting's limits or choices. A bad command has no effect but on the error queue."""

    def __init__(self, bench):
        super().__init__(bench)
        self.errors, self.heard, self.reply = [], [], None
        self.stuck = set()  # settings that take a value without a word, and keep the old one

    def receive(self, line):
        self.heard.append(line)
        head, _, argument = line.lstrip(":").partition(" ")
        name, ranges = head.rstrip("?"), self.ranges()
        if head == "SYST:ERR?":
            self.reply = self.errors.pop(0) if self.errors else '+0,"No error"'
        elif head == "*CLS":
            self.errors.clear()
        elif head in self.queries():
            self.reply = self.queries()[head]()
        elif name not in ranges:
            self.errors.append('-113,"Undefined header"')
        elif head.endswith("?"):
            self.reply = ranges[name][argument == "MAX"] if argument else self.values[name]
        elif isinstance(ranges[name], set) and argument in ranges[name]:
            self.set(name, argument)
        elif isinstance(ranges[name], tuple) and ranges[name][0] <= float(argument) <= ranges[name][1]:
            self.set(name, round(float(argument), 6 if name.endswith("OFFT") else 4))
        else:
            self.errors.append('-222,"Data out of range"')

    def set(self, name, value):
        if name not in self.stuck:
            self.values[name] = value


class Dc2200(ScpiUnit):
    address = "USB0::0x1313::0x80C8::M00412345::INSTR"
    a_per_v = 2.0
    levels_in_percent = True

    def __init__(self, bench):
        super().__init__(bench)
        self.values = dict.fromkeys(("OUTP", "SOUR:CCUR", "SOUR:TTL", "SOUR:IMOD:LOW", "SOUR:IMOD:HIGH"), 0)
        self.values |= {"OUTP:TERM": 1, "SOUR:CURR:LIM:AMPL": 9, "SOUR:MODE": "CC"}
        self.values |= {"SOUR:IMOD:FUNC": "SIN", "SOUR:IMOD:FREQ": 100}
        self.values |= {"SOUR:PWM": 0, "SOUR:PWM:FREQ": 100, "SOUR:PWM:DCYC": 50, "SOUR:PWM:COUN": 0}
        self.values |= {"SOUR:PULS:BRIG": 0, "SOUR:PULS:ONT": 1, "SOUR:PULS:OFFT": 1, "SOUR:PULS:COUN": 0}
        self._since_s = 0.0
        bench.current_a = self.current_a

    def ranges(self):
        limit_a = self.values["SOUR:CURR:LIM:AMPL"]
        level = (0, 100 if self.levels_in_percent else limit_a)
        return {
            "OUTP": (0, 1),
            "OUTP:TERM": (1, 2),
            "SOUR:CURR:LIM:AMPL": (0, 9 if self.values["OUTP:TERM"] == 1 else 2),
            "SOUR:MODE": {"CC", "PWM", "PULS", "IMOD", "EMOD", "TTL"},
            "SOUR:CCUR": (0, limit_a),
            "SOUR:TTL": (0, limit_a),
            "SOUR:PWM": (0, limit_a),
            "SOUR:PWM:FREQ": (0.1, 20_000),
            "SOUR:PWM:DCYC": (0.1, 99.9),
            "SOUR:PWM:COUN": (0, 1000),
            "SOUR:PULS:BRIG": (0, 100),
            "SOUR:PULS:ONT": (1e-6, 10),
            "SOUR:PULS:OFFT": (1e-6, 10),
            "SOUR:PULS:COUN": (0, 1000),
            "SOUR:IMOD:FUNC": {"SIN", "SQU", "TRI"},
            "SOUR:IMOD:FREQ": (20, 100_000),
            "SOUR:IMOD:LOW": level,
            "SOUR:IMOD:HIGH": level,
        }

    def queries(self):
        return {
            "*IDN?": lambda: "Thorlabs,DC2200,M00412345,1.2.0",
            "OUTP?": lambda: int(self.is_on),
            "MEAS:CURR?": self.bench.led_a,
            "OUTP:PROT:TEMP:DRIV:TRIP?": lambda: 0,
            "OUTP:PROT:TEMP:HEAD:TRIP?": partial(int, self.fault == "error"),
        }

    @property
    def is_on(self):
        return bool(self.values["OUTP"]) and self.fault != "error"  # its error is a head that overheats

    def set(self, name, value):
        if name in ("SOUR:MODE", "OUTP:TERM") and self.is_on:
            self.errors.append('-221,"Settings conflict"')
            return
        with self.bench.up_to_date():
            super().set(name, value)
            self._since_s = self.bench.time_s

    def current_a(self, time_s):
        values, mode = self.values, self.values["SOUR:MODE"]
        if mode == "IMOD":
            shape = {"SIN": "sine", "SQU": "square", "TRI": "triangle"}[values["SOUR:IMOD:FUNC"]]
            height = rise(
                shape, (time_s - self._since_s) * values["SOUR:IMOD:FREQ"] + 0.3
            )  # at a phase of its own
            current_a = (
                values["SOUR:IMOD:LOW"] + (values["SOUR:IMOD:HIGH"] - values["SOUR:IMOD:LOW"]) * height
            )
            current_a *= values["SOUR:CURR:LIM:AMPL"] / 100 if self.levels_in_percent else 1
        elif mode == "PWM":
            cycle, phase = np.divmod((time_s - self._since_s) * values["SOUR:PWM:FREQ"], 1)
            counting = cycle < (values["SOUR:PWM:COUN"] or np.inf)
            current_a = values["SOUR:PWM"] * (counting & (phase < values["SOUR:PWM:DCYC"] / 100))
        elif mode == "PULS":
            on_s = values["SOUR:PULS:ONT"]
            cycle, within_s = np.divmod(time_s - self._since_s, on_s + values["SOUR:PULS:OFFT"])
            lit = (cycle < (values["SOUR:PULS:COUN"] or np.inf)) & (within_s < on_s)
            current_a = values["SOUR:PULS:BRIG"] / 100 * values["SOUR:CURR:LIM:AMPL"] * lit
        elif mode == "CC":
            current_a = np.full(np.shape(time_s), values["SOUR:CCUR"])
        else:
            volts = self.bench.led_volts(time_s)
            current_a = volts * self.a_per_v if mode == "EMOD" else (volts > HIGH_V) * values["SOUR:TTL"]
        return np.clip(current_a, 0.0, values["SOUR:CURR:LIM:AMPL"]) * float(self.is_on)


class Pm100(ScpiUnit):
    address = "USB0::0x1313::0x8078::P0012345::INSTR"
    sensor = "S120C"

    def __init__(self, bench, meter):
        super().__init__(bench)
        self.values = {"SENS:CORR:WAV": 633, "SENS:POW:UNIT": "DBM", "SENS:POW:RANG:AUTO": 0}
        self._meter = meter

    def ranges(self):
        return {"SENS:CORR:WAV": (400, 1100), "SENS:POW:UNIT": {"W", "DBM"}, "SENS:POW:RANG:AUTO": (0, 1)}

    def queries(self):
        return {
            "*IDN?": lambda: "Thorlabs,PM100D,P0012345,2.8.1",
            "SYST:SENS:IDN?": lambda: f"{self.sensor},1234567,01-Jan-2026,1,18,289",
            "MEAS:POW?": self._power,
        }

    def _power(self):
        assert self.values["SENS:POW:UNIT"] == "W"
        return "9.9E37" if self.fault == "error" else f"{self._meter.power_uw() / 1e6:.8E}"
