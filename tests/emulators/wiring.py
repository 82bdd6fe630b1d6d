"""The cables between the emulators, and what every emulator shares. Light and images come from the virtual bench."""

import threading
from dataclasses import replace

import numpy as np

from evrig.instruments.clock import VirtualClock
from evrig.instruments.virtual.bench import Bench

HIGH_V = 2.0


class Steps:
    """A voltage that holds each value until the next time."""

    def __init__(self, times_s=(), volts=(), before_v=0.0):
        self.times_s = np.concatenate([[-np.inf], times_s])
        self.volts = np.concatenate([[before_v], volts])
        high = self.volts > HIGH_V
        edges = np.flatnonzero(high[1:] != high[:-1]) + 1
        self.edges_s, self.rising = self.times_s[edges], high[edges]

    def at(self, time_s):
        return self.volts[np.searchsorted(self.times_s, time_s, side="right") - 1]


class Clock(VirtualClock):
    """The bench is simulated while the caller sleeps, so that no device's time-out has to allow for it."""

    bench = None

    def sleep(self, seconds):
        super().sleep(seconds)
        with self.bench.up_to_date():
            for watcher in self.bench.watchers:
                watcher()


class WiredBench(Bench):
    """Cables that can be pulled: "led", "patterns", "sync to events", "sync to frames", "daq start", "daq clock"."""

    def __init__(self, site):
        super().__init__(site)
        self.lines = {"led": Steps(), "sync": Steps(), "patterns": Steps()}
        self.pulled = set()
        self.watchers = []
        self._stepped_to_s = -np.inf

    def drive(self, line, times_s, volts):
        with self.up_to_date():
            if line in self.lines:
                self.lines[line] = Steps(times_s, volts, self.lines[line].at(self.time_s))

    def now_s(self):
        with self.up_to_date():
            return self.time_s

    def led_volts(self, time_s):
        return self.lines["led"].at(time_s) * ("led" not in self.pulled)

    def led_a(self, later_s=0.0):
        return float(self.current_a(np.array([self.now_s() + later_s]))[0])

    def is_dark(self):
        """Now, and for as long as the devices would go on by themselves."""
        return not self.current_a(self.now_s() + np.arange(0, 10, 0.003)).any()

    def plug(self, camera, cable):
        """The camera sees sync pulses only while its cable is in."""
        observe = camera.observe
        camera.observe = lambda stretch: observe(
            replace(stretch, sync_edges=[]) if cable in self.pulled else stretch
        )
        return camera

    def _sync_edges(self, start_s, stop_s):
        line = self.lines["sync"]
        within = slice(*np.searchsorted(line.edges_s, [start_s, stop_s]))
        return list(zip(line.edges_s[within].tolist(), line.rising[within].tolist(), strict=True))

    def _step_patterns(self):
        line = self.lines["patterns"]
        for due_s in line.edges_s[line.rising & (line.edges_s > self._stepped_to_s)]:
            if due_s > self.time_s + 1e-9:
                return due_s
            self._stepped_to_s = due_s
            if "patterns" not in self.pulled:
                self.step_pattern()
        return np.inf


class Unit:
    """An instrument. Its `fault` is None, "unplugged", "stalled" or "error"."""

    def __init__(self, bench):
        self.bench = bench
        self.fault = None
        self.switched_off = threading.Event()

    def hang_if_stalled(self):
        """For libraries with no time-out of their own. It lets go only after the light is off."""
        if self.fault == "stalled":
            while not self.switched_off.wait(0.02) and not self.bench.is_dark():
                pass
            self.fault = "unplugged"
