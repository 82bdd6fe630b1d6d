"""The beads analysis' figures."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evrig.analysis.beads.fitting import Track
from evrig.analysis.beads.fronts import TIME, Clusterer
from evrig.analysis.beads.linking import PLACE
from evrig.analysis.figures import Figure, Outline, Picture, Plot, Series, label_colours
from evrig.analysis.kernels.binning import without
from evrig.analysis.kernels.frames import frame_times_s
from evrig.analysis.kernels.sheets import event_sheet
from evrig.recordings.data import Events, grey
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

CLOSE_UP = 16  # diameters across
PLOTTED_TRACKS, OUTLINED_TRACKS = 6, 300


def moment(
    recording: Recording, tracks: list[Track], hot: Mask, diameter_px: float, window_us: int, um_per_px: float
) -> list[Figure]:
    """Close-ups of the middle of the longest track's time, where most beads are."""
    now_ms = max(tracks, key=lambda track: len(track.on.fronts)).on.middle_ms
    now_us = recording.span_us[0] + round(now_ms * 1000)
    fits = [track.on for track in tracks if track.on.fronts[0, TIME] <= now_ms <= track.on.fronts[-1, TIME]]
    places, side_px = np.array([fit.at(now_ms) for fit in fits[:1000]]), round(CLOSE_UP * diameter_px)
    crowded = places[(np.abs(places[:, None] - places).max(axis=2) < side_px * 0.4).sum(axis=1).argmax()]
    corner = np.maximum(
        np.minimum(crowded[::-1].astype(int) - side_px // 2, np.array(recording.shape) - side_px), 0
    )
    crop = tuple(slice(start, start + side_px) for start in corner)

    figures = _frame(recording, now_ms / 1000, 2 * side_px * um_per_px)
    for bin_us in (10_000, 500):
        sheet = event_sheet(recording, [now_us + step * bin_us for step in range(-2, 2)], bin_us, hot, crop)
        caption = "Four in a row. ON is green, OFF magenta."
        figures.append(
            Picture(f"Event frames of {bin_us / 1000:g} ms", sheet, caption=caption, um_per_px=um_per_px)
        )
    events = without(Events.join(list(recording.events(now_us, now_us + window_us))), hot)
    image, events = np.zeros((*recording.shape, 3), np.uint8), events[events.on]
    image[events.y, events.x] = label_colours(Clusterer(recording.shape, diameter_px).labels(events))
    caption = f"ON events within {window_us / 1000:g} ms. Each colour is a cluster; grey is noise."
    return [*figures, Picture("Clusters", image[*crop], caption=caption, um_per_px=um_per_px)]


def _frame(recording: Recording, time_s: float, side_um: float) -> list[Figure]:
    if not recording.frame_count:
        return []
    start_us = int(recording.frame_times.t_us[np.abs(frame_times_s(recording) - time_s).argmin()])
    frame, setup = next(recording.frames(start_us)), recording.metadata.frames
    image, um_per_px = grey(frame.image), setup.um_per_px if setup else None
    if um_per_px:
        margins = np.maximum(np.array(image.shape) - round(side_um / um_per_px), 0) // 2
        image = image[
            *(slice(margin, side - margin) for margin, side in zip(margins, image.shape, strict=True))
        ]
    caption = f"The middle of a frame that was exposed for {frame.exposure_us / 1000:.3g} ms."
    return [Picture("sCMOS", image, caption=caption, um_per_px=um_per_px)]


def speeds(
    tracks: list[Track], table: pd.DataFrame, stage_mm_s: float | None, um_per_px: float
) -> list[Figure]:
    regressions = []
    for place, track in enumerate(tracks[:: -(-len(tracks) // PLOTTED_TRACKS)]):
        fit, speed = track.on, np.hypot(*track.px_per_ms)
        times_ms, way = fit.fronts[:, TIME], track.px_per_ms / speed
        regressions += [
            Series(times_ms, fit.fronts[:, PLACE] @ way * um_per_px, style="points", colour=place),
            Series(
                times_ms, (fit.middle_px @ way + speed * (times_ms - fit.middle_ms)) * um_per_px, colour=place
            ),
        ]
    speed, error = table.speed_mm_s, table.error_mm_s
    series = [Series(table.track, speed, "beads", "points", low=speed - error, high=speed + error)]
    if stage_mm_s:
        series.append(Series([0, len(table) + 1], [stage_mm_s] * 2, "stage", "dashed", "#888888"))
    title = f"Speed: {speed.mean():.4g} ± {speed.std(ddof=len(table) > 1):.2g} mm/s"
    return [
        Plot("Regression", "time (ms)", "place along the track (µm)", regressions, "Some tracks' ON fronts."),
        Plot(title, "track", "mm/s", series, "Mean ± s.d. over tracks. Bars are each fit's standard error."),
    ]


def overview(accumulated: NDArray[Any], tracks: list[Track], um_per_px: float) -> Picture:
    outlines = [
        Outline([track.on.at(time_ms) for time_ms in track.on.fronts[[0, -1], TIME]], str(number))
        for number, track in enumerate(tracks[:OUTLINED_TRACKS], 1)
    ]
    return Picture("Tracks", accumulated, caption="Over all events.", outlines=outlines, um_per_px=um_per_px)
