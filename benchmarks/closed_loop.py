"""The closed loop's software latency, in real time, while both cameras are recorded and previewed.

The protocol, runner, device threads and recorder are the real ones. The cameras are stand-ins that hand out prepared
data as the clock runs, because simulating a sensor would take the processor from what is being measured.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from measuring import table

from evrig.instruments import Devices, load_rig
from evrig.instruments.clock import Clock
from evrig.instruments.interfaces import Readout
from evrig.protocols import Control, plan
from evrig.protocols.previews import Previews, PreviewWriter
from evrig.protocols.runner import start
from evrig.recordings.data import Events, Triggers
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Circle

CELL = Circle(320, 240, 10)
BURST_EVERY_US, BURST_US, BURST_EVENTS = 50_000, 1000, 300
LOOP = {"pulse_ms": 2, "blanking_ms": 20, "refractory_ms": 0, "window_ms": 2, "trigger_per_ms": 50}
LOOP |= {"baseline_s": 0.2, "max_dose_mj_mm2": 1000, "exposure_ms": 20}


class EventSource:
    """One second of events, again and again: a background everywhere, and bursts in the cell."""

    def __init__(self, events_per_s):
        random = np.random.default_rng(0)
        bursts_us = np.arange(0, 10**6, BURST_EVERY_US)[:, None] + random.integers(
            BURST_US, size=BURST_EVENTS
        )
        y, x = np.nonzero(CELL.mask((480, 640)))
        in_cell, count = random.integers(len(x), size=bursts_us.size), int(events_per_s)
        self._second = Events(
            np.append(random.integers(10**6, size=count), bursts_us),
            np.append(random.integers(640, size=count), x[in_cell]),
            np.append(random.integers(480, size=count), y[in_cell]),
            np.append(random.random(count) < 0.5, np.ones(bursts_us.size, bool)),
        ).in_time_order()

    def start(self):
        self.started, self._read_us = time.perf_counter(), 0

    def read(self):
        second, from_us = divmod(self._read_us, 10**6)
        to_us = min(round((time.perf_counter() - self.started) * 1e6) - second * 10**6, 10**6)
        events = self._second[slice(*np.searchsorted(self._second.t_us, [from_us, to_us]))]
        edges_us = np.arange(-(-from_us // 10**5) * 10**5, to_us, 10**5) + second * 10**6
        readout = Readout(
            Events(events.t_us + second * 10**6, *events.columns()[1:]),
            Triggers(edges_us, 0 * edges_us, edges_us >= 0),
        )
        self._read_us, self.handed_over = second * 10**6 + to_us, time.perf_counter()
        return readout


class FrameSource:
    """Frames of shot noise, at 10 Hz."""

    def configure(self, exposure_s, region):
        region = region or Region(0, 0, 800, 640)
        self._image = np.random.default_rng(0).poisson(2000, region[:1:-1]).astype(np.uint16)
        return exposure_s, region

    def arm(self, count, period_s):
        self._started, self._sent, self._count = time.perf_counter(), 0, count

    def read(self):
        before, self._sent = self._sent, min(int(10 * (time.perf_counter() - self._started)), self._count)
        return [(number, self._image) for number in range(before, self._sent)]


class Previewing(Control):
    def __init__(self, rig):
        super().__init__()
        writer = PreviewWriter(Previews(rig))
        self.show_events, self.show_frame = writer.show_events, writer.show_frame


def latencies_ms(events_per_s, seconds, folder):
    """For each pulse: from its batch's handing over, and from the start of its burst, to the LED's driver."""
    source, frames, found = EventSource(events_per_s), FrameSource(), []

    def fire_pulse():
        now = time.perf_counter()
        found.append(
            (1000 * (now - source.handed_over), (now - source.started) * 1e6 % BURST_EVERY_US / 1000)
        )

    @contextmanager
    def opener(rig):
        with Devices(rig, Clock()) as devices:
            events, camera, light = (
                devices[role]._device for role in ("event_camera", "frame_camera", "light")
            )
            events.start, events.read, light.fire_pulse = source.start, source.read, fire_pulse
            camera.configure, camera.arm, camera.read = frames.configure, frames.arm, frames.read
            camera.snap = lambda: frames._image
            yield devices

    labels = CELL.mask((480, 640)).astype(np.uint8)
    labels[60:64, 60:64], labels[400:404, 540:544] = 2, 3  # so that nearly the whole frame is recorded
    tifffile.imwrite(folder / "rois.tif", labels)
    rig = load_rig("virtual", {"simulation": {"specimen": "slide"}})
    planned = plan("closed-loop", rig, LOOP | {"rois": folder / "rois.tif", "duration_s": seconds})
    start(planned, folder / f"run-{events_per_s:g}", Previewing(rig), opener)
    return np.array(found).T


def bare_hand_overs_ms():
    """The same two changes of thread with nothing else going on in the process: what the machine itself allows."""
    found = []
    with ThreadPoolExecutor(1) as camera, ThreadPoolExecutor(1) as light:
        for _ in range(1000):
            time.sleep(0.001)
            handed_over = camera.submit(time.perf_counter).result()
            found.append(1000 * (light.submit(time.perf_counter).result() - handed_over))
    return found


if __name__ == "__main__":
    seconds, rows = 100 if "--full" in sys.argv else 20, []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EVRIG_HOME"] = folder
        for events_per_s in (1e5, 1e6, 1e7):
            batch_ms, burst_ms = latencies_ms(events_per_s, seconds, Path(folder))
            quantiles = [*np.quantile(batch_ms, [0.5, 0.99, 1]), *np.quantile(burst_ms, [0.5, 0.99])]
            rows.append(
                (events_per_s / 1e6, f"{len(batch_ms)} of {seconds * 10**6 // BURST_EVERY_US}", *quantiles)
            )
    rows.append(("bare threads", "", *np.quantile(bare_hand_overs_ms(), [0.5, 0.99, 1]), "", ""))
    header = [
        "million events/s",
        "bursts answered",
        "batch to command, median (ms)",
        "99th percentile",
        "worst",
    ]
    header += ["burst's start to command, median (ms)", "99th percentile"]
    table(
        "Closed-loop latency while recording (target: batch to command under 5 ms at the 99th)", header, rows
    )
