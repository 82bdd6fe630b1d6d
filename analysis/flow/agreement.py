"""The same lines in the sCMOS frames, beside the events."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.flow import LEAST_FRAMES, Flow, kymographs
from evrig.analysis.flow.lines import Points, Sampler, resampled
from evrig.analysis.flow.tracing import Trace, trace_lines
from evrig.analysis.kernels.affine import map_points, scale_of
from evrig.analysis.kernels.alignment import Alignment, align, around_lit, refine, stored_map
from evrig.recordings.recording import Recording

LEAST_MATCH = 0.6
USUAL_SPACING_UM = 15
STRETCH_S = 0.5
COLUMNS = ["line", "time_s", "events_mm_s", "frames_mm_s", "aliased"]


@dataclass(frozen=True)
class Comparison:
    lines: list[Points]  # in frame pixels
    traces: list[Trace]
    pairs: pd.DataFrame
    um_per_px: float

    def numbers(self) -> dict[str, Any]:
        pairs = self.pairs[~self.pairs.aliased].dropna()
        sign = np.sign(pairs.events_mm_s)  # opposite directions would flatter R²
        events, frames = pairs.events_mm_s * sign, pairs.frames_mm_s * sign
        if len(pairs) < 3 or not (np.ptp(events) and np.ptp(frames)):
            return {"agreement_pairs": len(pairs)}
        bias, spread = (frames - events).mean(), 1.96 * (frames - events).std()
        return {
            "agreement_pairs": len(pairs),
            "agreement_r2": np.corrcoef(events, frames)[0, 1] ** 2,
            "agreement_slope": events @ frames / (events @ events),
            "agreement_limits_mm_s": [bias - spread, bias + spread],
        }


def compare(
    recording: Recording,
    lines: list[Points],
    traces: list[Trace],
    pictures: tuple[NDArray[Any], NDArray[Any]],
    um_per_px: float,
    params: Flow,
) -> Comparison | str:
    """Or else the reason why they cannot be compared. `pictures` show where the events and the frames change."""
    if recording.frame_count < LEAST_FRAMES:
        return f"there are under {LEAST_FRAMES} of them"
    events, frames = recording.metadata.events, recording.metadata.frames
    if events and frames and events.um_per_px and frames.um_per_px:
        matrix, match = _to_frames(recording, pictures, events.um_per_px / frames.um_per_px)
        if match < LEAST_MATCH:
            return f"their vessels do not match those of the events (correlation {match:.2f})"
    elif pictures[1].shape == recording.shape:  # one sensor makes both
        matrix = np.eye(3)
    else:
        return "the recording does not state both cameras' pixel sizes"
    scale = scale_of(matrix)
    mapped = [resampled(map_points(matrix, points)) for points in lines]
    sampler = Sampler(mapped, pictures[1].shape, params.width_px * scale)
    source = kymographs.of_frames(recording, sampler, um_per_px / scale, params.fastest_mm_s)
    theirs = trace_lines(source, params.window_ms, traces[0].excerpt_s)
    rows = [
        (number, *pair, _is_aliased(ours, source.row_s))
        for number, (ours, other) in enumerate(zip(traces, theirs, strict=True), 1)
        for pair in _stretch_means(ours, other)
    ]
    return Comparison(
        mapped, theirs, pd.DataFrame(rows, columns=COLUMNS).astype({"aliased": bool}), um_per_px / scale
    )


def _to_frames(recording: Recording, pictures: tuple[NDArray[Any], NDArray[Any]], scale: float) -> Alignment:
    """A camera may have been knocked since it was registered, so the pictures have the last word."""
    events, frames = map(_ridges, pictures)
    if (stored := stored_map(recording)) is not None:
        found = refine(events, frames, np.linalg.inv(stored).astype(float), around_lit(events), rigid=True)
        if found.match >= LEAST_MATCH:
            return found
    return align(events, frames, scale)


def _is_aliased(events: Trace, frame_s: float) -> bool:
    """With under two frames for each cell."""
    counted = np.isfinite(events.flux_cells_s)
    return (
        events.flux_cells_s if counted else abs(events.mean_mm_s) * 1000 / USUAL_SPACING_UM
    ) * frame_s > 0.5


def _ridges(picture: NDArray[Any]) -> NDArray[Any]:
    """Events follow speed and frames do not, so every vessel is made about as bright as the next."""
    smooth = ndimage.gaussian_filter(picture.astype(np.float32), 1.5)
    smooth = np.maximum(smooth - np.median(smooth), 0)
    return smooth / (ndimage.maximum_filter(smooth, 21) + 0.1 * smooth.max() + 1e-30)


def _stretch_means(events: Trace, frames: Trace) -> list[tuple[float, float, float]]:
    """Time, and each camera's mean speed, for the stretches in which the events see flow most of the time."""
    end_s = events.time_s[-1] + events.hop_s / 2
    edges_s = np.linspace(0, end_s, max(round(end_s / STRETCH_S), 1) + 1)
    means = []
    for trace in (events, frames):
        parts = np.split(trace.speed_mm_s, np.searchsorted(trace.time_s, edges_s[1:-1]))
        means.append(
            [np.nanmean(part) if 2 * np.isfinite(part).sum() > len(part) else np.nan for part in parts]
        )
    return [row for row in zip((edges_s[1:] + edges_s[:-1]) / 2, *means, strict=True) if np.isfinite(row[1])]
