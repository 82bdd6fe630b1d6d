"""The virtual filter wheel, flip mirror, stage and power meter."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from evrig.instruments.interfaces import FilterWheel, LightPath, Port, PowerMeter, Stage
from evrig.instruments.settings import FilterWheelSettings, Site
from evrig.instruments.virtual.bench import Bench
from evrig.instruments.virtual.view import VirtualSettings
from evrig.recordings.errors import BadInput


class WheelSettings(VirtualSettings, FilterWheelSettings):
    """The first filter suits the specimen; the others pass 2 % of its light."""

    filters: tuple[str, ...] = Field(("GFP", "RFP"), min_length=1)

    def open(self, site: Site) -> FilterWheel:
        return VirtualWheel(Bench.of(site), self)


class VirtualWheel(FilterWheel):
    def __init__(self, bench: Bench, settings: WheelSettings) -> None:
        self._bench = bench
        self._settings = settings
        self.select(settings.filters[0])

    def select(self, name: str) -> None:
        self._settings.check_filter(name)
        with self._bench.up_to_date():
            self._selected = name
            self._bench.transmission = 1.0 if name == self._settings.filters[0] else 0.02

    def selected(self) -> str:
        return self._selected

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual filter wheel", "filter": self._selected}


class MirrorSettings(VirtualSettings):
    def open(self, site: Site) -> LightPath:
        return VirtualMirror(Bench.of(site))


class VirtualMirror(LightPath):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.select(bench.port or "frames")

    def select(self, port: Port) -> None:
        with self._bench.up_to_date():
            self._bench.port = port

    def selected(self) -> Port | None:
        return self._bench.port

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual flip mirror", "port": self._bench.port}


class StageSettings(VirtualSettings):
    travel_um: PositiveFloat = Field(10_000, description="From the centre, each way")
    max_speed_um_s: PositiveFloat = 25_000

    def open(self, site: Site) -> Stage:
        return VirtualStage(Bench.of(site), self)


class VirtualStage(Stage):
    def __init__(self, bench: Bench, settings: StageSettings) -> None:
        self._bench = bench
        self._settings = settings

    def move_to(self, x_um: float, y_um: float, speed_um_s: float | None = None) -> None:
        travel_um, max_speed_um_s = self._settings.travel_um, self._settings.max_speed_um_s
        speed_um_s = max_speed_um_s if speed_um_s is None else speed_um_s
        if not (abs(x_um) <= travel_um and abs(y_um) <= travel_um):
            raise BadInput(f"({x_um:g}, {y_um:g}) µm is past the stage's travel of {travel_um:g} µm")
        if not 0 < speed_um_s <= max_speed_um_s:
            raise BadInput(
                f"{speed_um_s:g} µm/s is outside the stage's speeds, up to {max_speed_um_s:g} µm/s"
            )
        bench = self._bench
        with bench.up_to_date():
            start_s, start_um = bench.time_s, bench.stage_um(bench.time_s)
            way_um = np.array([x_um, y_um]) - start_um
            takes_s = max(float(np.hypot(*way_um)) / speed_um_s, 1e-12)
            bench.stage_um = lambda time_s: start_um + way_um * min((time_s - start_s) / takes_s, 1)
            bench.stage_speed_um_s, bench.stage_arrives_s = speed_um_s, start_s + takes_s

    def is_moving(self) -> bool:
        with self._bench.up_to_date():
            return self._bench.time_s < self._bench.stage_arrives_s - 1e-9

    def position_um(self) -> tuple[float, float]:
        with self._bench.up_to_date():
            x_um, y_um = self._bench.stage_um(self._bench.time_s)
            return float(x_um), float(y_um)

    def stop(self) -> None:
        self.move_to(*self.position_um())

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual stage", "position_um": self.position_um()}


class MeterSettings(VirtualSettings):
    def open(self, site: Site) -> PowerMeter:
        return VirtualMeter(Bench.of(site))


class VirtualMeter(PowerMeter):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._random = bench.random("power meter")

    def power_uw(self) -> float:
        bench = self._bench
        with bench.up_to_date():
            scene = bench.scene()
            point_mm2 = (scene.view.um_per_px * bench.rig.optics.magnification / 1000) ** 2
            emitted = bench.specimen.emission(bench.time_s, bench.light_on(scene.view)).sum()
            power_uw = bench.uw_mm2("frames", np.array([bench.time_s]))[0] * emitted * point_mm2
        return float(power_uw * self._random.normal(1, 0.005) + self._random.normal(0, 1e-6))

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual power meter"}
