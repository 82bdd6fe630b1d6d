"""What a healthy event sensor must meet."""

from typing import Any

from pydantic import Field

from evrig.recordings.metadata import Region
from evrig.recordings.parameters import ADVANCED, Parameters
from evrig.recordings.sensor_maps import SensorCalibration, SensorMaps


class SensorLimits(Parameters):
    max_hot_share: float = Field(0.002, ge=0, description="Of the pixels that are read", **ADVANCED)
    max_dead_share: float = Field(0.002, ge=0, **ADVANCED)
    max_unmeasured_share: float = Field(
        0.5, ge=0, description="Pixels that the light did not reach", **ADVANCED
    )
    max_threshold_spread: float = Field(0.3, ge=0, description="S.d. of ln(threshold)", **ADVANCED)
    max_background_hz: float = Field(5, ge=0, description="For each pixel, at any irradiance", **ADVANCED)
    max_latency_ms: float = Field(2, ge=0, description="At the highest irradiance", **ADVANCED)
    max_contrast_change: float = Field(0.15, ge=0, description="Since the calibration in force", **ADVANCED)


def judged(
    measured: list[tuple[SensorMaps, dict[str, Any]]],
    region: Region,
    limits: SensorLimits,
    earlier: list[SensorCalibration],
) -> tuple[tuple[dict[str, Any], ...], tuple[str, ...]]:
    """The figures with their checks, and the failures in words."""
    contrasts = {
        was["threshold"]: was["contrast"] for found in earlier if found.in_force for was in found.figures
    }
    checked, failures = [], []
    for maps, figures in measured:
        threshold, by_light = figures["threshold"], figures["by_irradiance"]
        values = {
            "hot_share": float(maps.hot[region.slices].mean()),
            "dead_share": float(maps.dead[region.slices].mean()),
            "unmeasured_share": 1 - figures["measured_share"],
            "threshold_spread": figures["threshold_spread"],
            "background_hz": max(by_light["background_hz_per_pixel"]),
            "latency_ms": by_light["latency_ms"][-1],
        }
        if threshold in contrasts:
            values["contrast_change"] = abs(figures["contrast"] / contrasts[threshold] - 1)
        checks = []
        for name, value in values.items():
            limit = getattr(limits, f"max_{name}")
            passed = value is not None and value <= limit
            checks.append(
                {"threshold": threshold, "check": name, "value": value, "limit": limit, "passed": passed}
            )
            if not passed:
                found = (
                    "could not be measured"
                    if value is None
                    else f"is {value:.3g}, over the limit of {limit:g}"
                )
                failures.append(f"at threshold {threshold}, {name} {found}")
        if figures["flicker_hz"]:
            failures.append(
                f"light flickers at {figures['flicker_hz']} Hz, so a room lamp reaches the sensor"
            )
        checked.append(figures | {"checks": checks})
    return tuple(checked), tuple(dict.fromkeys(failures))
