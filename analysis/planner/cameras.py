"""Fit the event pixel to a characterization, and set its bounds against a frame camera's (docs/superres.md)."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evrig.analysis.bounds import cramer_rao, throughput
from evrig.analysis.bounds.polarity import Comparator
from evrig.analysis.characterization.statistics import SETTING, ZERO_EVENTS_BOUND
from evrig.analysis.figures import Plot, Series
from evrig.analysis.planner.theory import budget_plot, polarity_plots
from evrig.analysis.result import Result
from evrig.recordings.run import Run

if TYPE_CHECKING:
    from evrig.analysis.planner import Planner

TRIAL_S = 1e-3  # about a pixel's response time; the fitted noise depends on it only weakly
FEWEST_PER_SWING = 0.5  # with fewer events, noise makes most of them
QUANTUM_EFFICIENCY, READ_NOISE = 0.9, 1.6  # of an sCMOS


def fit_pixels(steps: pd.DataFrame, pixels: int, frequency_hz: float) -> pd.DataFrame:
    """Threshold and noise in ln units, for each setting whose strongest wave made enough events.

    A swing of s makes s / threshold - 1 events, since each reversal loses one. Leak makes ON events only, so
    OFF events are counted, and those under steady light give the noise.
    """
    steps = steps.assign(off_hz=1000 * (steps["events"] - steps["on_events"]) / steps["duration_ms"] / pixels)
    rows = []
    for setting, group in steps[steps["used"]].dropna(subset="dff").groupby(SETTING):
        steady, strongest = group[group["set_dff"] == 0], group[group["set_dff"] == group["set_dff"].max()]
        per_swing = (strongest["off_hz"].mean() - steady["off_hz"].mean()) / frequency_hz
        if per_swing >= FEWEST_PER_SWING:
            least_hz = 1000 * ZERO_EVENTS_BOUND / steady["duration_ms"].sum() / pixels
            chance = min(max(steady["off_hz"].mean(), least_hz) * TRIAL_S, 0.4)
            pixel = Comparator.from_background(np.log1p(strongest["dff"].mean()) / (per_swing + 1), chance)
            bounded = bool(steady["off_hz"].mean() < least_hz)
            rows.append(
                (*setting, pixel.threshold, pixel.noise, bounded, float(pixel.gain()), pixel.linear_range())
            )
    names = ["contrast", "noise", "noise_is_upper_bound", "linear_gain", "linear_range"]
    return pd.DataFrame(rows, columns=SETTING + names)


def compare(
    pixel: Comparator, pixels: int, photons_per_s: float, speed_px_s: float, params: "Planner"
) -> dict[str, Any]:
    """How well one second of each camera fixes the slope of ln(intensity) at a point of a moving texture."""
    budget_per_s, slopes = params.bandwidth_msamples_s * 1e6, throughput.texture(params.slope_per_px)
    rate_hz = throughput.frame_rate_hz(budget_per_s, pixels)
    exposure_s = 1 / max(rate_hz, speed_px_s)  # the blur stays within a pixel
    electrons_per_s = QUANTUM_EFFICIENCY * photons_per_s
    frame_sd = (
        np.sqrt(2 * cramer_rao.frame_variance(electrons_per_s, exposure_s, rate_hz, READ_NOISE))
        / electrons_per_s
    )
    # A real pixel remembers its last event, so a trial lasts until the change has grown to a threshold.
    each_per_s = throughput.events_per_s(slopes * speed_px_s, pixel.threshold) / len(slopes)
    kept_per_s = min(each_per_s, budget_per_s / pixels)
    step_px = pixel.threshold / params.slope_per_px
    event_sd = np.sqrt(cramer_rao.event_variance(pixel, pixel.threshold, kept_per_s)) / step_px
    saturated = each_per_s > kept_per_s
    return {
        "speed_px_s": speed_px_s,
        "better_camera": "events" if event_sd < frame_sd and not saturated else "frames",
        "frame_slope_sd": float(frame_sd),
        "event_slope_sd": float(event_sd),
        "frame_rate_hz": rate_hz,
        "events_per_s": each_per_s * pixels,
        "events_pass_bandwidth": saturated,
        "active_share": throughput.active_share(slopes * speed_px_s, pixel.threshold, 1 / rate_hz),
    }


def add_comparison(result: Result, run: Run, measured: Result, params: "Planner") -> None:
    """With the planner's threshold, at the measured irradiance that is nearest to the user's."""
    fits = fit_pixels(
        measured.tables["steps"], measured.numbers["roi_pixels"], run.record.parameters["frequency_hz"]
    )
    result.tables["pixel_model"] = fits
    fits = fits[fits["threshold"] == result.numbers["threshold"]]
    if not len(fits):
        result.notes.append(
            "The waves were too weak to fit the pixel, so the cameras are not compared; add a larger dff."
        )
        return
    fit = fits.loc[np.log(fits["irradiance_uw_mm2"] / params.irradiance_uw_mm2).abs().idxmin()]
    pixel, camera = Comparator(fit["contrast"], fit["noise"]), run.record.rig["event_camera"]
    sensor = (
        camera["width"] * camera["height"],
        throughput.photons_per_s(params.irradiance_uw_mm2, camera["pixel_um"]),
    )
    own = compare(pixel, *sensor, params.speed_px_s, params)
    table = pd.DataFrame(
        [compare(pixel, *sensor, speed, params) for speed in params.speed_px_s * np.geomspace(0.01, 100, 41)]
    )
    result.numbers |= {
        "contrast": pixel.threshold,
        "noise": pixel.noise,
        "fitted_at_uw_mm2": fit["irradiance_uw_mm2"],
        **own,
    }
    result.tables["cameras"] = table
    within = table["event_slope_sd"].mask(table["events_pass_bandwidth"])
    series = [
        Series(table["speed_px_s"], table["frame_slope_sd"], "frames"),
        Series(table["speed_px_s"], within, "events, while the bandwidth holds them"),
        Series(
            [params.speed_px_s] * 2, [own["frame_slope_sd"], own["event_slope_sd"]], "this speed", "points", 5
        ),
    ]
    caption = "Cramér-Rao bounds for one second, with equal pixels, light and bandwidth. Lower is better."
    result.figures.append(
        Plot(
            "Frames against events",
            "speed (px/s)",
            "s.d. of the slope (ln units/px)",
            series,
            caption,
            True,
            True,
        )
    )
    budget = budget_plot(params.bandwidth_msamples_s * 1e6, sensor[0], own["events_per_s"])
    result.figures += [budget, *polarity_plots(pixel)]
