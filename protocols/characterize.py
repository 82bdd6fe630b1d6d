"""Sweep threshold, irradiance and ΔF/F₀ on a pollen grain under a triangle wave (docs/characterization.md)."""

from itertools import product
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from evrig.analysis.kernels.spots import bright_spot
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic, Waveform
from evrig.protocols.exposure import well_exposed
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.rois import Circle

# A camera locked to the wave sees one phase of it. Frames this far apart, in cycles, cover all phases evenly.
GOLDEN_STEP = 0.381966
SHORTEST_FRAME_PERIOD_S = 0.015
LONGEST_EXPOSURE_CYCLES = 0.1
LEAST_FRAMES = 12
LOCATE_HZ, LOCATE_S = 5, 1.2
FAST_LOCATE_HZ = 20  # the slowest wave that an LED driver makes by itself
CURRENT_TOLERANCE = 0.01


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
    """Knows where the grain is and how bright, and turns a condition into a recording."""

    def __init__(self, rig: Rig, params: Characterize) -> None:
        self._rig = rig
        self._params = params
        self._camera = rig.file.need("frame_camera")
        self._calibration = calibration = rig.calibration(IrradianceCalibration)
        self._uw_mm2_per_a = float(np.median(np.divide(calibration.sample_uw_mm2, calibration.currents_a)))
        self._check_reach("the calibration's sample")
        middle = [self._camera.width / 2, self._camera.height / 2, 20.0]
        grain: dict[str, Any] = rig.measure(
            "grain", self._find_grain, {"circle": middle, "uw_mm2_per_a": self._uw_mm2_per_a}
        )
        self._grain, self._uw_mm2_per_a = Circle(*grain["circle"]), grain["uw_mm2_per_a"]
        self._check_reach("this grain")
        half = int(1.3 * self._grain.radius) + 4
        around = Region(round(self._grain.x) - half, round(self._grain.y) - half, 2 * half, 2 * half)
        self._region = around.within(Region(0, 0, self._camera.width, self._camera.height))
        shortest_s = SHORTEST_FRAME_PERIOD_S + self._region.height * self._camera.row_readout_s
        cycles = np.ceil(shortest_s * params.frequency_hz - GOLDEN_STEP) + GOLDEN_STEP
        self._frame_period_s = round(
            cycles / params.frequency_hz, 4
        )  # a whole number of any timing device's ticks
        self._longest_exposure_s = min(LONGEST_EXPOSURE_CYCLES / params.frequency_hz, SHORTEST_FRAME_PERIOD_S)

    def _check_reach(self, sample: str) -> None:
        peak_uw_mm2 = max(self._params.irradiances_uw_mm2) * (1 + max(self._params.dffs))
        current_a, limit_a = peak_uw_mm2 / self._uw_mm2_per_a, self._rig.file.limits.max_current_a
        if current_a > limit_a:
            raise BadInput(
                f"irradiances_uw_mm2 and dffs ask for a peak of {peak_uw_mm2:.3g} µW/mm², which on {sample} takes "
                f"{current_a:.3g} A; the LED's limit is {limit_a:g} A"
            )

    def _find_grain(self) -> dict[str, Any]:
        current_a = min(self._params.irradiances_uw_mm2) / self._uw_mm2_per_a
        exposure_s, image = well_exposed(self._rig, current_a, 0.1)
        grain = bright_spot(image)
        if grain is None:
            raise EvrigError(
                "the sCMOS shows no grain; centre one, focus, and look at the filter and the light path"
            )
        counts = image[grain.mask(image.shape)].mean() - self._rig.snap(0, exposure_s).mean()
        return {
            "circle": grain,
            "uw_mm2_per_a": self._calibration.uw_mm2_per_count_rate * counts / exposure_s / current_a,
        }

    def _set_light(self, irradiance_uw_mm2: float, dff: float) -> dict[str, float]:
        """The currents for the wave's two levels on the grain as it is now, and an exposure that suits them."""
        peak_uw_mm2, factor = irradiance_uw_mm2 * (1 + dff), self._calibration.uw_mm2_per_count_rate
        exposure_s = 0.3 * self._camera.full_scale * factor / peak_uw_mm2
        exposure_s = float(
            np.clip(round(exposure_s, 5), self._camera.min_exposure_s, self._longest_exposure_s)
        )
        dark = float(self._rig.snap(0, exposure_s, self._region).mean())
        low_a = self._current_a(irradiance_uw_mm2, exposure_s, dark)
        high_a = self._current_a(peak_uw_mm2, exposure_s, dark) if dff else low_a
        return {
            "low_a": low_a,
            "high_a": max(high_a, low_a),
            "exposure_s": exposure_s,
            "uw_mm2_per_a": self._uw_mm2_per_a,
        }

    def _current_a(self, irradiance_uw_mm2: float, exposure_s: float, dark: float) -> float:
        limit_a = self._rig.file.limits.max_current_a
        for _ in range(3):
            current_a = min(irradiance_uw_mm2 / self._uw_mm2_per_a, limit_a)
            taken_s, region = self._rig.devices.frame_camera.configure(exposure_s, self._region)
            image = self._rig.snap(current_a, exposure_s, self._region)
            inside = Circle(self._grain.x - region.x, self._grain.y - region.y, self._grain.radius).mask(
                image.shape
            )
            seen_uw_mm2 = (
                self._calibration.uw_mm2_per_count_rate * (float(image[inside].mean()) - dark) / taken_s
            )
            if not seen_uw_mm2 > irradiance_uw_mm2 * current_a / limit_a:
                raise EvrigError(
                    f"the grain has bleached or moved: {irradiance_uw_mm2:g} µW/mm² is past the LED's limit"
                )
            self._uw_mm2_per_a = seen_uw_mm2 / current_a
            if abs(seen_uw_mm2 / irradiance_uw_mm2 - 1) < CURRENT_TOLERANCE:
                break
        return irradiance_uw_mm2 / self._uw_mm2_per_a

    def _light(self, name: str, irradiance_uw_mm2: float, dff: float) -> dict[str, float]:
        low_a = irradiance_uw_mm2 / self._uw_mm2_per_a
        planned = {"low_a": low_a, "high_a": low_a * (1 + dff), "exposure_s": self._longest_exposure_s}
        snaps_as = 2 * (planned["low_a"] + planned["high_a"]) * self._longest_exposure_s
        light = self._rig.measure(
            f"light for {name}", lambda: self._set_light(irradiance_uw_mm2, dff), planned, snaps_as
        )
        self._uw_mm2_per_a = light.get("uw_mm2_per_a", self._uw_mm2_per_a)
        return light

    def record_darkness(self) -> None:
        timeline = Timeline(
            duration_s=LEAST_FRAMES * self._frame_period_s, sync_period_s=self._frame_period_s
        )
        frames = Frames(self._longest_exposure_s, self._region)
        self._rig.record(
            "dark", timeline, events=False, frames=frames, tags={"role": "dark", "auxiliary": True}
        )

    def locate(self, irradiance_uw_mm2: float, threshold: int) -> None:
        """Slow, deep flashes, which show the analysis where the grain lies on the event camera."""
        high_a = irradiance_uw_mm2 / self._uw_mm2_per_a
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
        params, light = self._params, self._light(name, condition.irradiance_uw_mm2, condition.dff)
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
            "grain": self._grain,
        }
        frames = Frames(light["exposure_s"], self._region)
        shared: dict[str, Any] = {"tags": tags, "repeatable": True}
        if self._rig.file.light_path:
            self._rig.record(f"{name}-frames", timeline, events=False, frames=frames, **shared)
            self._rig.record(name, timeline, threshold=condition.threshold, **shared)
        else:
            self._rig.record(name, timeline, frames=frames, threshold=condition.threshold, **shared)
