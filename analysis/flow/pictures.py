"""The flow analysis' pictures of the field."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.figures import Figure, Outline, Picture, label_colours
from evrig.analysis.flow.lines import Points, corners, is_inside
from evrig.analysis.flow.overview import Overview
from evrig.analysis.flow.regions import MOMENT_US, Regions
from evrig.analysis.flow.tracing import Trace
from evrig.analysis.kernels.sheets import event_sheet
from evrig.recordings.recording import Recording

MARGIN_PX = 16
SHEET_FRAMES = 4


def _outlines(lines: list[Points]) -> list[Outline]:
    return [Outline(corners(points), str(number)) for number, points in enumerate(lines, 1)]


def _box(lines: list[Points], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Around the lines, or the whole image if there are none on it."""
    points = np.vstack([np.empty((0, 2)), *lines])
    points = points[is_inside(points, shape[:2])]
    if not len(points):
        return slice(0, shape[0]), slice(0, shape[1])
    left, top = np.maximum(points.min(axis=0).astype(int) - MARGIN_PX, 0)
    right, bottom = np.minimum(points.max(axis=0).astype(int) + MARGIN_PX, shape[1::-1])
    return slice(top, bottom), slice(left, right)


def cropped(picture: Picture, lines: list[Points]) -> Picture:
    rows, columns = _box(lines, picture.image.shape)
    edges = (columns.start - 0.5, columns.stop - 0.5, rows.start - 0.5, rows.stop - 0.5)
    return replace(picture, image=picture.image[rows, columns], extent=edges)


def event_overview(
    recording: Recording, seen: Overview, lines: list[Points], from_s: float, um_per_px: float
) -> list[Figure]:
    accumulated = Picture(
        "Accumulated events",
        seen.accumulated,
        "heat",
        "Both polarities, without hot pixels. In the window, draw lines here to measure along them.",
        value_label="events",
        outlines=_outlines(lines),
        um_per_px=um_per_px,
        edits="lines",
    )
    caption = "Over time, of each pixel's accumulated ON less OFF count."
    sd = Picture("Standard deviation", seen.sd, "heat", caption, value_label="events", um_per_px=um_per_px)
    figures: list[Figure] = [accumulated, cropped(replace(sd, outlines=accumulated.outlines), lines)]
    for bin_us, step_us in ((10_000, 100_000), (1000, 2000)):
        step_us = min(step_us, max(round((recording.duration_s - from_s) * 1000) // SHEET_FRAMES, 1) * 1000)
        starts_us = recording.span_us[0] + round(from_s * 1e6) + step_us * np.arange(SHEET_FRAMES)
        sheet = event_sheet(recording, starts_us.tolist(), bin_us, seen.hot, _box(lines, recording.shape))
        caption = f"Every {step_us / 1000:g} ms from {from_s:.3g} s on. ON is green, OFF magenta."
        figures.append(Picture(f"Event frames of {bin_us / 1000:g} ms", sheet, caption=caption))
    return figures


def frame_overview(
    mean: NDArray[Any], sd: NDArray[Any], lines: list[Points], um_per_px: float
) -> list[Figure]:
    shared: dict[str, Any] = {"value_label": "counts", "um_per_px": um_per_px, "outlines": _outlines(lines)}
    return [
        Picture("Mean frame", mean, edits="lines", **shared),
        cropped(Picture("Standard deviation", sd, "heat", **shared), lines),
    ]


def frame_picture(mean: NDArray[Any], lines: list[Points], recording: Recording) -> Picture:
    setup = recording.metadata.frames
    caption = "The mean frame" + ", with the events' lines mapped onto it" * bool(lines) + "."
    scale = setup.um_per_px if setup else None
    return cropped(Picture("sCMOS", mean, caption=caption, outlines=_outlines(lines), um_per_px=scale), lines)


def speed_map(shape: tuple[int, int], lines: list[Points], traces: list[Trace], um_per_px: float) -> Picture:
    painted = np.zeros(shape, np.float32)
    arrows = []
    for number, (points, trace) in enumerate(zip(lines, traces, strict=True), 1):
        if trace.flowing.any():
            x, y = np.rint(points[is_inside(points, shape)]).astype(int).T
            painted[y.clip(0, shape[0] - 1), x.clip(0, shape[1] - 1)] = abs(trace.mean_mm_s)
            arrows.append(Outline(_arrow(points if trace.mean_mm_s > 0 else points[::-1]), str(number)))
    painted = ndimage.maximum_filter(painted, 5)
    return Picture(
        "Speed map",
        np.where(painted > 0, painted, np.float32("nan")),
        "heat",
        "Each line's mean speed. Arrows point downstream.",
        limits=(0, 1.1 * float(painted.max()) or 1),
        value_label="mm/s",
        outlines=arrows,
        um_per_px=um_per_px,
    )


def _arrow(points: Points) -> Points:
    tip, back = points[len(points) // 2 + 3], points[len(points) // 2 - 3]
    aside = (tip - back)[::-1] * [1, -1]
    return np.array([back + aside, tip, back - aside])


def regions_picture(regions: Regions, shape: tuple[int, int], um_per_px: float) -> Picture:
    image, events, labels = np.zeros((*shape, 3), np.uint8), regions.events, regions.labels
    image[events.y, events.x] = label_colours(labels)
    rows = list(regions.table.itertuples())
    names = [Outline([[row.x + 4, row.y - 4]] * 2, f"{row.speed_mm_s:.2f}") for row in rows]
    caption = (
        f"{MOMENT_US / 1000:g} ms of events at {regions.time_s:.3g} s. Each colour is a region of one velocity, "
        "with its speed in mm/s; grey events are in none."
    )
    picture = Picture("Events by local velocity", image, caption=caption, outlines=names, um_per_px=um_per_px)
    return cropped(picture, [np.column_stack([events.x, events.y])[labels > 0].astype(float)])
