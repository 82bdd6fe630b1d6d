"""The virtual LED, pulse generator and DMD."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from evrig.instruments.interfaces import Light, Projector, Timing
from evrig.instruments.settings import ProjectorSettings, Site
from evrig.instruments.timeline import Timeline
from evrig.instruments.virtual.bench import Bench
from evrig.instruments.virtual.specimens import Grid
from evrig.instruments.virtual.view import Mounting, View, VirtualSettings
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask


class LightSettings(VirtualSettings):
    def open(self, site: Site) -> Light:
        return VirtualLight(Bench.of(site))


class VirtualLight(Light):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.darken()

    def shine(self, current_a: float) -> None:
        self._bench.rig.limits.check_current(current_a)
        self._set(partial(np.full_like, fill_value=current_a), f"{current_a:g} A")

    def follow(self, timeline: Timeline) -> None:
        self._bench.rig.limits.check_current(timeline.led.peak_a)
        self._set(self._bench.timeline_current_a, "modulated")

    def arm_pulse(self, current_a: float, width_s: float) -> None:
        self._bench.rig.limits.check_current(current_a)
        self.darken()
        self._armed: tuple[float, float] | None = current_a, width_s

    def fire_pulse(self) -> None:
        if self._armed is None:
            raise BadInput("no pulse is armed")
        current_a, width_s = self._armed
        with self._bench.up_to_date():
            end_s = self._bench.time_s + width_s
            self._set(lambda time_s: current_a * (time_s < end_s), "pulse")

    def darken(self) -> None:
        self._set(np.zeros_like, "off")

    def is_lit(self) -> bool:
        return self._state != "off"

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual LED", "output": self._state}

    def close(self) -> None:
        self.darken()

    def _set(self, current_a: Any, state: str) -> None:
        with self._bench.up_to_date():
            self._bench.current_a, self._state, self._armed = current_a, state, None


class TimingSettings(VirtualSettings):
    def open(self, site: Site) -> Timing:
        return VirtualTiming(Bench.of(site))


class VirtualTiming(Timing):
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._loaded: Timeline | None = None

    def load(self, timeline: Timeline) -> None:
        self._loaded = timeline

    def start(self) -> None:
        if self._loaded is None:
            raise BadInput("no Timeline is loaded")
        with self._bench.up_to_date():
            self._bench.play(self._loaded)

    def is_done(self) -> bool:
        bench = self._bench
        with bench.up_to_date():
            return not bench.timeline or bench.time_s >= bench.starts_s[-1] + bench.timeline.duration_s - 1e-9

    def stop(self) -> None:
        with self._bench.up_to_date():
            self._bench.play(None)

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual pulse generator"}

    def close(self) -> None:
        self.stop()


class DmdSettings(Mounting, ProjectorSettings):
    width: PositiveInt = 1024
    height: PositiveInt = 768
    pixel_um: PositiveFloat = Field(10.5, description="As imaged, before the objective reduces it")
    rotation_deg: float = -4
    mirrored: bool = True
    offset_um: tuple[float, float] = (6, -4)
    leakage: float = Field(0.001, ge=0, lt=1, description="Share of the light that a dark mirror passes")
    vignetting: float = Field(0.2, ge=0, lt=1, description="How much dimmer the corners are")

    def open(self, site: Site) -> Projector:
        return VirtualDmd(Bench.of(site), self)


class VirtualDmd(Projector):
    def __init__(self, bench: Bench, settings: DmdSettings) -> None:
        self._bench = bench
        self._leakage = np.float32(settings.leakage)
        shape = settings.height, settings.width
        self.view = settings.view(shape, settings.pixel_um / bench.rig.optics.magnification)
        y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
        self._flatness = (1 - settings.vignetting * (x**2 + y**2) / 2).astype(np.float32)
        self._dark = np.zeros(shape, bool)
        self._coming: Iterator[Mask] = iter(())
        bench.step_pattern = self._step
        self.darken()

    def show(self, pattern: Mask) -> None:
        self._start(pattern, ())

    def load(self, patterns: Sequence[Mask], timeline: Timeline) -> None:
        self._start(self._dark, patterns)

    def darken(self) -> None:
        self.show(self._dark)

    def describe(self) -> dict[str, Any]:
        return {"model": "virtual DMD", "height": self.view.shape[0], "width": self.view.shape[1]}

    def close(self) -> None:
        self.darken()

    def _start(self, first: Mask, coming: Sequence[Mask]) -> None:
        for pattern in (first, *coming):
            if pattern.shape != self.view.shape:
                raise BadInput(f"a pattern has the shape {pattern.shape}, not {self.view.shape}")
        with self._bench.up_to_date():
            self._coming = iter(coming)
            self._display(first)

    def _step(self) -> None:
        self._display(next(self._coming, self.pattern))

    def _display(self, pattern: Mask) -> None:
        self.pattern = pattern
        self._bench.light_on = partial(self._light_on, pattern)

    def _light_on(self, pattern: Mask, specimen: View) -> Grid:
        region = self.view.covered_by(specimen)
        passed = np.zeros(self.view.shape, np.float32)
        passed[region.slices] = self._flatness[region.slices] * np.maximum(
            pattern[region.slices], self._leakage
        )
        return specimen.sees(passed, self.view)
