from contextlib import contextmanager

import numpy as np
import pytest
import tifffile

from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.recordings.rois import Circle

SHAPE = 96, 128
DISCS = [Circle(36, 46, 9), Circle(62, 40, 9), Circle(92, 56, 9)]


def small_rig(specimen="organoid", settings=(), **tables):
    changes = {
        "event_camera": {"width": SHAPE[1], "height": SHAPE[0], "offset_um": (2, -1)},
        "frame_camera": {"width": 180, "height": 150, "offset_um": (-1, 2)},
        "projector": {"width": 200, "height": 160, "offset_um": (1, 1)},
        "simulation": {"specimen": {"kind": specimen, "width_um": 110, "height_um": 90, **dict(settings)}},
    }
    for name, table in tables.items():
        changes[name] = table and changes.get(name, {}) | table
    return load_rig("virtual", changes)


class Witness:
    """Opens the rig, and watches the bench: each flash of patterned light, and where it falls."""

    def __init__(self, on_stretch=lambda witness: None):
        self.on_stretch = on_stretch
        self.flashes = []  # bench time, and the pattern
        self.changed_while_lit = False
        self.recorded_s = 0.0

    @contextmanager
    def __call__(self, rig):
        with Devices(rig) as devices:
            self.devices, self.bench, self._lit, self._shown = devices, Bench.of(devices.site), False, None
            self.views = {
                role: devices[role]._device.view for role in ("event_camera", "frame_camera", "projector")
            }
            self.bench.observers.append(self)
            try:
                yield devices
            finally:
                self.ends_dark = self.is_dark()

    @property
    def pattern(self):
        return self.bench.light_on.args[0]

    def is_dark(self):
        return not self.devices.light.is_lit() and not self.pattern.any()

    def observe(self, stretch):
        if not self.bench.timeline:
            self._lit = False
            return
        times_s = np.linspace(stretch.start_s + 1e-6, stretch.stop_s - 1e-6, 100)
        lit = self.bench.current_a(times_s) > 0
        self.changed_while_lit |= self.pattern is not self._shown and (self._lit or lit[0])
        self.flashes += [(time_s, self.pattern) for time_s in times_s[lit & ~np.append(self._lit, lit[:-1])]]
        self._lit, self._shown = lit[-1], self.pattern
        self.recorded_s += stretch.stop_s - stretch.start_s
        self.on_stretch(self)

    def on_sensor(self, pattern):
        return self.views["event_camera"].sees(pattern, self.views["projector"])

    def lit_discs(self):
        """For each flash, the numbers of the discs that it lit."""
        return [
            tuple(
                n for n, disc in enumerate(DISCS, 1) if self.on_sensor(pattern)[disc.mask(SHAPE)].mean() > 0.1
            )
            for _, pattern in self.flashes
        ]


@pytest.fixture(scope="session")
def rig():
    return small_rig


@pytest.fixture(scope="session")
def witness():
    return Witness


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    """A label TIFF of three discs."""
    path = tmp_path_factory.mktemp("rois") / "discs.tif"
    tifffile.imwrite(path, sum(n * disc.mask(SHAPE) for n, disc in enumerate(DISCS, 1)).astype(np.uint8))
    return path


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of an analysis' time, and the window's test covers it."""
    monkeypatch.setattr("evrig.analysis.report.write_report", lambda *_: None)
