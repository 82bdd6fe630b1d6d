"""The flow analysis' plots and kymographs."""

from dataclasses import replace
from typing import Any

import numpy as np

from evrig.analysis.figures import OFF_COLOUR, ON_COLOUR, Figure, Picture, Plot, Series
from evrig.analysis.flow.agreement import Comparison
from evrig.analysis.flow.lines import Points
from evrig.analysis.flow.tracing import Trace
from evrig.analysis.kernels.binning import label_counts
from evrig.analysis.result import Result
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Circle, Mask

PLOTTED_LINES, KYMOGRAPHS, COMPARED_KYMOGRAPHS = 8, 4, 2
SITE_RADIUS_PX = 2.0
SHOWN_UM = 200  # of travel


def speeds(traces: list[Trace], tables: dict[str, Any]) -> list[Figure]:
    vessels = tables["vessels"].dropna(subset="speed_mm_s")
    if not len(vessels):
        return []
    mean, sd, plotted = vessels.speed_mm_s, vessels.sd_mm_s, vessels.line[:PLOTTED_LINES].tolist()
    bars = Series(np.arange(len(vessels)), mean, style="bars", low=mean - sd, high=mean + sd)
    names = [
        str(line) if place % (len(vessels) // 20 + 1) == 0 else "" for place, line in enumerate(vessels.line)
    ]
    curves = [
        Series(traces[line - 1].time_s, traces[line - 1].speed_mm_s, f"line {line}") for line in plotted
    ]
    stalls = [(row.start_s, row.stop_s) for row in tables["stalls"].itertuples() if row.line in plotted]
    caption = "Positive from a line's first point to its last. Gaps have no flow to see; stalls are shaded."
    return [
        Plot("Mean speed", "line", "mm/s", [bars], "With the s.d. over time.", x_names=names),
        Plot("Speed over time", "time (s)", "mm/s", curves, caption, spans=stalls, wide=True),
    ]


def kymographs(traces: list[Trace], um_per_px: float, of_events: bool) -> list[Figure]:
    return [
        kymograph(f"Kymograph of line {number}", trace, um_per_px, of_events, legible_s(trace))
        for number, trace in enumerate(traces[:KYMOGRAPHS], 1)
    ]


def flux_text(trace: Trace) -> str:
    return (
        f"{trace.flux_cells_s:.3g} cells/s" if np.isfinite(trace.flux_cells_s) else "cells cannot be counted"
    )


def legible_s(trace: Trace) -> float:
    return SHOWN_UM / 1000 / np.abs(trace.speed_mm_s[trace.flowing]).mean() if trace.flowing.any() else np.inf


def kymograph(title: str, trace: Trace, um_per_px: float, of_events: bool, longest_s: float) -> Picture:
    from_s, to_s = trace.excerpt_s
    row_s = (to_s - from_s) / len(trace.excerpt)
    rows = trace.excerpt[: max(int(min(longest_s, to_s - from_s) / row_s + 0.5), 20)]
    speed = f"{trace.mean_mm_s:.3g} mm/s" if trace.flowing.any() else "No flow is seen"
    return Picture(
        title,
        rows,
        "signed" if of_events else "grey",
        f"{speed}. Rows of {row_s * 1000:.3g} ms; flatter streaks are faster.",
        extent=(0, rows.shape[1] * um_per_px, from_s, from_s + len(rows) * row_s),
        x_label="along the line (µm)",
        y_label="time (s)",
    )


def passage(
    recording: Recording, hot: Mask, lines: list[Points], traces: list[Trace], result: Result
) -> list[Figure]:
    """Events at the middle of the first line that flows. Its table goes into the result."""
    number = next(number for number, trace in enumerate(traces, 1) if trace.flowing.any())
    trace, (x, y) = traces[number - 1], lines[number - 1][len(lines[number - 1]) // 2]
    site = Circle(x, y, SITE_RADIUS_PX).mask(recording.shape) & ~hot
    from_s, to_s = trace.excerpt_s
    start_us, bins = recording.span_us[0] + round(from_s * 1e6), max(round((to_s - from_s) * 1000), 1)
    counts = label_counts(recording.events(start_us, start_us + bins * 1000), site, start_us, 1000, bins)
    off, on = counts[0] / max(site.sum(), 1)
    time_s = from_s + (np.arange(bins) + 0.5) / 1000
    result.tables["passage"] = {"line": number, "time_s": time_s, "on_per_px": on, "off_per_px": off}
    shown = time_s <= from_s + 2 * legible_s(trace)
    series = [
        Series(time_s[shown], on[shown], "ON", colour=ON_COLOUR),
        Series(time_s[shown], -off[shown], "OFF", colour=OFF_COLOUR),
    ]
    caption = f"At the middle of line {number}. A cell gives OFF and then ON: {flux_text(trace)}."
    return [Plot("Red-cell passages", "time (s)", "events per pixel in 1 ms", series, caption, wide=True)]


def agreement(comparison: Comparison, traces: list[Trace], um_per_px: float) -> list[Figure]:
    figures: list[Figure] = []
    pairs, numbers = comparison.pairs.dropna(), comparison.numbers()
    for line in pairs.sort_values("aliased", kind="stable").line.unique()[:COMPARED_KYMOGRAPHS]:
        ours, theirs = traces[line - 1], comparison.traces[line - 1]
        longest_s = max(legible_s(ours), 5 * theirs.hop_s)
        summed = max(round(len(ours.excerpt) / len(theirs.excerpt)), 1)
        rows = np.add.reduceat(ours.excerpt, np.arange(0, len(ours.excerpt), summed))
        figures += [
            kymograph(f"Line {line} in the frames", theirs, comparison.um_per_px, False, longest_s),
            kymograph(
                f"Line {line} in events, at the frame rate",
                replace(ours, excerpt=rows),
                um_per_px,
                True,
                longest_s,
            ),
        ]
    sign = np.sign(pairs.events_mm_s)
    pairs = pairs.assign(events_mm_s=pairs.events_mm_s * sign, frames_mm_s=pairs.frames_mm_s * sign)
    means = pairs.groupby("line").mean()
    by_line = [
        Series(np.arange(len(means)) - 0.1, means.events_mm_s, "events", "points"),
        Series(np.arange(len(means)) + 0.1, means.frames_mm_s, "sCMOS", "points"),
    ]
    top = 1.05 * pairs.events_mm_s.max()
    scatter = [Series([0, top], [0, top], style="dashed", colour="#888888")] + [
        Series(
            part.events_mm_s,
            part.frames_mm_s,
            "aliased" if aliased else "not aliased",
            "points",
            int(aliased),
        )
        for aliased, part in pairs.groupby("aliased")
    ]
    title = "Agreement" + (f": R² = {numbers['agreement_r2']:.3f}" if "agreement_r2" in numbers else "")
    caption = (
        "One point for each line and half second. R² leaves out those with under two frames for each cell."
    )
    return [
        *figures,
        Plot("Speed by camera", "line", "mm/s", by_line, x_names=list(map(str, means.index))),
        Plot(title, "events (mm/s)", "sCMOS (mm/s)", scatter, caption),
    ]
