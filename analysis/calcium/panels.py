"""The calcium report's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evrig.analysis.calcium.motion import Motion
from evrig.analysis.calcium.trains import Array
from evrig.analysis.figures import Outline, Picture, Plot, Series, box_plot

MOST_STACKED = 12
SCMOS_COLOUR = "#444444"


def projection(
    title: str, sd: Array, outlines: list[Outline], um_per_px: float | None, caption: str, linked: list[str]
) -> Picture:
    return Picture(
        title, sd, "heat", caption, value_label="s.d. of ΔF/F₀", outlines=outlines, um_per_px=um_per_px,
        linked_tables=linked, edits="rois",
    )  # fmt: skip


def strongest(traces: Array, count: int) -> list[int]:
    spans = np.nan_to_num(np.ptp(traces, axis=1), nan=-1)
    return sorted(index for index in np.argsort(-spans)[:count].tolist() if spans[index] >= 0)


def stacked(
    title: str,
    caption: str,
    numbers: Sequence[int],
    times_s: Array,
    traces: Array,
    sds: Array | None = None,
    reference: tuple[Array, Array] | None = None,
) -> Plot:
    """The most active ROIs, one above the other."""
    shown = strongest(traces, MOST_STACKED)
    step = max(round(float(np.median(np.ptp(traces[shown], axis=1))), 1), 0.1) if shown else 1
    series = []
    for place, index in enumerate(shown):
        trace = traces[index] + place * step
        band = (None, None) if sds is None else (trace - 2 * sds[index], trace + 2 * sds[index])
        series.append(Series(times_s, trace, f"ROI {numbers[index]}", "line", place, *band))
        if reference:
            series.append(
                Series(reference[0], reference[1][index] + place * step, "", "dashed", SCMOS_COLOUR)
            )
    caption += " Bands reach two s.d." * (sds is not None) + " Dashed: the sCMOS." * bool(reference)
    caption += f" The {len(shown)} most active of {len(traces)} ROIs." * (len(shown) < len(traces))
    return Plot(title, "time (s)", f"ΔF/F₀, each {step:g} higher", series[::-1], caption.strip(), wide=True)


def methods_on_one_roi(number: int, times_s: Array, reference: Array, traces: Mapping[str, Array]) -> Plot:
    series = [
        Series(times_s, trace, name, colour=place) for place, (name, trace) in enumerate(traces.items())
    ]
    series = [*series[::-1], Series(times_s, reference, "sCMOS", "dashed", SCMOS_COLOUR)]
    return Plot(f"ROI {number}, by each method", "time (s)", "ΔF/F₀", series, wide=True)


def boxes(
    title: str, y_label: str, values: Mapping[str, Array], tests: Sequence[dict[str, Any]] = ()
) -> Plot:
    stars = {test["against"]: f"\n{test['significance']}" for test in tests}
    caption = f"One point for each ROI. Paired t-tests against {next(iter(values))}: " if tests else ""
    caption += "ns not significant, * p < 0.05, ** p < 0.01, *** p < 0.001." * bool(tests)
    series = [each for place, column in enumerate(values.values()) for each in box_plot(place, column)]
    return Plot(title, "", y_label, series, caption, x_names=[name + stars.get(name, "") for name in values])


def example_frames(frames: Mapping[str, Array], time_s: float, centre: tuple[int, int]) -> Picture:
    """Side by side, each above an enlargement around `centre` (y, x)."""
    first = next(iter(frames.values()))
    height, width = (size // 3 for size in first.shape)
    top, left = np.clip(
        np.subtract(centre, [height // 2, width // 2]), 0, np.subtract(first.shape, [height, width])
    )
    columns, outlines = [], []
    for place, frame in enumerate(frames.values()):
        near = frame[top : top + height, left : left + width].repeat(3, axis=0).repeat(3, axis=1)
        parts = [np.pad(part, (0, 4), constant_values=np.nan) for part in (frame[:, : 3 * width], near)]
        columns.append(np.vstack(parts))
        corner = np.array([left + place * (3 * width + 4), top]) - 0.5
        outlines.append(
            Outline(corner + np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * [width, height])
        )
    high = max(float(np.nanquantile(first, 0.999)), 0.05)
    caption = f"From the left: {', '.join(frames)}. Below, the boxes enlarged."
    return Picture(
        f"ΔF/F₀ at {time_s:.1f} s", np.hstack(columns), "heat", caption, (-high / 8, high), "ΔF/F₀", outlines,
        wide=True,
    )  # fmt: skip


def motion_plot(motion: Motion) -> Plot:
    series = [
        Series(motion.times_s, along, name) for name, along in zip("xy", motion.shifts_px.T, strict=True)
    ]
    return Plot("Motion", "time (s)", "shift (px)", series, "From the events alone.", wide=True)


def loss_plot(name: str, losses: Sequence[float]) -> Plot:
    return Plot(
        f"Training of {name}", "step", "loss", [Series(np.arange(1, len(losses) + 1), losses)], log_y=True
    )
