"""An NI board, beneath the real `nidaqmx.Task`. It is an X Series board unless `clocked_lines` is false."""

from dataclasses import dataclass, field

import nidaqmx
import numpy as np

from emulators.wiring import Unit

ANALOG, DIGITAL, FINITE, RISING = 10102, 10153, 10178, 10280
TIMEBASE_HZ = 100e6
CHANNELS = {f"Dev1/{name}" for name in ("ao0", "ao1", *(f"port0/line{line}" for line in range(8)))}


def refuse(code, text):
    raise nidaqmx.DaqError(text, code)


@dataclass(eq=False)
class Task:
    kind: int = 0
    channels: list = field(default_factory=list)
    rate_hz: float = 0
    source: str = ""
    trigger: str = ""
    count: int = 0
    data: np.ndarray | None = None
    armed: bool = False
    ends_s: float = np.inf


class Daq(Unit):
    clocked_lines = True
    simulated = False
    ppm = 0.0

    def __init__(self, bench, cables, monkeypatch):
        super().__init__(bench)
        self.cables = cables  # from a channel to the bench's line
        self.tasks = []
        monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_: self)

    def _reach(self):
        self.hang_if_stalled()
        if self.fault == "unplugged":
            refuse(-201003, "Device cannot be accessed.")

    def get_system_info_attribute_string(self, attribute):
        return "" if self.fault == "unplugged" else "Dev1"

    def get_device_attribute_string(self, name, attribute):
        return "USB-6341" if self.clocked_lines else "USB-6001"

    def get_device_attribute_uint32(self, name, attribute):
        return 0x1F2E3D4

    def get_device_attribute_bool(self, name, attribute):
        return self.simulated

    def create_task(self, name):
        self.tasks.append(Task())
        return self.tasks[-1], True

    def hash_task_handle(self, task):
        return id(task)

    def internal_get_last_created_chan(self):
        return None

    def get_task_attribute_string(self, task, attribute):
        return {0x1276: "task", 0x1273: ",".join(task.channels)}[attribute]

    def get_chan_attribute_int32(self, task, channel, attribute):
        return {0x187F: task.kind}[attribute]

    def get_write_attribute_uint32(self, task, attribute):
        return {0x217F: 1}[attribute]

    def get_timing_attribute_double(self, task, attribute):
        return {0x1344: task.rate_hz}[attribute]

    def create_ao_voltage_chan(self, task, channel, name, low_v, high_v, *_):
        self._add(task, channel, ANALOG)
        task.range_v = low_v, high_v

    def create_do_chan(self, task, channel, *_):
        self._add(task, channel, DIGITAL)

    def _add(self, task, channel, kind):
        self._reach()
        if channel not in CHANNELS or ("/ao" in channel) != (kind == ANALOG) or task.kind not in (0, kind):
            refuse(-200170, "Physical channel specified does not exist on this device.")
        task.kind = kind
        task.channels.append(channel)

    def cfg_samp_clk_timing(self, task, rate_hz, source, edge, mode, count):
        assert (edge, mode) == (RISING, FINITE)
        if count < 2 or rate_hz > (900e3 if self.clocked_lines else 5e3):
            refuse(-200077, "Requested value is not a supported value for this property.")
        if not self.clocked_lines and (task.kind == DIGITAL or source):
            refuse(-200077, "Requested value is not a supported value for this property.")
        if source not in ("", "/Dev1/ao/SampleClock", "/Dev1/PFI1"):
            refuse(-89136, "Specified route cannot be satisfied.")
        task.rate_hz = rate_hz if source else TIMEBASE_HZ / round(TIMEBASE_HZ / rate_hz)
        task.source, task.count = source, count

    def cfg_dig_edge_start_trig(self, task, source, edge):
        if (source, edge) != ("/Dev1/PFI0", RISING):
            refuse(-89136, "Specified route cannot be satisfied.")
        task.trigger = source

    def write_analog_f64(self, task, count, auto_start, timeout, layout, data):
        if data.min() < task.range_v[0] or data.max() > task.range_v[1]:
            refuse(-200561, "Attempted writing analog data that is too large or too small.")
        return self._write(task, count, auto_start, np.round(data * 2**15 / 5) * 5 / 2**15)

    def write_digital_lines(self, task, count, auto_start, timeout, layout, data):
        return self._write(task, count, auto_start, data * 5.0)

    def _write(self, task, count, auto_start, volts):
        self._reach()
        if any(
            other is not task and other.kind == task.kind and other.data is not None for other in self.tasks
        ):
            refuse(-50103, "The specified resource is reserved.")
        task.data = volts.reshape(len(task.channels), count)
        if auto_start:
            assert not task.rate_hz
            self._play(task, self.bench.now_s(), 0)
        return count

    def start_task(self, task):
        self._reach()
        if task.data is None or task.data.shape[1] != task.count:
            refuse(-200462, "Generation cannot be started, because the output buffer is empty.")
        task.armed = True
        if not task.trigger and not task.source:
            self.bench.starts_s.append(self.bench.now_s())
            self._run(task, self.bench.now_s(), None)

    def start_edge(self, time_s, clock_period_s):
        """From a pulse generator on PFI0, whose clock on PFI1 has the given period, or does not run."""
        for task in self.tasks:
            if task.armed and task.trigger and (clock_period_s or not task.source):
                self._run(task, time_s, clock_period_s if task.source else None)

    def _run(self, leader, start_s, period_s):
        period_s = period_s or (1 + self.ppm / 1e6) / leader.rate_hz
        for task in self.tasks:
            if task is leader or (task.armed and task.source == "/Dev1/ao/SampleClock"):
                self._play(task, start_s, period_s)

    def _play(self, task, start_s, period_s):
        task.ends_s = start_s + period_s * (task.data.shape[1] - 1)
        for channel, volts in zip(task.channels, task.data, strict=True):
            changes = np.flatnonzero(np.diff(volts, prepend=np.nan))
            self.bench.drive(self.cables.get(channel), start_s + changes * period_s, volts[changes])

    def is_task_done(self, task):
        self._reach()
        if self.fault == "error":
            refuse(-200290, "The generation has stopped to prevent the regeneration of old samples.")
        return self.bench.now_s() >= task.ends_s - 1e-9

    def clear_task(self, task):
        self.tasks.remove(task)
        self._reach()
        for channel in task.channels if task.armed else ():
            self.bench.drive(self.cables.get(channel), [], [])  # the output keeps its value
