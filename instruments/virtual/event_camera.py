"""The virtual event camera: pixels, hot pixels, a readout with a limited rate, and a clock of its own."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from evrig.instruments.event_sensors import DvxplorerSensor, EventSensor, Imx636Sensor
from evrig.instruments.interfaces import EventCamera, Readout
from evrig.instruments.settings import Site
from evrig.instruments.virtual.bench import PHOTONS_PER_UJ, Bench, Scene, Stretch
from evrig.instruments.virtual.pixel_physics import Crossings, PixelPhysics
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
        from evrig.instruments.virtual.pixels import Pixels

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
        self._heard = np.zeros(shape, bool)
        self._heard[settings.active.slices] = True
        self._heard.flat[self.dead_pixels] = False
        self._events: list[Events] = []
        self._edges: list[tuple[int, int, bool]] = []
        self._gaps = 0
        self._seen: tuple[Scene, Region, tuple[Grid, Grid | None]] | None = None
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
            light, glow = self._images(bench.scene(), region)
            glowing = 0 if glow is None else glow * bench.glow_uw_mm2("events")
            self.pixels.settle(region, light * uw_mm2 + glowing)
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
        first, first_glow = self._images(stretch.first, region)
        last, last_glow = self._images(stretch.last, region)
        glow = None
        if first_glow is not None and last_glow is not None:
            glow = first_glow, last_glow, np.full(steps, self._bench.glow_uw_mm2("events"))
        overflows = self.pixels.overflows
        crossings = self.pixels.follow(region, seconds / steps, (first, last, uw_mm2), glow)
        self._read_out(stretch, (crossings, self._hot(seconds)))
        self._gaps += self.pixels.overflows - overflows
        self._edges += [(round(self.clock_us(time_s)), 0, rising) for time_s, rising in stretch.sync_edges]

    def _images(self, scene: Scene, region: Region) -> tuple[Grid, Grid | None]:
        """Its emission and its glow. One stretch ends with the scene that begins the next."""
        if self._seen is None or self._seen[0] is not scene or self._seen[1] != region:
            glow = None if scene.glow is None else self.view.sees(scene.glow, scene.view, region)
            self._seen = scene, region, (scene.emission_on(self.view, region), glow)
        return self._seen[2]

    def _hot(self, seconds: float) -> Crossings:
        random = self._random
        hot = np.repeat(np.arange(len(self.hot_pixels)), random.poisson(self._hot_rates_hz * seconds))
        codes = 2 * self.hot_pixels[hot] + (random.random(len(hot)) < self._hot_on_shares[hot])
        return random.uniform(0, seconds, len(hot)).astype(np.float32), codes.astype(np.int32)

    def _read_out(self, stretch: Stretch, parts: tuple[Crossings, Crossings]) -> None:
        from evrig.instruments.virtual.kernels import in_ticks

        start_us, stop_us = self.clock_us(stretch.start_s), self.clock_us(stretch.stop_s)
        us_per_s, tick_us = 1e6 + self._settings.drift_ppm, self._settings.readout_us
        events = Events(*in_ticks(parts, self._heard, start_us, stop_us, us_per_s, tick_us))
        most = int(self._settings.max_events_per_s * (stretch.stop_s - stretch.start_s)) + 1
        self._gaps += len(events) > most
        self._events.append(events[:most])
