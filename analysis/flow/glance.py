"""One line's kymograph and speed from a moment's events, for the window."""

from dataclasses import replace

import numpy as np

from evrig.analysis.figures import Picture
from evrig.analysis.flow import kymographs, panels
from evrig.analysis.flow.lines import Points, Sampler, placed
from evrig.analysis.flow.tracing import trace_lines
from evrig.recordings.data import Events

WIDTH_PX, WINDOW_MS = 5, 20


def glance(
    events: Events, shape: tuple[int, int], line: Points, um_per_px: float | None, span_us: tuple[int, int]
) -> tuple[Picture, str]:
    """Without a pixel size, lengths stay in pixels."""
    sampler = Sampler(placed([line], shape), shape, WIDTH_PX)
    source = kymographs.of_events([events], sampler, kymographs.event_row_us(events), um_per_px or 1, span_us)
    (trace,) = trace_lines(source, WINDOW_MS, (0, (span_us[1] - span_us[0]) / 1e6))
    picture = panels.kymograph("", trace, um_per_px or 1, True, panels.legible_s(trace) / 2)
    if not um_per_px:
        picture = replace(picture, x_label="along the line (px)")
    if not trace.flowing.any():
        return picture, "No flow is seen along the line."
    speeds, unit = trace.speed_mm_s[trace.flowing], "mm/s" if um_per_px else "px/ms"
    return picture, (
        f"{trace.mean_mm_s:+.3g} ± {np.std(speeds):.2g} {unit} · {panels.flux_text(trace)} · "
        f"confidence {trace.confidence.mean():.2f}"
    )
