"""Measure every pixel of the event sensor on an evenly fluorescent slide (docs/sensor-calibration.md)."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from evrig.analysis.sensor import EARLIER
from evrig.instruments.event_sensors import EventSensor
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic, PulseTrain
from evrig.protocols.exposure import well_exposed
from evrig.protocols.rig import Rig
from evrig.protocols.sensor_in_force import camera_identity
from evrig.protocols.sensor_limits import SensorLimits, judged
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.parameters import ADVANCED
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.sensor_maps import SensorCalibration, sensor_calibrations

SETTLE_S = 0.3
STEP_RATIO, STEPS = 3, 2
PATCH_SHARE = 1 / 8  # of the projector's sides: a step on the whole sensor floods its readout
WATCHED_PX = 32  # the side of the sCMOS's square that measures the light
CURVE_POINTS, RAMP_POINTS = 12, 33
MOST_EARLIER = 200


class CalibrateSensor(SensorLimits):
    analysis: ClassVar[str] = "sensor"
    specimen: ClassVar[str] = "slide"
    thresholds: tuple[int, ...] = Field(
        (), max_length=20, description="Of the event camera; empty for the rig's own"
    )
    irradiances_uw_mm2: tuple[PositiveFloat, ...] = Field(
        (0.1, 0.3, 1.0), min_length=1, max_length=20, description="For background, latency and bandwidth"
    )
    steady_s: float = Field(1, ge=0.2, description="Counted in darkness and at each irradiance")
    use: Literal["if passed", "ask", "always", "never"] = Field(
        "if passed", description="Whether later runs take this calibration in place of the last"
    )
    ramp_uw_mm2: tuple[PositiveFloat, PositiveFloat] = Field(
        (0.4, 2.0), description="Low and high", **ADVANCED
    )
    ramp_hz: float = Field(0.5, ge=0.01, le=2, description="Of the triangle", **ADVANCED)
    cycles: int = Field(2, ge=2, le=100, **ADVANCED)
    step_ms: float = Field(100, ge=10, le=10_000, description="Of the steps that time the pixels", **ADVANCED)

    @model_validator(mode="after")
    def _ramps_hold_several_thresholds(self) -> Self:
        if self.ramp_uw_mm2[1] < 2 * self.ramp_uw_mm2[0]:
            raise ValueError("ramp_uw_mm2 must rise at least twofold")
        return self


def calibrate_sensor(rig: Rig, params: CalibrateSensor) -> None:
    """Thresholds, hot and dead pixels, background, latency and bandwidth, on a slide that fills the field."""
    camera = rig.file.need("event_camera")
    thresholds = sorted(set(params.thresholds or [camera.threshold]))
    irradiances = sorted(set(params.irradiances_uw_mm2))
    slide = _Slide(rig, [irradiances[0] / STEP_RATIO, irradiances[-1], *params.ramp_uw_mm2])
    recorded = {
        threshold: (
            [slide.steady(threshold, irradiance, params.steady_s) for irradiance in (0, *irradiances)],
            slide.ramps(threshold, params),
            [slide.steps(threshold, irradiance, params.step_ms / 1000) for irradiance in irradiances],
        )
        for threshold in thresholds
    }
    if not rig.rehearsing:
        _conclude(rig, params, recorded)
    elif params.use == "ask":
        rig.ask("whether to use the calibration")


def _conclude(rig: Rig, params: CalibrateSensor, recorded: dict[int, Any]) -> None:
    from evrig.analysis.sensor.measuring import measure_sensor
    from evrig.analysis.sensor.summary import trend_rows

    camera = camera_identity(rig.file, rig.devices.event_camera.describe())
    earlier = sensor_calibrations(rig.file.name, camera)[-MOST_EARLIER:]
    rig.note(EARLIER, rows=[row for found in earlier for row in trend_rows(found)])
    settings = rig.file.need("event_camera")
    region = (
        settings.active
        if isinstance(settings, EventSensor)
        else Region(0, 0, settings.width, settings.height)
    )
    measured = {threshold: measure_sensor(region, *recordings) for threshold, recordings in recorded.items()}
    figures, failures = judged(list(measured.values()), region, params, earlier)
    in_force = params.use == "always" or (params.use == "if passed" and not failures)
    if params.use == "ask":
        verdict = f"failed: {'; '.join(failures)}" if failures else "passed"
        in_force = (
            rig.ask(f"The sensor {verdict}. Use this calibration? (yes or no)").strip().lower()[:1] == "y"
        )
    calibration = SensorCalibration(
        **rig.calibration_header() | {"optics": camera},
        thresholds=tuple(measured),
        figures=figures,
        failures=failures,
        in_force=in_force,
    )
    for threshold, (maps, _) in measured.items():
        maps.save(calibration.maps_file(threshold))
    rig.store(calibration)


class _Slide:
    """Knows the slide's irradiance against the LED's current, which is not quite proportional."""

    def __init__(self, rig: Rig, wanted_uw_mm2: list[float]) -> None:
        self._rig = rig
        self._factor = rig.calibration(IrradianceCalibration).uw_mm2_per_count_rate
        least, most = min(wanted_uw_mm2), max(wanted_uw_mm2)
        worst = [[0, rig.file.limits.max_current_a], [0, most]]  # for the dry run's dose
        self._currents_a, self._uw_mm2 = rig.measure("slide", lambda: self._curve(least, most), worst)

    def _seen_uw_mm2(self, current_a: float) -> float:
        camera = self._rig.file.need("frame_camera")
        middle = Region(
            (camera.width - WATCHED_PX) // 2, (camera.height - WATCHED_PX) // 2, WATCHED_PX, WATCHED_PX
        )
        middle = middle.within(Region(0, 0, camera.width, camera.height))
        exposure_s, image = well_exposed(self._rig, current_a, 0.1, middle)
        taken_s, _ = self._rig.devices.frame_camera.configure(exposure_s, middle)
        return self._factor * float(image.mean() - self._rig.snap(0, exposure_s, middle).mean()) / taken_s

    def _curve(self, least_uw_mm2: float, most_uw_mm2: float) -> list[list[float]]:
        limit_a = self._rig.file.limits.max_current_a
        uw_mm2_per_a = max(self._seen_uw_mm2(limit_a / 20) / (limit_a / 20), 1e-9)
        top_a = min(1.25 * most_uw_mm2 / uw_mm2_per_a, limit_a)
        currents_a = np.geomspace(top_a * least_uw_mm2 / most_uw_mm2 / 1.25, top_a, CURVE_POINTS).tolist()
        seen_uw_mm2 = [self._seen_uw_mm2(current_a) for current_a in currents_a]
        if seen_uw_mm2[-1] < most_uw_mm2 or (np.diff(seen_uw_mm2) <= 0).any():
            raise EvrigError(
                f"the slide gives {seen_uw_mm2[-1]:.3g} µW/mm² at {top_a:.3g} A, and the light must rise steadily "
                f"to {most_uw_mm2:g}; look at the slide, the filter and the light path, or lower ramp_uw_mm2"
            )
        return [[0, *currents_a], [0, *seen_uw_mm2]]

    def _current_a(self, irradiance_uw_mm2: float) -> float:
        return float(np.interp(irradiance_uw_mm2, self._uw_mm2, self._currents_a))

    def _record(
        self, name: str, threshold: int, timeline: Timeline, *patterns: Mask, **tags: Any
    ) -> Recording:
        tags |= {"settle_s": SETTLE_S}
        return self._rig.record(
            f"t{threshold}-{name}",
            timeline,
            threshold=threshold,
            patterns=patterns,
            tags=tags,
            repeatable=True,
        )

    def steady(self, threshold: int, irradiance_uw_mm2: float, seconds: float) -> Recording:
        timeline = Timeline(
            duration_s=SETTLE_S + seconds, led=Constant(level_a=self._current_a(irradiance_uw_mm2))
        )
        return self._record(
            f"steady-{irradiance_uw_mm2:.10g}", threshold, timeline, irradiance_uw_mm2=irradiance_uw_mm2
        )

    def ramps(self, threshold: int, params: CalibrateSensor) -> Recording:
        low_a, high_a = map(self._current_a, params.ramp_uw_mm2)
        wave = Periodic(low_a=low_a, high_a=high_a, frequency_hz=params.ramp_hz)
        return self._record(
            "ramps",
            threshold,
            Timeline(duration_s=round(params.cycles / params.ramp_hz, 4), led=wave),
            ramp_hz=params.ramp_hz,
            cycles=params.cycles,
            ramp_uw_mm2=np.interp(
                np.linspace(low_a, high_a, RAMP_POINTS), self._currents_a, self._uw_mm2
            ).tolist(),
        )

    def steps(self, threshold: int, irradiance_uw_mm2: float, step_s: float) -> Recording:
        wave = PulseTrain(
            base_a=self._current_a(irradiance_uw_mm2 / STEP_RATIO),
            peaks_a=(self._current_a(irradiance_uw_mm2),) * STEPS,
            first_s=SETTLE_S,
            width_s=step_s,
            period_s=2.5 * step_s,
        )
        timeline = Timeline(duration_s=round(wave.onsets_s()[-1] + step_s, 4), led=wave)
        tags = {"onsets_s": wave.onsets_s().tolist(), "step_s": step_s, "step_ratio": STEP_RATIO}
        return self._record(f"steps-{irradiance_uw_mm2:.10g}", threshold, timeline, *self._patch(), **tags)

    def _patch(self) -> list[Mask]:
        if not (projector := self._rig.file.projector):
            return []
        y, x = np.ogrid[-1 : 1 : projector.height * 1j, -1 : 1 : projector.width * 1j]
        return [(np.abs(x) < PATCH_SHARE) & (np.abs(y) < PATCH_SHARE)]
