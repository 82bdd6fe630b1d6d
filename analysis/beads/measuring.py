"""The beads analysis, from a recording to its numbers and tables."""

import numpy as np
import pandas as pd

from evrig.analysis.beads import Beads, panels
from evrig.analysis.beads.fitting import Track, paired, straight_runs
from evrig.analysis.beads.fronts import TIME, Clusterer, X, Y
from evrig.analysis.beads.linking import Linker
from evrig.analysis.kernels.binning import bin_count, count_image, time_bins, without
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.stated import pixel_size_um, settled_span_us
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

STAGE_TOLERANCE = 0.05
TRACK_COLUMNS = [
    "track", "speed_mm_s", "error_mm_s", "vx_mm_s", "vy_mm_s", "start_s", "stop_s", "x0", "y0", "x1", "y1",
    "windows", "fronts", "residual_px",
]  # fmt: skip


def measure(recording: Recording, params: Beads) -> Result:
    if not (recording.metadata.events or recording.counts.events):
        raise BadInput(f"beads are tracked in events, and {recording.path} holds none")
    um_per_px = pixel_size_um(params.um_per_px, recording.metadata.events)
    diameter_px = params.diameter_px(um_per_px, recording.shape)
    start_us, stop_us = settled_span_us(recording)
    total = count_image(recording.events(start_us, stop_us), recording.shape).sum(axis=0)
    hot = hot_pixels(total, (stop_us - start_us) / 1e6)
    window_us = round(params.window_ms * 1000)
    tracks = track_beads(recording, hot, diameter_px, window_us)

    table = pd.DataFrame(
        [_row(n, track, um_per_px) for n, track in enumerate(tracks, 1)], columns=TRACK_COLUMNS
    )
    fronts = np.vstack([np.empty((0, 6)), *(track.on.fronts for track in tracks)])
    positions = {
        "track": table.track.repeat(table.windows.astype(int)).to_numpy(),
        "time_s": fronts[:, TIME] / 1000,
    }
    speeds = table.speed_mm_s.astype(float)
    result = Result(
        {
            "tracks": len(tracks),
            "mean_speed_mm_s": speeds.mean(),
            "sd_speed_mm_s": speeds.std(),
            "um_per_px": um_per_px,
        },
        {"tracks": table, "positions": positions | {"x": fronts[:, X], "y": fronts[:, Y]}},
        {"accumulated": total * ~hot},
        um_per_px=um_per_px,
    )
    stage_mm_s = params.stage_mm_s or recording.metadata.tags.get("speed_mm_s")
    if stage_mm_s:
        error = speeds.mean() / stage_mm_s - 1
        result.numbers |= {"stage_mm_s": stage_mm_s, "relative_error": error}
        if abs(error) > STAGE_TOLERANCE:
            result.notes.append(
                f"The beads' speed is {error:+.0%} from the stage's. Check the pixel size and the stage."
            )
    if tracks:
        result.figures += panels.moment(recording, tracks, hot, diameter_px, window_us, um_per_px)
        result.figures += panels.speeds(tracks, table, stage_mm_s, um_per_px)
    else:
        result.notes.append("No moving bead was found. Check diameter_um; for slow beads, widen window_ms.")
    result.figures.append(panels.overview(total * ~hot, tracks, um_per_px))
    return result


def track_beads(recording: Recording, hot: Mask, diameter_px: float, window_us: int) -> list[Track]:
    start_us, stop_us = settled_span_us(recording)
    windows, origin_us = bin_count(start_us, stop_us, window_us), recording.span_us[0]
    clusterer = Clusterer(recording.shape, diameter_px)
    linkers = [Linker(diameter_px, window_us / 1000) for _ in ("ON", "OFF")]
    chunks = (without(events, hot) for events in recording.events(start_us, stop_us))
    for window, events in enumerate(time_bins(chunks, start_us, window_us, windows)):
        if len(events):
            from_us = start_us + window * window_us
            for linker, chosen in zip(linkers, (events.on, ~events.on), strict=True):
                fronts = clusterer.fronts(events[chosen], from_us)
                fronts[:, TIME] += (from_us - origin_us) / 1000
                linker.add(fronts, (from_us + window_us / 2 - origin_us) / 1000)
            report_progress(0.8 * window / windows)
    on, off = (
        [fit for fronts in linker.tracks() for fit in straight_runs(fronts, diameter_px)]
        for linker in linkers
    )
    return paired(on, off, diameter_px)


def _row(number: int, track: Track, um_per_px: float) -> list[float]:
    fit, velocity = track.on, track.px_per_ms * um_per_px
    first_ms, last_ms = fit.fronts[[0, -1], TIME]
    return [
        *(number, np.hypot(*velocity), track.error_px_per_ms * um_per_px, *velocity),
        *(first_ms / 1000, last_ms / 1000, *fit.at(first_ms).round(2), *fit.at(last_ms).round(2)),
        *(len(fit.fronts), 1 + track.paired, float(np.median(fit.residuals_px))),
    ]
