"""The virtual event camera: pixels, hot pixels, a readout with a limited rate, and a clock of its own."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.event_sensors import DvxplorerSensor, EventSensor, Imx636Sensor
from evrig.instruments.interfaces import EventCamera, Readout
from evrig.instruments.settings import Site
from evrig.instruments.virtual.bench import LONGEST_STRETCH_S, PHOTONS_PER_UJ, Bench, Scene, Stretch
from evrig.instruments.virtual.pixels import Crossings, PixelPhysics, Pixels
from evrig.instruments.virtual.specimens import Grid
from evrig.instruments.virtual.view import Mounting
from evrig.recordings.data import Events, Triggers
from evrig.recordings.metadata import Region

CONVERTED_SHARE = 0.2  # quantum efficiency times fill factor
CLOCK_ORIGIN_US = 1_000_000


class SimulatedSensor(Mounting, EventSensor, PixelPhysics):
    readout_us: ClassVar[int]
    rotation_deg: float = 2.5
    offset_um: tuple[float, float] = (14, -8)
    hot_share: float = Field(0.0002, ge=0, le=0.05)
    dead_share: float = Field(0, ge=0, le=0.05)
    reset_noise_hz: NonNegativeFloat = Field(0, description="Random events that reset their pixel")
    drift_ppm: float = 35
    max_events_per_s: PositiveFloat = 100e6

    def open(self, site: Site) -> EventCamera:
        return VirtualEventCamera(Bench.of(site), self)


class DvxplorerSettings(DvxplorerSensor, SimulatedSensor):
    timeout_s: PositiveFloat = 300  # or else the real sensor's would be inherited
    readout_us: ClassVar[int] = 200


class Imx636Settings(Imx636Sensor, SimulatedSensor):
    timeout_s: PositiveFloat = 300
    readout_us: ClassVar[int] = 1


class VirtualEventCamera(EventCamera):
    def __init__(self, bench: Bench, settings: SimulatedSensor) -> None:
        self._bench = bench
        self._settings = settings
        self._random = random = bench.random("event camera")
        shape = settings.height, settings.width
        self.view = settings.view(shape, bench.rig.event_um_per_px)
        electrons_per_uw_mm2 = CONVERTED_SHARE * PHOTONS_PER_UJ * (settings.pixel_um / 1000) ** 2
        self.pixels = Pixels(shape, settings, electrons_per_uw_mm2, random)
        size = shape[0] * shape[1]
        self.hot_pixels = random.choice(size, round(settings.hot_share * size), replace=False)
        self._hot_rates_hz = 10 ** random.uniform(1, 3, len(self.hot_pixels))
        self._hot_on_shares = random.choice([0.05, 0.95], len(self.hot_pixels), p=[0.3, 0.7])
        self.dead_pixels = bench.random("dead pixels").choice(size, round(settings.dead_share * size), False)
        self._events: list[Events] = []
        self._edges: list[tuple[int, int, bool]] = []
        self._gaps = 0
        self._seen: tuple[Scene, Region, Grid] | None = None
        self._glow_seen: tuple[Scene, Region, Grid] | None = None
        self.set_threshold(settings.threshold)

    def set_threshold(self, threshold: int) -> None:
        self._settings.check_threshold(threshold)
        with self._bench.up_to_date():
            self._threshold = threshold
            self.pixels.set_threshold(np.log1p(self._settings.nominal_contrast(threshold)))

    def start(self) -> None:
        self.stop()
        bench = self._bench
        with bench.up_to_date():
            region = self.view.covered_by(bench.scene().view)
            uw_mm2 = bench.uw_mm2("events", np.array([bench.time_s]))[0]
            light, glow = self._image(bench.scene(), region) * uw_mm2, self._glow(bench.scene(), region)
            self.pixels.settle(region, light if glow is None else light + glow)
            self._events, self._edges, self._gaps = [], [], 0
            bench.observers.append(self)

    def read(self) -> Readout:
        with self._bench.up_to_date():
            triggers = Triggers(*np.array(self._edges, np.int64).reshape(-1, 3).T)
            readout = Readout(Events.join(self._events), triggers, self._gaps)
            self._events, self._edges, self._gaps = [], [], 0
        return readout

    def stop(self) -> None:
        with self._bench.up_to_date():
            if self in self._bench.observers:
                self._bench.observers.remove(self)

    def describe(self) -> dict[str, Any]:
        return {"model": self._settings.driver, "threshold": self._threshold}

    def close(self) -> None:
        self.stop()

    def clock_us(self, bench_time_s: Any) -> Any:
        return CLOCK_ORIGIN_US + bench_time_s * (1e6 + self._settings.drift_ppm)

    def observe(self, stretch: Stretch) -> None:
        seconds = stretch.stop_s - stretch.start_s
        steps = max(round(seconds / self._bench.specimen.step_s), 1)
        uw_mm2 = self._bench.uw_mm2(
            "events", stretch.start_s + seconds * np.arange(1, steps + 1) / steps - 1e-7
        )
        region = self.view.covered_by(stretch.first.view, stretch.last.view)
        first, last = self._image(stretch.first, region), self._image(stretch.last, region)
        glows = self._glow(stretch.first, region), self._glow(stretch.last, region)
        overflows = self.pixels.overflows
        parts = [
            self.pixels.follow(region, first, last, uw_mm2, seconds / steps, *glows),
            self.pixels.drift_outside(region, seconds),
            self._spontaneous(seconds),
        ]
        self._read_out(stretch, *map(np.concatenate, zip(*parts, strict=True)))
        self._gaps += self.pixels.overflows - overflows
        self._edges += [(round(self.clock_us(time_s)), 0, rising) for time_s, rising in stretch.sync_edges]

    def _image(self, scene: Scene, region: Region) -> Grid:
        if self._seen is None or self._seen[0] is not scene or self._seen[1] != region:
            self._seen = scene, region, self.view.sees(scene.emission, scene.view, region)
        return self._seen[2]

    def _glow(self, scene: Scene, region: Region) -> Grid | None:
        """In uW/mm2."""
        if scene.glow is None:
            return None
        if self._glow_seen is None or self._glow_seen[0] is not scene or self._glow_seen[1] != region:
            self._glow_seen = scene, region, self.view.sees(scene.glow, scene.view, region)
        return self._glow_seen[2] * self._bench.glow_uw_mm2("events")

    def _spontaneous(self, seconds: float) -> Crossings:
        """Hot pixels, and noise events that reset their pixel."""
        random, size = self._random, self.view.shape[0] * self.view.shape[1]
        hot = np.repeat(np.arange(len(self.hot_pixels)), random.poisson(self._hot_rates_hz * seconds))
        noisy = random.integers(size, size=random.poisson(self._settings.reset_noise_hz * size * seconds))
        self.pixels.reset(noisy)
        pixels = np.concatenate([self.hot_pixels[hot], noisy])
        on = random.random(len(pixels)) < np.concatenate([self._hot_on_shares[hot], np.full(len(noisy), 0.5)])
        return random.uniform(0, seconds, len(pixels)).astype(np.float32), (2 * pixels + on).astype(np.int32)

    def _read_out(self, stretch: Stretch, times_s: Any, codes: Any) -> None:
        assert LONGEST_STRETCH_S * 1e6 < 2**16  # 16 bits are sorted in linear time
        seconds = stretch.stop_s - stretch.start_s
        if self._settings.region:
            active = np.zeros(self.view.shape, bool)
            active[self._settings.active.slices] = True
            kept = active.ravel()[codes >> 1]
            times_s, codes = times_s[kept], codes[kept]
        since_us = (np.clip(times_s, 0, seconds) * 1e6).astype(np.uint16)
        order = np.argsort(since_us, kind="stable")
        most = int(self._settings.max_events_per_s * seconds) + 1
        self._gaps += len(order) > most
        order = order[:most]
        if len(self.dead_pixels):
            order = order[~np.isin(codes[order] >> 1, self.dead_pixels)]
        tick_us = self._settings.readout_us
        t_us = np.ceil(self.clock_us(stretch.start_s + since_us[order] / 1e6) / tick_us) * tick_us
        y, x = np.divmod(codes[order] >> 1, self.view.shape[1])
        self._events.append(Events(t_us, x, y, codes[order] & 1))
