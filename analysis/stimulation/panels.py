"""The stimulation analysis' figures."""

from typing import Any

import numpy as np

from evrig.analysis.figures import Picture, Plot, Series
from evrig.analysis.kernels.outlines import roi_outlines
from evrig.analysis.result import Result
from evrig.analysis.stimulation.pulses import Pulses
from evrig.analysis.stimulation.responses import Crosstalk, target_name
from evrig.analysis.stimulation.traces import Array
from evrig.analysis.stimulation.trials import Trials
from evrig.recordings.roi_files import Masks

MARGIN_PX = 40
MOST_TRACES = 24
MOST_SPANS = 2000


def field_pictures(result: Result, rois: Masks) -> list[Picture]:
    region = rois.bounds(MARGIN_PX)
    edges = region.x - 0.5, region.x + region.width - 0.5, region.y - 0.5, region.y + region.height - 0.5
    outlines = roi_outlines(rois)
    words = {
        "mean_frame": ("ROIs", "The mean sCMOS frame, in event-camera pixels.", "counts"),
        "sd_detrended": (
            "Standard deviation",
            "Of the blurred reconstruction from events, less its drift.",
            "ln F",
        ),
    }
    return [
        Picture(
            title,
            result.images[name][region.slices],
            "heat" if name == "sd_detrended" else "grey",
            caption,
            value_label=unit,
            outlines=outlines,
            um_per_px=result.um_per_px,
            extent=edges,
            linked_tables=[table for table in ("traces", "traces_events") if table in result.tables],
        )
        for name, (title, caption, unit) in words.items()
        if name in result.images
    ]


def crosstalk_matrix(camera: str, crosstalk: Crosstalk, pulses: Pulses) -> Picture:
    rows, columns = crosstalk.shares.shape
    highest = float(np.clip(1.5 * np.nan_to_num(crosstalk.shares[~crosstalk.lit]).max(initial=0), 0.1, 1))
    caption = (
        "Each ROI's rise, over that of the lit one" + ", whose 1 is off the scale" * (highest < 1) + ". "
    )
    if pulses.targets != [(number,) for number in range(1, columns + 1)]:
        lit = " | ".join(str(target_name(target)) for target in pulses.targets)
        caption += (
            f"From the top, the rows light {lit}; the columns read {', '.join(map(str, pulses.numbers))}. "
        )
    return Picture(
        f"Crosstalk: {camera}",
        crosstalk.shares,
        "heat",
        caption + "Grey: under one threshold." * (camera == "events"),
        limits=(0, highest),
        value_label="share",
        extent=(0.5, columns + 0.5, 0.5, rows + 0.5),
        x_label="read",
        y_label="lit",
    )


def fall(distances_um: Array, shares: dict[str, Array], fit: tuple[float, float] | None) -> Plot:
    series = [
        Series(distances_um, values, camera, "points")
        for camera, values in shares.items()
        if np.isfinite(values).any()
    ]
    if fit:
        along_um = np.linspace(distances_um.min(), distances_um.max(), 400)
        curve = fit[0] * np.exp(-0.5 * (along_um / fit[1]) ** 2)
        series.append(Series(along_um, curve, f"Gaussian, σ = {fit[1]:.3g} µm", "dashed", 0))
    return Plot("Crosstalk against distance", "between the centres (µm)", "share", series)


def timing(pulses: Pulses) -> Plot:
    error_ms = 1000 * (pulses.measured_s - pulses.planned_s)
    series = [Series(pulses.planned_s[~pulses.missed], error_ms[~pulses.missed], style="points")]
    if pulses.missed.any():
        missed = pulses.planned_s[pulses.missed], np.nan_to_num(error_ms[pulses.missed])
        series.append(Series(*missed, "missed", "points", 5))
    ends_s = pulses.planned_s[[0, -1]]
    series += [Series(ends_s, [limit_ms] * 2, style="dashed", colour=7) for limit_ms in (-1, 1)]
    caption = "From the event camera's trigger record, with the drift between the two clocks taken out."
    return Plot("Onsets", "planned (s)", "measured less planned (ms)", series, caption)


def averages(camera: str, trials: Trials, pulses: Pulses) -> Plot:
    series = []
    for target in pulses.targets[:MOST_TRACES]:
        dff, error = (
            values[pulses.places(target)].mean(axis=0) for values in trials.average(pulses.given(target))
        )
        style: Any = "both" if len(dff) < 20 else "line"
        label, colour = f"ROI {target_name(target)}", pulses.places(target)[0]
        series.append(Series(trials.time_s, dff, label, style, colour, dff - error, dff + error))
    caption = "Each lit ROI's mean and standard error."
    if camera == "sCMOS":
        caption += " A frame averages its exposure, so a ramp's peak reads low."
    return Plot(
        f"Trial averages: {camera}",
        "from the onset (s)",
        "ΔF/F₀",
        series,
        caption,
        spans=[(0, pulses.pulse_s)],
    )


def stacked(
    camera: str, time_s: Array, dff: Array, numbers: list[int], spans: list[tuple[float, float]]
) -> Plot:
    apart = float(f"{max(np.nanmax(dff), 1e-3) * 1.1:.2g}")
    series = [
        Series(time_s, row - place * apart, f"ROI {number}")
        for place, (number, row) in enumerate(zip(numbers[:MOST_TRACES], dff, strict=False))
    ]
    caption = "Pulses are shaded."
    if len(numbers) > MOST_TRACES:
        caption += f" The first {MOST_TRACES} are drawn; the table has all."
    return Plot(
        f"Traces: {camera}",
        "time (s)",
        f"ΔF/F₀, each {apart:g} lower",
        series,
        caption,
        spans=spans[:MOST_SPANS],
        wide=True,
    )
