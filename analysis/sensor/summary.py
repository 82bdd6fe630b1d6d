"""One page on a sensor calibration."""

from typing import Any

import numpy as np
import pandas as pd

from evrig.analysis.figures import OFF_COLOUR, ON_COLOUR, Figure, Outline, Picture, Plot, Series
from evrig.analysis.result import Result
from evrig.analysis.sensor import EARLIER
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Circle
from evrig.recordings.run import Run
from evrig.recordings.sensor_maps import SensorCalibration, SensorMaps

IRRADIANCE = "irradiance (µW/mm²)"
MOST_MARKED = 500
TRENDS = {"contrast": "Contrast", "hot_pixels": "Hot pixels", "background_hz_per_pixel": "Background"}


def trend_rows(calibration: SensorCalibration) -> list[dict[str, Any]]:
    return [
        {
            "made": f"{calibration.made:%Y-%m-%d %H:%M}",
            "threshold": figures["threshold"],
            "passed": not calibration.failures,
            **{name: figures[name] for name in ("contrast", "threshold_spread", "hot_pixels", "dead_pixels")},
            "background_hz_per_pixel": max(figures["by_irradiance"]["background_hz_per_pixel"]),
        }
        for figures in calibration.figures
    ]


def summarize(run: Run) -> Result:
    stored = run.record.calibrations.get(SensorCalibration.protocol)
    if stored is None:
        raise BadInput(f"{run.path} holds no sensor calibration")
    found = SensorCalibration.model_validate(stored)
    earlier = [entry["rows"] for entry in run.journal() if entry["event"] == EARLIER]
    trends = pd.DataFrame([*(earlier[-1] if earlier else ()), *trend_rows(found)])
    by_light = pd.concat(
        pd.DataFrame({"threshold": figures["threshold"], **figures["by_irradiance"]})
        for figures in found.figures
    ).astype({"latency_ms": float, "bandwidth_hz": float})
    settings = pd.DataFrame(found.figures).drop(columns=["by_irradiance", "checks"])
    result = Result(
        numbers={
            "verdict": "fail" if found.failures else "pass",
            "used_by_later_runs": found.in_force,
            "made": f"{found.made:%Y-%m-%d %H:%M}",
            "contrast_by_threshold": dict(zip(settings["threshold"], settings["contrast"], strict=True)),
        },
        tables={
            "checks": [check for figures in found.figures for check in figures["checks"]],
            "thresholds": settings,
            "by_irradiance": by_light,
            "trends": trends,
        },
        notes=[f"Failed: {failure}." for failure in found.failures],
    )
    images: dict[str, Any] = {}
    for threshold in found.thresholds:
        maps = SensorMaps.load(found.maps_file(threshold, run.path))
        images |= {
            f"{name}_t{threshold}": plane.astype(np.uint8) if plane.dtype == bool else plane
            for name, plane in vars(maps).items()
        }
        result.figures += _map_figures(maps, threshold)
    result.images = images
    result.figures += _light_figures(by_light) + (_trend_figures(trends) if earlier and earlier[-1] else [])
    return result


def _map_figures(maps: SensorMaps, threshold: int) -> list[Figure]:
    on, off = maps.on[maps.measured], maps.off[maps.measured]
    low, high = np.quantile([on, off], [0.002, 0.998]) * [0.99, 1.01]
    edges = np.linspace(low, high, 41)
    middles = (edges[1:] + edges[:-1]) / 2
    spread = [
        Series(middles, np.histogram(on, edges)[0], "ON", colour=ON_COLOUR),
        Series(middles, np.histogram(off, edges)[0], "OFF", colour=OFF_COLOUR),
    ]
    radius = max(maps.on.shape[1] / 100, 1.5)
    rings = [
        Outline(Circle(x, y, radius).outline()) for y, x in np.argwhere(maps.hot | maps.dead)[:MOST_MARKED]
    ]
    return [
        *(
            Picture(
                f"{name} thresholds, setting {threshold}",
                np.where(maps.measured, plane, np.nan),
                "heat",
                "Pixels that were not measured are blank.",
                (low, high),
                "step of ln(light)",
            )
            for name, plane in (("ON", maps.on), ("OFF", maps.off))
        ),
        Plot(f"Spread of thresholds, setting {threshold}", "step of ln(light)", "pixels", spread),
        Picture(
            f"Hot and dead pixels, setting {threshold}",
            maps.hot.astype(np.float32) - maps.dead,
            "signed",
            f"{maps.hot.sum()} hot (green) and {maps.dead.sum()} dead (magenta), each in a ring.",
            outlines=rings,
        ),
    ]


def _curves(table: pd.DataFrame, x: str, y: str) -> list[Series]:
    return [
        Series(rows[x], rows[y], f"threshold {value}", "both") for value, rows in table.groupby("threshold")
    ]


def _light_figures(table: pd.DataFrame) -> list[Figure]:
    x = "irradiance_uw_mm2"
    figures: list[Figure] = [
        Plot(
            "Background",
            IRRADIANCE,
            "events per pixel and second",
            _curves(table, x, "background_hz_per_pixel"),
        )
    ]
    for title, column, unit in (("Latency", "latency_ms", "ms"), ("Bandwidth", "bandwidth_hz", "Hz")):
        if len(known := table.dropna(subset=column)):
            caption = "After a threefold step up to this irradiance."
            figures.append(Plot(title, IRRADIANCE, unit, _curves(known, x, column), caption, True, True))
    return figures


def _trend_figures(trends: pd.DataFrame) -> list[Figure]:
    dates = pd.to_datetime(trends["made"])
    trends = trends.assign(day=(dates - dates.max()) / pd.Timedelta(days=1))
    origin = Series([-1], [0])  # draws nothing, and keeps a small change from filling the plot
    return [
        Plot(
            f"{title} over time",
            "days from this calibration",
            column.replace("_", " "),
            [*_curves(trends, "day", column), origin],
        )
        for column, title in TRENDS.items()
    ]
