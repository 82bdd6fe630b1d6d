"""A pollen grain on the sCMOS: where it is, and the LED current that gives an irradiance as it bleaches."""

from typing import Any

import numpy as np

from evrig.analysis.kernels.spots import bright_spot
from evrig.protocols.exposure import well_exposed
from evrig.protocols.rig import Rig
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Circle

TOLERANCE = 0.01  # of the irradiance
PEAK_SHARE = 0.3  # of the sCMOS's full scale


class Grain:
    """It is found at the dimmest irradiance, and refused if the LED cannot bring it to the peak."""

    def __init__(self, rig: Rig, dimmest_uw_mm2: float, peak_uw_mm2: float) -> None:
        self._rig = rig
        self._camera = camera = rig.file.need("frame_camera")
        calibration = rig.calibration(IrradianceCalibration)
        self._uw_mm2_per_count_rate = calibration.uw_mm2_per_count_rate
        self.uw_mm2_per_a = float(np.median(np.divide(calibration.sample_uw_mm2, calibration.currents_a)))
        self._check_reach(peak_uw_mm2, "the calibration's sample")
        planned = {"circle": [camera.width / 2, camera.height / 2, 20.0], "uw_mm2_per_a": self.uw_mm2_per_a}
        found: dict[str, Any] = rig.measure("grain", lambda: self._find(dimmest_uw_mm2), planned)
        self.circle, self.uw_mm2_per_a = Circle(*found["circle"]), found["uw_mm2_per_a"]
        self._check_reach(peak_uw_mm2, "this grain")
        half = int(1.3 * self.circle.radius) + 4
        around = Region(round(self.circle.x) - half, round(self.circle.y) - half, 2 * half, 2 * half)
        self.region = around.within(Region(0, 0, camera.width, camera.height))

    def light(self, step: str, irradiance_uw_mm2: float, dff: float, longest_s: float) -> dict[str, float]:
        """`low_a` and `high_a` for a wave's two levels on the grain as it is now, and an `exposure_s` that suits."""
        low_a = irradiance_uw_mm2 / self.uw_mm2_per_a
        planned = {"low_a": low_a, "high_a": low_a * (1 + dff), "exposure_s": longest_s}
        light = self._rig.measure(
            f"light for {step}",
            lambda: self._level(irradiance_uw_mm2, dff, longest_s),
            planned | {"uw_mm2_per_a": self.uw_mm2_per_a},
            charge_as=2 * (planned["low_a"] + planned["high_a"]) * longest_s,
        )
        self.uw_mm2_per_a = light["uw_mm2_per_a"]
        return light

    def _check_reach(self, peak_uw_mm2: float, sample: str) -> None:
        current_a, limit_a = peak_uw_mm2 / self.uw_mm2_per_a, self._rig.file.limits.max_current_a
        if current_a > limit_a:
            raise BadInput(
                f"irradiances_uw_mm2 and dffs ask for a peak of {peak_uw_mm2:.3g} µW/mm², which on {sample} takes "
                f"{current_a:.3g} A; the LED's limit is {limit_a:g} A"
            )

    def _find(self, irradiance_uw_mm2: float) -> dict[str, Any]:
        current_a = irradiance_uw_mm2 / self.uw_mm2_per_a
        exposure_s, image = well_exposed(self._rig, current_a, 0.1)
        circle = bright_spot(image)
        if circle is None:
            raise EvrigError(
                "the sCMOS shows no grain; centre one, focus, and look at the filter and the light path"
            )
        counts = image[circle.mask(image.shape)].mean() - self._rig.snap(0, exposure_s).mean()
        return {
            "circle": circle,
            "uw_mm2_per_a": self._uw_mm2_per_count_rate * counts / exposure_s / current_a,
        }

    def _level(self, irradiance_uw_mm2: float, dff: float, longest_s: float) -> dict[str, float]:
        peak_uw_mm2 = irradiance_uw_mm2 * (1 + dff)
        exposure_s = PEAK_SHARE * self._camera.full_scale * self._uw_mm2_per_count_rate / peak_uw_mm2
        exposure_s = float(np.clip(round(exposure_s, 5), self._camera.min_exposure_s, longest_s))
        dark = float(self._rig.snap(0, exposure_s, self.region).mean())
        low_a = self._current_a(irradiance_uw_mm2, exposure_s, dark)
        high_a = max(self._current_a(peak_uw_mm2, exposure_s, dark), low_a) if dff else low_a
        return {"low_a": low_a, "high_a": high_a, "exposure_s": exposure_s, "uw_mm2_per_a": self.uw_mm2_per_a}

    def _current_a(self, irradiance_uw_mm2: float, exposure_s: float, dark: float) -> float:
        limit_a = self._rig.file.limits.max_current_a
        taken_s, region = self._rig.devices.frame_camera.configure(exposure_s, self.region)
        inside = Circle(self.circle.x - region.x, self.circle.y - region.y, self.circle.radius)
        for _ in range(3):
            current_a = min(irradiance_uw_mm2 / self.uw_mm2_per_a, limit_a)
            image = self._rig.snap(current_a, exposure_s, self.region)
            counts = float(image[inside.mask(image.shape)].mean()) - dark
            seen_uw_mm2 = self._uw_mm2_per_count_rate * counts / taken_s
            if not seen_uw_mm2 > irradiance_uw_mm2 * current_a / limit_a:
                raise EvrigError(
                    f"the grain has bleached or moved: {irradiance_uw_mm2:g} µW/mm² is past the LED's limit"
                )
            self.uw_mm2_per_a = seen_uw_mm2 / current_a
            if abs(seen_uw_mm2 / irradiance_uw_mm2 - 1) < TOLERANCE:
                break
        return irradiance_uw_mm2 / self.uw_mm2_per_a
