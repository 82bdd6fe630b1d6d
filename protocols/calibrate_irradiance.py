"""Tie sCMOS counts to the power at the port, so that later runs can work in irradiance."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from evrig.analysis.kernels.frames import mean_frame
from evrig.analysis.kernels.spots import bright_spot
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant
from evrig.protocols.exposure import auto_exposure_s
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import EvrigError
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.recording import Recording

FRAME_PERIOD_S, FRAMES = 0.1, 4
METER_SETTLING_S, METER_READINGS = 0.3, 3
WORST_FIT = 0.1


class CalibrateIrradiance(Parameters):
    analysis: ClassVar[str] = "irradiance"
    currents_a: tuple[PositiveFloat, ...] = Field(
        (0.2, 0.5, 1, 2, 3), min_length=2, max_length=50, description="LED currents to measure at"
    )
    powers_uw: tuple[PositiveFloat, ...] = Field(
        (),
        description="Readings at the sCMOS's port, one for each current, less darkness; empty to use the meter",
    )
    meter_replaces_camera: bool = Field(False, description="Wait while the two are exchanged", **ADVANCED)

    @model_validator(mode="after")
    def _one_power_for_each_current(self) -> Self:
        if self.powers_uw and len(self.powers_uw) != len(self.currents_a):
            raise ValueError(
                f"powers_uw has {len(self.powers_uw)} values for {len(self.currents_a)} currents_a"
            )
        return self


def calibrate_irradiance(rig: Rig, params: CalibrateIrradiance) -> None:
    """Measure the power at the sCMOS's port against its counts, on a still sample that lies wholly in view."""
    rig.file.limits.check_current(max(params.currents_a))
    powers_uw = np.array(params.powers_uw or _read_meter(rig, params))
    dark = _frames(rig, "dark", 0, 0.01)
    lit = [
        _frames(
            rig,
            f"light-{number}",
            current_a,
            auto_exposure_s(rig, f"exposure {number}", current_a, FRAME_PERIOD_S),
        )
        for number, current_a in enumerate(params.currents_a, 1)
    ]
    if not rig.rehearsing:
        rig.store(_fit(rig, params.currents_a, powers_uw, dark, lit))


def _read_meter(rig: Rig, params: CalibrateIrradiance) -> list[float]:
    rig.use("power_meter")
    if params.meter_replaces_camera:
        rig.ask("Put the power meter at the sCMOS's port, then go on.")
    dark_uw, *lit_uw = (
        rig.measure(f"power {number}", partial(_power_uw, rig, current_a), 0.0, current_a * METER_SETTLING_S)
        for number, current_a in enumerate((0, *params.currents_a))
    )
    if params.meter_replaces_camera:
        rig.ask("Put the sCMOS back, then go on.")
    return [power_uw - dark_uw for power_uw in lit_uw]


def _power_uw(rig: Rig, current_a: float) -> float:
    readings = 1 if rig.file.need("power_meter").manual else METER_READINGS
    with rig.lit(current_a):
        rig.devices.clock.sleep(METER_SETTLING_S)
        return float(np.mean([rig.devices.power_meter.power_uw() for _ in range(readings)]))


def _frames(rig: Rig, name: str, current_a: float, exposure_s: float) -> Recording:
    timeline = Timeline(
        duration_s=FRAMES * FRAME_PERIOD_S, led=Constant(level_a=current_a), sync_period_s=FRAME_PERIOD_S
    )
    return rig.record(name, timeline, events=False, frames=Frames(exposure_s))


def _fit(
    rig: Rig, currents_a: tuple[float, ...], powers_uw: np.ndarray, dark: Recording, lit: list[Recording]
) -> IrradianceCalibration:
    darkness = mean_frame(dark)
    rates = []
    for recording in lit:
        assert recording.metadata.frames
        if recording.metadata.has_saturated_frames:
            raise EvrigError(f"the frames of {recording.metadata.step} are saturated; lower currents_a")
        rates.append((mean_frame(recording) - darkness) / recording.metadata.frames.exposure_s)
    totals = np.array([rate.sum(dtype=float) for rate in rates])
    spot = bright_spot(rates[int(np.argmax(currents_a))])
    if spot is None or (totals <= 0).any() or (powers_uw <= 0).any():
        raise EvrigError(
            "the sCMOS or the meter saw no light; look at the sample, the filter and the light path"
        )

    # Each reading is good to a share of itself, so their ratios are averaged.
    ratios = powers_uw / totals
    spread = float(ratios.std(ddof=1) / ratios.mean())
    if spread > WORST_FIT:
        raise EvrigError(
            f"power and counts are not proportional (their ratio varies by {spread:.0%}); nothing is stored"
        )
    optics, pixel_mm2 = rig.file.optics, (rig.file.need("frame_camera").pixel_um / 1000) ** 2
    to_event_arm = 1 if rig.file.light_path else optics.event_share / (1 - optics.event_share)
    factor = float(ratios.mean()) / pixel_mm2 * to_event_arm / optics.event_relay**2
    return IrradianceCalibration(
        **rig.calibration_header(),
        uw_mm2_per_count_rate=factor,
        relative_error=spread / np.sqrt(len(ratios)),
        currents_a=currents_a,
        sample_uw_mm2=tuple(factor * float(rate[spot.mask(rate.shape)].mean()) for rate in rates),
        powers_uw=tuple(powers_uw),
        count_rates=tuple(totals),
    )
