"""Sweep threshold, irradiance and ΔF/F₀ on a pollen grain under a triangle wave (docs/characterization.md)."""

from functools import partial
from itertools import product
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic, Waveform
from evrig.protocols.grain import Grain
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.recording import Recording

# A camera locked to the wave sees one phase of it. Frames this far apart, in cycles, cover all phases evenly.
GOLDEN_STEP = 0.381966
SHORTEST_FRAME_PERIOD_S = 0.015
LONGEST_EXPOSURE_CYCLES = 0.1
LEAST_FRAMES = 12
LOCATE_HZ, LOCATE_S = 5, 1.2
FAST_LOCATE_HZ = 20  # the slowest wave that an LED driver makes by itself


class Characterize(Parameters):
    analysis: ClassVar[str] = "characterization"
    thresholds: tuple[int, ...] = Field((), description="Of the event camera; empty for three that suit it")
    irradiances_uw_mm2: tuple[PositiveFloat, ...] = Field(
        (0.1, 0.3, 1.0), min_length=1, description="On the event sensor, at the wave's low point"
    )
    dffs: tuple[Annotated[float, Field(ge=0, le=10)], ...] = Field(
        (0.02, 0.05, 0.1, 0.2, 0.3, 0.5), min_length=1, title="ΔF/F₀", description="Fractions: 0.2 is 20 %"
    )
    duration_s: float = Field(2, gt=0, description="Counted in each condition")
    repeats: int = Field(2, ge=1, le=1000)
    frequency_hz: float = Field(20, ge=0.1, le=500, description="Of the triangle")
    settle_s: float = Field(1, ge=0, description="Played before each condition, and not counted", **ADVANCED)
    seed: int = Field(0, ge=0, description="Of the shuffled order", **ADVANCED)
    reference_every: int = Field(
        25, ge=0, description="Conditions between repeats of a reference; 0 for none", **ADVANCED
    )

    @model_validator(mode="after")
    def _something_to_count(self) -> Self:
        if self.duration_s * self.frequency_hz < 1 - 1e-9:
            raise ValueError(f"duration_s must hold one whole cycle, {1 / self.frequency_hz:g} s")
        if not any(self.dffs):
            raise ValueError("dffs needs a value above 0; steady light is recorded anyway")
        return self


class Condition(NamedTuple):
    role: str
    threshold: int
    irradiance_uw_mm2: float
    dff: float
    repeat: int


def characterize(rig: Rig, params: Characterize) -> None:
    """Event rate, background and SBR for each threshold, irradiance and ΔF/F₀."""
    camera = rig.file.need("event_camera")
    thresholds = sorted(set(params.thresholds or camera.sweep_thresholds))
    for threshold in thresholds:
        camera.check_threshold(threshold)
    sweep = _Sweep(rig, params)
    brightest_uw_mm2 = max(params.irradiances_uw_mm2)

    sweep.record_darkness()
    sweep.locate(brightest_uw_mm2, max(thresholds[0], min(camera.threshold, thresholds[-1])))
    for threshold in thresholds:
        sweep.record(f"hot-pixels-t{threshold}", Condition("hot pixels", threshold, brightest_uw_mm2, 0, 1))
    reference = Condition(
        "reference", thresholds[len(thresholds) // 2], brightest_uw_mm2, max(params.dffs), 0
    )
    conditions = _shuffled(params, thresholds)
    watched = 0 < params.reference_every < len(conditions)
    for done, condition in enumerate(conditions):
        if watched and done % params.reference_every == 0:
            sweep.record(f"reference-{done}", reference)
        sweep.record("t{1}-e{2:.10g}-dff{3:.10g}-r{4}".format(*condition), condition)
    if watched:
        sweep.record(f"reference-{len(conditions)}", reference)


def _shuffled(params: Characterize, thresholds: list[int]) -> list[Condition]:
    """Each repeat in an order of its own, so that bleaching does not pass for an effect."""
    grid = list(product(thresholds, sorted(set(params.irradiances_uw_mm2)), sorted({0, *params.dffs})))
    if len(grid) * params.repeats > 100_000:
        raise BadInput(f"{len(grid) * params.repeats} conditions are more than 100000")
    random = np.random.default_rng(params.seed)
    return [
        Condition("condition", *grid[int(place)], repeat)
        for repeat in range(1, params.repeats + 1)
        for place in random.permutation(len(grid))
    ]


class _Sweep:
    """Turns a condition into a recording."""

    def __init__(self, rig: Rig, params: Characterize) -> None:
        self._rig = rig
        self._params = params
        peak_uw_mm2 = max(params.irradiances_uw_mm2) * (1 + max(params.dffs))
        self._grain = Grain(rig, min(params.irradiances_uw_mm2), peak_uw_mm2)
        readout_s = self._grain.region.height * rig.file.need("frame_camera").row_readout_s
        cycles = (
            np.ceil((SHORTEST_FRAME_PERIOD_S + readout_s) * params.frequency_hz - GOLDEN_STEP) + GOLDEN_STEP
        )
        # A whole number of any timing device's ticks.
        self._frame_period_s = round(cycles / params.frequency_hz, 4)
        self._longest_exposure_s = min(LONGEST_EXPOSURE_CYCLES / params.frequency_hz, SHORTEST_FRAME_PERIOD_S)

    def record_darkness(self) -> None:
        timeline = Timeline(
            duration_s=LEAST_FRAMES * self._frame_period_s, sync_period_s=self._frame_period_s
        )
        frames = Frames(self._longest_exposure_s, self._grain.region)
        self._rig.record(
            "dark", timeline, events=False, frames=frames, tags={"role": "dark", "auxiliary": True}
        )

    def locate(self, irradiance_uw_mm2: float, threshold: int) -> None:
        """Slow, deep flashes, which show the analysis where the grain lies on the event camera."""
        high_a = irradiance_uw_mm2 / self._grain.uw_mm2_per_a
        wave = Periodic(shape="square", low_a=high_a / 3, high_a=high_a, frequency_hz=LOCATE_HZ)
        try:
            self._rig.file.check(Timeline(duration_s=LOCATE_S, led=wave))
        except BadInput:
            wave = wave.model_copy(update={"frequency_hz": FAST_LOCATE_HZ})
        tags = {"role": "locate", "auxiliary": True, "settle_s": 1 / LOCATE_HZ}
        self._rig.record(
            "locate", Timeline(duration_s=LOCATE_S, led=wave), threshold=threshold, tags=tags, repeatable=True
        )

    def record(self, name: str, condition: Condition) -> None:
        """Once more if events were lost. The analysis takes the last recording with the same `name` tag."""
        if self._record(name, name, condition).metadata.event_gaps:
            self._record(f"{name}-again", name, condition)

    def _record(self, step: str, name: str, condition: Condition) -> Recording:
        params = self._params
        light = self._grain.light(step, condition.irradiance_uw_mm2, condition.dff, self._longest_exposure_s)
        wave: Waveform = Constant(level_a=light["low_a"])
        if condition.dff:
            wave = Periodic(low_a=light["low_a"], high_a=light["high_a"], frequency_hz=params.frequency_hz)
        counted_s = int(params.duration_s * params.frequency_hz + 1e-9) / params.frequency_hz
        duration_s = round(max(params.settle_s + counted_s, LEAST_FRAMES * self._frame_period_s), 4)
        timeline = Timeline(duration_s=duration_s, led=wave, sync_period_s=self._frame_period_s)
        tags = condition._asdict() | {
            "auxiliary": condition.role != "condition" or not condition.dff,
            "name": name,
            "settle_s": params.settle_s,
            "counted_s": counted_s,
            "frequency_hz": params.frequency_hz,
            "grain": self._grain.circle,
        }
        frames = Frames(light["exposure_s"], self._grain.region)
        record = partial(self._rig.record, timeline=timeline, tags=tags, repeatable=True)
        if not self._rig.file.light_path:
            return record(step, frames=frames, threshold=condition.threshold)
        record(f"{step}-frames", events=False, frames=frames)
        return record(step, threshold=condition.threshold)
