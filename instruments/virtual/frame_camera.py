"""The virtual sCMOS, with photon and read noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from evrig.instruments.interfaces import FrameCamera, Image
from evrig.instruments.settings import FrameCameraSettings, Site
from evrig.instruments.virtual.bench import PHOTONS_PER_UJ, Bench, Scene, Stretch
from evrig.instruments.virtual.specimens import Grid
from evrig.instruments.virtual.view import Mounting
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Region

QUANTUM_EFFICIENCY = 0.9
MAX_EXPOSURE_S = 10
NOISE_TABLE = 2**21  # each row of each frame takes its noise from a random place in it


class ScmosSettings(Mounting, FrameCameraSettings):
    width: PositiveInt = 800
    height: PositiveInt = 640
    pixel_um: PositiveFloat = 13
    row_readout_s: PositiveFloat = 4e-6
    offset_um: tuple[float, float] = (-9, 5)
    transmission: float = Field(
        0.01, gt=0, le=1, description="Of a neutral filter that allows 10 Hz exposures"
    )

    def open(self, site: Site) -> FrameCamera:
        return VirtualScmos(Bench.of(site), self)


@dataclass
class _Exposure:
    number: int
    start_s: float
    electrons: Grid


class VirtualScmos(FrameCamera):
    def __init__(self, bench: Bench, settings: ScmosSettings) -> None:
        self._bench = bench
        self._settings = settings
        self._random = bench.random("sCMOS")
        self._normal = self._random.standard_normal(NOISE_TABLE + settings.width, np.float32)
        self._seen: tuple[Scene, Region, Grid] | None = None
        self.view = settings.view((settings.height, settings.width), bench.rig.frame_um_per_px)
        area_mm2 = (settings.pixel_um / 1000) ** 2
        self._electrons_per_uj_mm2 = PHOTONS_PER_UJ * area_mm2 * QUANTUM_EFFICIENCY * settings.transmission
        self._exposure: _Exposure | None = None
        self._frames: list[tuple[int, Image]] = []
        self._pulses = self._wanted = 0
        self._ready_s = 0.0
        self.configure(0.01)

    def configure(self, exposure_s: float, region: Region | None = None) -> tuple[float, Region]:
        height, width = self.view.shape
        region = region or Region(0, 0, width, height)
        if not self._settings.min_exposure_s <= exposure_s <= MAX_EXPOSURE_S:
            shortest_s = self._settings.min_exposure_s
            raise BadInput(f"an exposure of {exposure_s:g} s is outside {shortest_s:g} to {MAX_EXPOSURE_S} s")
        if not (
            0 <= region.x < region.x + region.width <= width
            and 0 <= region.y < region.y + region.height <= height
        ):
            raise BadInput(f"{region} is not within the sensor's {width} x {height} pixels")
        self._exposure_s, self._region = round(exposure_s, 6), region
        return self._exposure_s, region

    def snap(self) -> Image:
        self.arm(0, 0)
        with self._bench.up_to_date():
            self._expose(0, self._bench.time_s)
        self._bench.clock.sleep(self._exposure_s + 1e-6)
        frames = self.read()
        self.disarm()
        return frames[0][1]

    def arm(self, count: int, period_s: float) -> None:
        self.disarm()
        with self._bench.up_to_date():
            self._frames, self._pulses, self._wanted, self._ready_s = [], 0, count, 0.0
            self._bench.observers.append(self)

    def read(self) -> list[tuple[int, Image]]:
        with self._bench.up_to_date():
            frames, self._frames = self._frames, []
        return frames

    def disarm(self) -> None:
        with self._bench.up_to_date():
            self._exposure = None
            if self in self._bench.observers:
                self._bench.observers.remove(self)

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual sCMOS", "exposure_s": self._exposure_s, "region": self._region}

    def close(self) -> None:
        self.disarm()

    def observe(self, stretch: Stretch) -> None:
        self._collect(stretch)
        for time_s, rising in stretch.sync_edges:
            if rising and self._pulses < self._wanted:
                if time_s >= self._ready_s - 1e-9:  # a camera that is busy misses the trigger
                    self._expose(self._pulses, time_s)
                    self._collect(stretch)
                self._pulses += 1

    def _expose(self, number: int, start_s: float) -> None:
        self._exposure = _Exposure(
            number, start_s, np.zeros((self._region.height, self._region.width), np.float32)
        )
        self._ready_s = start_s + self._exposure_s + self._region.height * self._settings.row_readout_s

    def _collect(self, stretch: Stretch) -> None:
        exposure = self._exposure
        if exposure is None:
            return
        end_s = exposure.start_s + self._exposure_s
        start_s, stop_s = max(stretch.start_s, exposure.start_s), min(stretch.stop_s, end_s)
        times_s = start_s + (stop_s - start_s) * (np.arange(128) + 0.5) / 128
        uj_mm2 = self._bench.uw_mm2("frames", times_s) * (stop_s - start_s) / len(times_s)
        late = (times_s - stretch.start_s) / (stretch.stop_s - stretch.start_s)
        first, last = stretch.first, stretch.last
        early_uj_mm2, late_uj_mm2 = float(uj_mm2 @ (1 - late)), float(uj_mm2 @ late)
        lit = self.view.covered_by(first.view, last.view).within(self._region)
        place = Region(lit.x - self._region.x, lit.y - self._region.y, lit.width, lit.height)
        electrons = exposure.electrons[place.slices]
        if uj_mm2.any():
            electrons += self._emission(first, lit) * (early_uj_mm2 * self._electrons_per_uj_mm2)
            electrons += self._emission(last, lit) * (late_uj_mm2 * self._electrons_per_uj_mm2)
        if first.glow is not None and last.glow is not None:
            glow_uj_mm2 = self._bench.glow_uw_mm2("frames") * (stop_s - start_s)
            glow = first.glow
            if last.glow is not glow:
                glow = glow + (last.glow - glow) * float(late.mean())
            electrons += self.view.sees(glow, last.view, lit) * (glow_uj_mm2 * self._electrons_per_uj_mm2)
        if end_s <= stretch.stop_s + 1e-9:
            self._frames.append((exposure.number, self._read_out(exposure.electrons)))
            self._exposure = None

    def _emission(self, scene: Scene, region: Region) -> Grid:
        if self._seen is None or self._seen[0] is not scene or self._seen[1] != region:
            self._seen = scene, region, scene.emission_on(self.view, region)
        return self._seen[2]

    def _read_out(self, electrons: Grid) -> Image:
        from evrig.instruments.virtual.kernels import frame_counts

        starts = self._random.integers(NOISE_TABLE, size=len(electrons))
        dark_counts, full_scale = float(self._settings.dark_counts), float(self._settings.full_scale)
        return frame_counts(electrons, self._normal, starts, dark_counts, full_scale)
