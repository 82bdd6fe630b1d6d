"""From a sweep's recordings to one row for each step."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.binning import count_image, label_counts
from evrig.analysis.kernels.frames import frame_trace, mean_frame
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.spots import bright_spot
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Circle, Mask
from evrig.recordings.run import Run
from evrig.recordings.sensor_maps import sensor_maps

PHASES = 400
SETTLED_FRAMES = 8


@dataclass
class Step:
    """With a flip mirror its events and its frames are two recordings."""

    tags: dict[str, Any]
    events: Recording
    frames: Recording

    @property
    def is_sound(self) -> bool:
        """Lost events would lower its rate, and saturated frames its ΔF/F₀."""
        return not (self.frames.metadata.has_saturated_frames or self.events.metadata.event_gaps)

    @property
    def counted_us(self) -> tuple[int, int]:
        """Whole cycles, after the pixels have settled."""
        clock = self.events.metadata.clock
        assert clock
        return int(clock.to_us(self.tags["settle_s"])), int(
            clock.to_us(self.tags["settle_s"] + self.tags["counted_s"])
        )


@dataclass(frozen=True)
class Wave:
    """The triangle that the sCMOS saw, in dark-subtracted counts."""

    low: float
    high: float
    dff_error: float
    phase: float  # in cycles, at Timeline time 0
    cycles: NDArray[np.float64]  # of each frame
    counts: NDArray[np.float64]

    @property
    def dff(self) -> float:
        return self.high / self.low - 1 if self.low > 0 else np.nan


class Sweep:
    """The finished recordings of a run. A step that was cut is left out."""

    def __init__(self, run: Run) -> None:
        by_role = defaultdict(list)
        for recording in run.recordings():
            if recording.metadata.complete:
                by_role[recording.metadata.tags.get("role")].append(recording)
        calibration = run.record.calibrations.get(IrradianceCalibration.protocol)
        self.conditions = _steps(by_role["condition"])
        if not (calibration and self.conditions and by_role["locate"] and by_role["dark"]):
            raise BadInput(f"{run.path} holds no finished condition of a characterize run")
        self.references = [step for step in _steps(by_role["reference"]) if step.is_sound]
        self.calibration = IrradianceCalibration.model_validate(calibration)
        self.dark_counts = float(mean_frame(by_role["dark"][0]).mean())
        locate = by_role["locate"][0]
        self.hot: Mask = np.zeros(locate.shape, bool)
        for step in _steps(by_role["hot pixels"]):
            counts = count_image(step.events.events(*step.counted_us), locate.shape).sum(axis=0)
            self.hot |= hot_pixels(counts, step.tags["counted_s"])
            if maps := sensor_maps(step.events):
                self.hot |= maps.hot
        settled_us = locate.span_us[0] + round(locate.metadata.tags["settle_s"] * 1e6)
        self.flashes = (
            count_image(locate.events(settled_us, locate.span_us[1]), locate.shape).sum(axis=0) * ~self.hot
        )

    def find_grain(self) -> Circle:
        """Events follow contrast and not brightness, so the grain's dim halo answers too. The sCMOS gives its size."""
        spot = bright_spot(self.flashes)
        if spot is None:
            raise BadInput("the event camera shows no grain; give roi = [x, y, radius]")
        step = self.conditions[0]
        events, frames = step.events.metadata.events, step.frames.metadata.frames
        assert events and events.um_per_px and frames and frames.um_per_px
        radius = Circle(*step.tags["grain"]).radius * frames.um_per_px / events.um_per_px
        return Circle(spot.x, spot.y, min(radius, spot.radius))

    def row(self, step: Step, roi: Mask) -> dict[str, Any]:
        start_us, stop_us = step.counted_us
        off, on = label_counts(step.events.events(start_us, stop_us), roi, start_us, stop_us - start_us, 1)[
            0, :, 0
        ]
        wave, setup = self.wave(step), step.frames.metadata.frames
        assert setup
        problems = step.events.metadata.problems + step.frames.metadata.problems
        return {
            "step": step.tags["name"],
            "threshold": step.tags["threshold"],
            "irradiance_uw_mm2": step.tags["irradiance_uw_mm2"],
            "set_dff": step.tags["dff"],
            "repeat": step.tags["repeat"],
            "measured_irradiance_uw_mm2": self.calibration.uw_mm2_per_count_rate
            * wave.low
            / setup.exposure_s,
            "dff": wave.dff,
            "dff_error": wave.dff_error,
            "events": int(on + off),
            "on_events": int(on),
            "duration_ms": (stop_us - start_us) / 1000,
            "used": step.is_sound,
            "problems": "; ".join(dict.fromkeys(problems)),
        }

    def wave(self, step: Step) -> Wave:
        """Fit the levels and the phase of a triangle, averaged over each exposure, to the grain's counts."""
        metadata, grain, frequency_hz = (
            step.frames.metadata,
            Circle(*step.tags["grain"]),
            step.tags["frequency_hz"],
        )
        assert metadata.frames and metadata.clock
        region, times = metadata.frames.region, step.frames.frame_times
        inside = Circle(grain.x - region.x, grain.y - region.y, grain.radius).mask(
            (region.height, region.width)
        )
        counts = frame_trace(step.frames, inside) - self.dark_counts
        times_s = (times.t_us + times.exposure_us / 2 - metadata.clock.start_us) / (
            1e6 + metadata.clock.drift_ppm
        )
        first = max(
            min(int(np.searchsorted(times_s, step.tags["settle_s"])), len(counts) - SETTLED_FRAMES), 0
        )
        counts, cycles = counts[first:], times_s[first:] * frequency_hz
        if len(counts) < 4:
            return Wave(np.nan, np.nan, np.nan, 0, cycles, counts)
        if not step.tags["dff"]:
            return Wave(counts.mean(), counts.mean(), 0, 0, cycles, counts)
        phases = np.arange(PHASES) / PHASES
        shapes = exposed_triangle(cycles + phases[:, None], metadata.frames.exposure_s * frequency_hz)
        centred = shapes - shapes.mean(axis=1, keepdims=True)
        powers = np.maximum((centred**2).sum(axis=1), 1e-12)
        best = int(np.argmax(centred @ counts / np.sqrt(powers)))
        swing = centred[best] @ counts / powers[best]
        low = counts.mean() - swing * shapes[best].mean()
        noise = np.sqrt(((counts - low - swing * shapes[best]) ** 2).sum() / (len(counts) - 3))
        return Wave(low, low + swing, noise / np.sqrt(powers[best]) / abs(low), phases[best], cycles, counts)


def exposed_triangle(cycles: Any, exposure_cycles: float) -> NDArray[np.float64]:
    """A triangle from 0 to 1, averaged over an exposure that is centred on `cycles`."""

    def integral(end: Any) -> Any:
        whole, part = np.divmod(end, 1)
        return whole / 2 + np.where(part < 0.5, part**2, 0.5 - (1 - part) ** 2)

    return (integral(cycles + exposure_cycles / 2) - integral(cycles - exposure_cycles / 2)) / exposure_cycles


def _steps(recordings: list[Recording]) -> list[Step]:
    events = {found.metadata.tags["name"]: found for found in recordings if found.metadata.events}
    frames = {found.metadata.tags["name"]: found for found in recordings if found.metadata.frames}
    return [
        Step(found.metadata.tags, found, frames[name]) for name, found in events.items() if name in frames
    ]
