"""Both cameras at once, in real time, through the real drivers, the acquisition loop and the recorder.

Frames come from Micro-Manager's demo camera through the real core and its buffer. Events come from a stand-in for
dv-processing's camera, which loses what is not fetched within a second.
"""

import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import dv_processing as dv
import mm_test_adapters
import numpy as np
from measuring import table

from evrig.instruments import Devices, RigFile, Timeline, load_rig
from evrig.instruments.drivers.dvxplorer import BATCH_S
from evrig.instruments.interfaces import Timing
from evrig.instruments.settings import DeviceSettings
from evrig.protocols.acquisition import Acquisition
from evrig.protocols.control import Control
from evrig.protocols.step import Frames, Step
from evrig.recordings import open_recording
from evrig.recordings.errors import EvrigError
from evrig.recordings.parameters import parse

SIDE, QUEUE_S, BACKGROUND_PER_S = 2400, 1.0, 30_000
RECORD = np.dtype(
    {"names": ["timestamp", "x", "y", "polarity"], "formats": ["<i8", "<i2", "<i2", "i1"], "itemsize": 16}
)
NOISE = {"Mode": "Noise", "Photon Flux": "100"}  # some thousand counts, with their shot noise


class Source:
    """Events uniform over the sensor, which are the hardest to compress, and the sync pulses."""

    ReadoutFPS = dv.io.camera.DVXplorer.ReadoutFPS

    def __init__(self, events_per_s, timeline):
        random, size = np.random.default_rng(0), round(events_per_s * BATCH_S)
        self._tables = np.zeros((20, size), RECORD)
        self._tables["timestamp"] = np.sort(random.integers(BATCH_S * 1e6, size=(20, size)))
        for name, most in (("x", 640), ("y", 480), ("polarity", 2)):
            self._tables[name] = random.integers(most, size=(20, size))
        self._values = {
            "EventResolution": (640, 480),
            "SerialNumber": "",
            "FirmwareVersion": 0,
            "GlobalHold": True,
        }
        self._values |= {"ConnectionSpeed": dv.io.camera.libusb_speed.LIBUSB_SPEED_SUPER, "Running": True}
        self._timeline, self._batch, self._pulse = timeline, 0, 0
        self.started_at, self.worst_lag_s = np.inf, 0.0
        self.events = size * round(timeline.duration_s / BATCH_S)

    def __getattr__(self, name):
        if name.startswith("set"):
            return lambda value: self._values.update({name[3:]: value})
        return lambda: self._values[name.removeprefix("get").removeprefix("is")]

    def getNextEventBatch(self):
        lag_s = time.monotonic() - self.started_at - (self._batch + 1) * BATCH_S
        self._batch += int(max(lag_s - QUEUE_S, 0) / BATCH_S)
        if lag_s < 0:
            return None
        self.worst_lag_s = max(self.worst_lag_s, lag_s)
        self._batch += 1
        table = self._tables[self._batch % 20]
        if self._batch > round(self._timeline.duration_s / BATCH_S):  # the light is off; background goes on
            table = table[:: len(table) // round(BACKGROUND_PER_S * BATCH_S)].copy()
        return Batch(table, round((self._batch - 1) * BATCH_S * 1e6))

    def getNextTriggerBatch(self):
        due_s = self._pulse * self._timeline.sync_period_s
        if self._pulse == self._timeline.sync.count or time.monotonic() - self.started_at < due_s:
            return None
        self._pulse += 1
        return [dv.Trigger(round(due_s * 1e6), dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE)]


class Batch:
    def __init__(self, table, start_us):
        self._table, self._start_us = table, start_us

    def __len__(self):
        return len(self._table)

    def numpy(self):
        table = self._table.view(np.int64).copy().view(RECORD)
        table["timestamp"] += self._start_us
        return table


class StarterSettings(DeviceSettings):
    def open(self, site):
        return Starter(site)


class Starter(Timing):
    """A timing device that only starts the events."""

    def __init__(self, site):
        self._site = site

    def load(self, timeline):
        pass

    def start(self):
        self._site.shared["source"].started_at = time.monotonic()

    def is_done(self):
        return True

    def stop(self):
        self._site.shared["stopped"] = time.monotonic(), time.process_time()

    def describe(self):
        return {}


def measure(frame_hz, events_per_s, duration_s, folder):
    timeline = Timeline(duration_s=duration_s, sync_period_s=1 / frame_hz)
    source = Source(events_per_s, timeline)
    sizes = {"OnCameraCCDXSize": str(SIDE), "OnCameraCCDYSize": str(SIDE)}
    tables = load_rig("virtual").model_dump(include={"limits", "optics"}) | {
        "name": "throughput",
        "micro_manager": {
            "folder": str(mm_test_adapters.device_adapter_path()),
            "config": "MMConfig_demo.cfg",
        },
        "timing": StarterSettings(driver="starter"),
        "event_camera": {"driver": "dvxplorer"},
        "frame_camera": {"driver": "kinetix22", "device": "Camera", "properties": sizes | NOISE}
        | {"triggered": {"FastImage": "1"}, "untriggered": {"FastImage": "0"}, "timestamp_tag": ""},
    }
    found = [SimpleNamespace(serialNumber="", cameraModel=dv.io.camera.CameraModel.DVXPLORER)]
    with (
        mock.patch.multiple(dv.io.camera, discover=lambda: found, open=lambda _: source),
        Devices(parse(RigFile, tables)) as devices,
    ):
        devices.site.shared["source"] = source
        frames = Frames(
            0.85 / frame_hz
        )  # the demo camera runs freely, one exposure and one copy for each frame
        devices.frame_camera.configure(frames.exposure_s)
        devices.frame_camera.snap()  # it repeats this image, so that drawing takes no processor time
        core, waiting, started_cpu_s = devices.site.shared["micro-manager"], [], []

        def watch(elapsed_s):
            waiting.append(core.get_remaining_image_count())
            started_cpu_s.append(time.process_time())

        step = Step("both", timeline, True, frames, None, (), {}, False, None)
        recording = open_recording(
            Acquisition(devices, step, folder / f"{frame_hz}.h5", Control()).run(watch)
        )
        stopped_at, stopped_cpu_s = devices.site.shared["stopped"]
        sealing_s = time.monotonic() - stopped_at
    row = [
        f"{2 * SIDE**2 * frame_hz / 1e6:.0f} MB/s and {events_per_s / 1e6:.0f} M events/s for {duration_s} s",
        f"{recording.frame_count} of {timeline.sync.count}",
        f"{sum(map(len, recording.events(0, round(duration_s * 1e6))))} of {source.events}",
        max(waiting),
        source.worst_lag_s * 1000,
        (stopped_cpu_s - started_cpu_s[0]) / duration_s,
        recording.path.stat().st_size / duration_s / 1e6,
        sealing_s,
        "; ".join(recording.metadata.problems) or "none",
    ]
    recording.path.unlink()
    return row


if __name__ == "__main__":
    duration_s, rows = 120 if "--full" in sys.argv else 20, []
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict("os.environ", EVRIG_HOME=folder):
        for times, target in ((1, "nothing lost"), (2, "any loss flagged")):  # the paper's rates, and twice
            try:
                rows.append([*measure(10 * times, 10e6 * times, duration_s // times, Path(folder)), target])
            except EvrigError as error:
                rows.append([f"{times} times the rates", *[""] * 7, str(error), target])
    header = ["load", "frames kept", "events kept", "most frames waiting", "events' worst wait, ms"]
    header += ["cores used", "written, MB/s", "sealing, s", "flagged", "target"]
    table("Both cameras at once", header, rows)
