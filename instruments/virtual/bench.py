"""The optical bench on which the virtual devices meet.

Light goes from the LED through the projector to the specimen, then through the filter to the cameras.
The bench is lazy: it works out what happened up to now whenever a device is read or changed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import RLock
from typing import Protocol
from zlib import crc32

import numpy as np

from evrig.instruments.interfaces import Port
from evrig.instruments.settings import Site
from evrig.instruments.timeline import Timeline
from evrig.instruments.virtual.specimens import Grid, Picture, specimen_settings
from evrig.instruments.virtual.view import View
from evrig.instruments.waveforms import Array
from evrig.recordings.metadata import Region

LONGEST_STRETCH_S = 0.05
UW_PER_MW = 23.63  # reaches the image from a specimen of emission 1
PHOTONS_PER_UJ = 2.618e12  # at 520 nm
DROOP_A = 60.0  # the LED's light falls behind its current: by 5 % at 3 A
MAX_BLUR_UM = 0.25  # how far the stage moves between two drawings


@dataclass(frozen=True)
class Scene:
    """The specimen's emission at one moment, and where it lies."""

    emission: Grid | None
    view: View
    glow: Grid | None = None
    lit_on: Callable[[View], Grid] | None = None  # for a Picture, whose emission is that under even light

    def emission_on(self, view: View, region: Region) -> Grid:
        if self.emission is None:
            return np.zeros((region.height, region.width), np.float32)
        seen = view.sees(self.emission, self.view, region)
        if self.lit_on:
            seen *= self.lit_on(view)[region.slices]
        return seen


@dataclass(frozen=True)
class Stretch:
    """A time through which the scene changes linearly."""

    start_s: float
    stop_s: float
    first: Scene
    last: Scene
    sync_edges: list[tuple[float, bool]]  # time, and whether it rises


class Observer(Protocol):
    def observe(self, stretch: Stretch) -> None: ...


class Bench:
    @classmethod
    def of(cls, site: Site) -> "Bench":
        if "bench" not in site.shared:
            site.shared["bench"] = cls(site)
        return site.shared["bench"]

    def __init__(self, site: Site) -> None:
        self.rig = site.rig
        self.clock = site.clock
        self.specimen = specimen_settings(self.rig.simulation.specimen).build(self.random("specimen"))
        self.time_s = 0.0
        self.observers: list[Observer] = []
        self.current_a: Callable[[Array], Array] = np.zeros_like  # of bench time
        self.timeline: Timeline | None = None  # while it plays
        self.starts_s: list[float] = []  # of every Timeline so far
        self.light_on: Callable[[View], Grid] = lambda view: np.ones(view.shape, np.float32)
        self.step_pattern: Callable[[], None] = lambda: None
        self.transmission = 1.0
        self.port: Port | None = None  # None: a beam splitter
        self.stage_um: Callable[[float], Array] = lambda time_s: np.zeros(2)
        self.stage_speed_um_s, self.stage_arrives_s = 0.0, 0.0
        self._origin_s = self.clock.now_s()
        self._lock = RLock()
        self._patterns_stepped, self._pulse_width_s = 0, 0.0
        self._scene: Scene | None = None
        self._scene_light: object = self.light_on
        # Remembers the projector's light on the specimen and on each camera.
        self._lit_share = lru_cache(4)(lambda light_on, view: light_on(view))

    def random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.rig.simulation.seed, crc32(purpose.encode())])

    @contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Devices read and change the bench only inside this."""
        with self._lock:
            now_s = self.clock.now_s() - self._origin_s
            while self.time_s < now_s - 1e-9:
                self._advance(now_s)
            yield

    def play(self, timeline: Timeline | None) -> None:
        self.timeline, self._patterns_stepped = timeline, 0
        if timeline:
            self.starts_s.append(self.time_s)
            self._pulse_width_s = timeline.pulse_width_s

    def timeline_current_a(self, time_s: Array) -> Array:
        """What the timing device asks of the LED."""
        return self.timeline.current_a(time_s - self.starts_s[-1]) if self.timeline else np.zeros_like(time_s)

    def excitation_mw_mm2(self, time_s: Array) -> Array:
        current_a = self.current_a(time_s)
        return self.rig.optics.excitation_mw_mm2_per_a * current_a / (1 + current_a / DROOP_A)

    def uw_mm2(self, port: Port, time_s: Array) -> Array:
        """Irradiance at a camera from a point of emission 1."""
        return self.excitation_mw_mm2(time_s) * self.glow_uw_mm2(port)

    def glow_uw_mm2(self, port: Port) -> float:
        """Irradiance at a camera from a point of glow 1."""
        optics = self.rig.optics
        share = optics.event_share if port == "events" else 1 - optics.event_share
        magnification = optics.magnification * (optics.event_relay if port == "events" else 1)
        passed = self.transmission * (share if self.port is None else self.port == port)
        return UW_PER_MW * passed * self.specimen.unbleached / magnification**2

    def specimen_view(self, time_s: float) -> View:
        x_um, y_um = self.stage_um(time_s)
        return View(self.specimen.shape, self.specimen.um_per_px, centre_um=(float(x_um), float(y_um)))

    def scene(self) -> Scene:
        if self._scene is None or self._scene_light is not self.light_on:
            specimen, view = self.specimen, self.specimen_view(self.time_s)
            glow, lit_on = specimen.glow(self.time_s), partial(self._lit_share, self.light_on)
            if isinstance(specimen, Picture):
                self._scene = Scene(specimen.fluorescence, view, glow, lit_on)
            else:
                self._scene = Scene(specimen.emission(self.time_s, lit_on(view)), view, glow)
            self._scene_light = self.light_on
        return self._scene

    def _advance(self, now_s: float) -> None:
        start_s, moving = self.time_s, self.time_s < self.stage_arrives_s
        next_pattern_s = self._step_patterns()
        longest_s = min(LONGEST_STRETCH_S, self.specimen.keyframe_s) if self.observers else 1.0
        if moving and self.observers:
            longest_s = min(longest_s, MAX_BLUR_UM / self.stage_speed_um_s)
        pieces = np.ceil((min(now_s, next_pattern_s) - start_s) / longest_s - 1e-6)
        stop_s = start_s + (min(now_s, next_pattern_s) - start_s) / max(pieces, 1)

        first = self.scene()
        if not isinstance(self.specimen, Picture):
            times_s = start_s + (stop_s - start_s) * (np.arange(64) + 0.5) / 64
            dose_mj_mm2 = self.excitation_mw_mm2(times_s).mean() * (stop_s - start_s)
            self.specimen.absorb(start_s, stop_s, dose_mj_mm2, self._lit_share(self.light_on, first.view))
        self.time_s = stop_s
        if moving or np.isfinite(self.specimen.keyframe_s):
            self._scene = None
        if self.observers:
            stretch = Stretch(start_s, stop_s, first, self.scene(), self._sync_edges(start_s, stop_s))
            for observer in self.observers:
                observer.observe(stretch)

    def _step_patterns(self) -> float:
        """Fire the pattern triggers that are due, and return the time of the next."""
        while self.timeline and self._patterns_stepped < len(self.timeline.pattern_times_s):
            due_s = self.starts_s[-1] + self.timeline.pattern_times_s[self._patterns_stepped]
            if due_s > self.time_s + 1e-9:
                return due_s
            self._patterns_stepped += 1
            self.step_pattern()
        return np.inf

    def _sync_edges(self, start_s: float, stop_s: float) -> list[tuple[float, bool]]:
        if self.timeline is None:
            return []
        sync, origin_s, width_s = self.timeline.sync, self.starts_s[-1], self._pulse_width_s
        first = max(int((start_s - origin_s) / sync.period_s) - 1, 0)
        pulses = range(first, min(int((stop_s - origin_s) / sync.period_s) + 2, sync.count))
        edges = [
            (origin_s + k * sync.period_s + late_s, not late_s) for k in pulses for late_s in (0, width_s)
        ]
        return [edge for edge in edges if start_s <= edge[0] < stop_s]
