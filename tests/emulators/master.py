"""A.M.P.I.'s pulse generators: the Master-8's keys, and the Master-9's COM server in place of pywin32."""

import re
import sys
import threading
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from emulators.wiring import Unit

OFF, FREE_RUN, TRAIN, TRIGGERED = range(4)
SHORTEST_S = {"D": 40e-6, "I": 60e-6, "L": 100e-6}
CABLES = {2: "sync", 3: "patterns", 4: "led"}  # and 1 and 5 to the DAQ's PFI0 and PFI1


class Generator(Unit):
    def __init__(self, bench, daq):
        super().__init__(bench)
        self._daq = daq
        self.paradigm, self.erased = 1, set()
        self._channels, self._links = defaultdict(dict), set()

    def select(self, paradigm):
        assert 1 <= paradigm <= 8
        self.paradigm = paradigm

    def clear(self):
        self.erased.add(self.paradigm)
        for channel in list(self._channels):
            self.set(channel, "mode", OFF)
        self._channels, self._links = defaultdict(dict), set()

    def set(self, channel, key, value):
        assert 1 <= channel <= 8
        assert key not in SHORTEST_S or SHORTEST_S[key] <= value <= 3999, (key, value)
        assert key != "M" or (value == int(value) and 1 <= value <= 59_990)
        self._channels[channel][key] = value
        if (key, value) == ("mode", OFF):
            self.bench.drive(CABLES.get(channel), [self.bench.now_s()], [0])

    def link(self, source, target):
        self._links.add((source, target))

    def fire(self, number, at_s=None):
        at_s, channel = at_s or self.bench.now_s(), self._channels[number]
        if channel.get("mode") == TRIGGERED:
            onsets_s = np.array([at_s + channel["L"]])
        elif channel.get("mode") == TRAIN:
            assert channel["D"] < channel["I"]
            onsets_s = at_s + channel["I"] * np.arange(channel["M"])
        else:
            return
        times_s = np.column_stack([onsets_s, onsets_s + channel["D"]]).ravel()
        self.bench.drive(CABLES.get(number), times_s, np.tile([5, 0], len(onsets_s)))
        if number == 1:
            self.bench.starts_s.append(onsets_s[0])
            clock = {} if "daq clock" in self.bench.pulled else self._channels[5]
            if "daq start" not in self.bench.pulled:
                self._daq.start_edge(onsets_s[0], clock["I"] if clock.get("mode") == FREE_RUN else None)
        for target in [target for source, target in self._links if source == number]:
            assert len(onsets_s) == 1, "a train that fires another channel is not emulated"
            self.fire(target, onsets_s[0])


class Master8(Generator):
    baud, rtscts, replies = 9600, False, b""
    _keys = ""
    COMPLETE = r"A\dE|OAAE|[OFNG]\dE|X\d\dE|[DILM]\d\d+(\.\d{1,6})?E0E|\d"
    BEGUN = r"A\d?|OA{0,2}|[OFNG]\d?|X\d{0,2}|[DILM][\d.]*(E0?)?"

    def receive(self, byte):
        keys = self._keys = (self._keys + chr(byte)).strip()
        if not re.fullmatch(self.COMPLETE, keys):
            assert not keys or re.fullmatch(self.BEGUN, keys), f"unknown keys {keys}"
            return
        self._keys = ""
        if keys.isdigit():
            self.fire(int(keys))
        elif keys == "OAAE":
            self.clear()
        elif keys[0] == "A":
            self.select(int(keys[1]))
        elif keys[0] == "X":
            self.link(int(keys[1]), int(keys[2]))
        elif keys[0] in "OFNG":
            self.set(int(keys[1]), "mode", "OFNG".index(keys[0]))
        else:
            self.set(int(keys[1]), keys[0], float(keys[2:-3]))


class Master9(Generator):
    def __init__(self, bench, daq, monkeypatch):
        super().__init__(bench, daq)
        self._apartments = set()
        initialize = SimpleNamespace(CoInitialize=lambda: self._apartments.add(threading.get_ident()))
        monkeypatch.setitem(sys.modules, "pythoncom", initialize)
        monkeypatch.setitem(sys.modules, "win32com.client.dynamic", SimpleNamespace(Dispatch=self._dispatch))

    def _dispatch(self, name):
        assert name == "AmpiLib.Master9" and threading.get_ident() in self._apartments
        home = threading.get_ident()

        def remote(function):
            def call(*arguments):
                assert threading.get_ident() == home, "a COM object belongs to one thread"
                self.hang_if_stalled()
                if self.fault:
                    raise OSError(-2147352567, "Exception occurred.")
                return function(*arguments)

            return call

        methods = {
            "ChangeParadigm": self.select,
            "ClearParadigm": self.clear,
            "ConnectChannel": self.link,
            "Trigger": self.fire,
        }
        keys = {"ChangeChannelMode": "mode", "SetChannelShape": "shape", "SetChannelN": "M"}
        keys |= {"SetChannelDuration": "D", "SetChannelInterval": "I", "SetChannelDelay": "L"}
        for method, key in keys.items():
            methods[method] = lambda channel, value, key=key: self.set(channel, key, value)
        return SimpleNamespace(
            _FlagAsMethod=lambda *names: None,
            Connect=lambda: not self.fault,
            **{method: remote(function) for method, function in methods.items()},
        )
