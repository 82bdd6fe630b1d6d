"""The characterization's figures."""

import numpy as np
import pandas as pd

from evrig.analysis.characterization.measuring import Step, Sweep, exposed_triangle
from evrig.analysis.figures import (
    OFF_COLOUR,
    ON_COLOUR,
    Figure,
    Outline,
    Picture,
    Plot,
    Series,
    green_magenta,
)
from evrig.analysis.kernels.binning import count_image, label_counts
from evrig.analysis.kernels.frames import mean_frame
from evrig.analysis.kernels.outlines import roi_outlines
from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Circle, Mask

IRRADIANCE = "irradiance (µW/mm²)"
DFF = "measured ΔF/F₀"
PHASE_BINS = 25


def example(sweep: Sweep, step: Step, roi: Mask) -> list[Figure]:
    """What both cameras saw in one condition."""
    tags, wave, (start_us, stop_us) = step.tags, sweep.wave(step), step.counted_us
    frames, events = step.frames.metadata.frames, step.events.metadata.events
    assert frames and events
    setting = f"Threshold {tags['threshold']}, {tags['irradiance_uw_mm2']:g} µW/mm², ΔF/F₀ {wave.dff:.2f}."
    cycle_ms, cycles = 1000 / tags["frequency_hz"], round(tags["counted_s"] * tags["frequency_hz"])
    bin_us = max(round(cycle_ms * 1000 / PHASE_BINS), 1)
    bins = (stop_us - start_us) // bin_us
    counts = label_counts(step.events.events(start_us, stop_us), roi & ~sweep.hot, start_us, bin_us, bins)[0]
    phases = (
        tags["settle_s"] * tags["frequency_hz"]
        + wave.phase
        + (np.arange(bins) + 0.5) * bin_us / 1000 / cycle_ms
    )
    place = (phases % 1 * PHASE_BINS).astype(int) % PHASE_BINS
    spent_ms = np.maximum(np.bincount(place, minlength=PHASE_BINS), 1) * bin_us / 1000
    off, on = (np.bincount(place, row, PHASE_BINS) / spent_ms for row in counts)
    phase_ms, fine = (np.arange(PHASE_BINS) + 0.5) / PHASE_BINS * cycle_ms, np.linspace(0, 1, 101)
    light = [
        Series(fine * cycle_ms, wave.dff * exposed_triangle(fine, 1e-6), "fitted triangle", colour=7),
        Series((wave.cycles + wave.phase) % 1 * cycle_ms, wave.counts / wave.low - 1, "frames", "points", 0),
    ]
    rates = [Series(phase_ms, on, "ON", "both", ON_COLOUR), Series(phase_ms, off, "OFF", "both", OFF_COLOUR)]

    grain, region = Circle(*tags["grain"]), frames.region
    outline = Outline(Circle(grain.x - region.x, grain.y - region.y, grain.radius).outline())
    y, x = np.nonzero(roi)
    margin = max(np.ptp(x), np.ptp(y)) // 3 + 4
    top, left = max(y.min() - margin, 0), max(x.min() - margin, 0)
    crop = np.s_[top : y.max() + margin + 1, left : x.max() + margin + 1]
    rise_us = start_us + round((-tags["settle_s"] * tags["frequency_hz"] - wave.phase) % 1 * cycle_ms * 1000)
    rising = (
        count_image(step.events.events(rise_us, rise_us + round(cycle_ms * 500)), roi.shape) * ~sweep.hot
    )[:, *crop]
    shown = green_magenta(rising[1], rising[0], max(rising.max(), 1))
    edges = left - 0.5, left + shown.shape[1] - 0.5, top - 0.5, top + shown.shape[0] - 0.5
    within = "time in the cycle (ms)"
    return [
        Plot(
            "The light, by the sCMOS", within, "ΔF/F₀", light, f"{setting} Frames are folded into one cycle."
        ),
        Plot(
            "The events",
            within,
            "events per ms",
            rates,
            f"The mean of {cycles} cycles. The light rises in the first half.",
        ),
        Picture(
            "The grain, by the sCMOS", mean_frame(step.frames), outlines=[outline], um_per_px=frames.um_per_px
        ),
        Picture(
            "The grain, by the event camera",
            shown,
            caption="One rising ramp: ON green, OFF magenta. The outline is the ROI.",
            outlines=[Outline(found.points) for found in roi_outlines(Masks.from_labels(roi))],
            um_per_px=events.um_per_px,
            extent=edges,
            edits="rois",
        ),
    ]


def _curves(
    table: pd.DataFrame, by: str, label: str, x: str, y: str, error: str | None = None
) -> list[Series]:
    curves = []
    for value, rows in table.sort_values(x).groupby(by):
        low, high = (
            (rows[y] - rows[error], rows[y] + rows[error]) if error else (rows[f"{y}_low"], rows[f"{y}_high"])
        )
        curves.append(Series(rows[x], rows[y], label.format(value), "both", low=low, high=high))
    return curves


def sweep_plots(
    background: pd.DataFrame, table: pd.DataFrame, minimums: pd.DataFrame, main: int
) -> list[Figure]:
    """The `main` threshold first, then the others, then all side by side."""
    by_light = "irradiance_uw_mm2", "{:g} µW/mm²"
    by_threshold = "threshold", "threshold {}", "irradiance_uw_mm2"
    errors = "Bars are one standard error."
    steady = _curves(background, *by_threshold, "background_per_ms", "background_error_per_ms")
    plots: list[Figure] = [
        Plot(
            "Background",
            IRRADIANCE,
            "events per ms",
            steady,
            f"Under steady light. {errors}",
            log_x=True,
            log_y=True,
        )
    ]
    if not len(table):
        return plots
    for threshold in sorted(set(table["threshold"]), key=lambda threshold: (threshold != main, threshold)):
        rows, least = table[table["threshold"] == threshold], minimums[minimums["threshold"] == threshold]
        rates = _curves(rows, *by_light, "dff", "event_rate_per_ms", "event_rate_error_per_ms")
        remarks = [
            f"{status.capitalize()}: "
            + "; ".join(f"SBR {row.target_sbr:g} at {row.irradiance_uw_mm2:g}" for row in found.itertuples())
            for status, found in least[least["status"] != "reached"].groupby("status")
        ]
        plots += [
            Plot(f"Event rate, threshold {threshold}", DFF, "events per ms", rates, errors),
            Plot(
                f"SBR, threshold {threshold}",
                DFF,
                "SBR",
                _curves(rows, *by_light, "dff", "sbr", "sbr_error"),
                errors,
                log_y=True,
            ),
            Plot(
                f"Minimum ΔF/F₀, threshold {threshold}",
                IRRADIANCE,
                "minimum ΔF/F₀",
                _curves(least, "target_sbr", "SBR {:g}", "irradiance_uw_mm2", "min_dff"),
                ". ".join(["Bars hold 68 %", *remarks]) + ".",
                log_x=True,
            ),
        ]
    usual = min(table["set_dff"], key=lambda dff: abs(dff - 0.2))
    rows = table[table["set_dff"] == usual]
    for title, column, error, unit in (
        ("Event rate", "event_rate_per_ms", "event_rate_error_per_ms", "events per ms"),
        ("SBR", "sbr", "sbr_error", "SBR"),
    ):
        curves = _curves(rows, *by_threshold, column, error)
        plots.append(
            Plot(f"{title} by threshold, ΔF/F₀ {usual:g}", IRRADIANCE, unit, curves, errors, True, True)
        )
    return plots
