"""Traces as numbers, tables and kymograph files."""

from typing import Any

import numpy as np
import pandas as pd

from evrig.analysis.flow.kymographs import Kymographs
from evrig.analysis.flow.lines import Points
from evrig.analysis.flow.rhythm import pulse, stalls_s
from evrig.analysis.flow.tracing import Trace
from evrig.analysis.result import Result

VESSEL_COLUMNS = [
    "line", "speed_mm_s", "sd_mm_s", "median_mm_s", "confidence", "flowing_share", "flux_cells_s", "cells_per_mm",
    "pulse_hz", "pulsatility", "stalls", "stalled_s", "length_um", "x0", "y0", "x1", "y1",
]  # fmt: skip


def tabulate(source: Kymographs, lines: list[Points], traces: list[Trace], shortest_stall_s: float) -> Result:
    rows, stalls = [], []
    for number, (points, trace) in enumerate(zip(lines, traces, strict=True), 1):
        spans_s = stalls_s(trace, shortest_stall_s)
        stalls += [(number, *span_s) for span_s in spans_s]
        row = {"line": number, "flowing_share": trace.flowing.mean(), "confidence": 0.0}
        row |= {"stalls": len(spans_s), "stalled_s": np.diff(spans_s).sum()}
        row |= {"length_um": (len(points) - 1) * source.um_per_px}
        row |= dict(zip(("x0", "y0", "x1", "y1"), points[[0, -1]].round(2).flat, strict=True))
        rows.append(row | (_while_flowing(trace) if trace.flowing.any() else {}))
    vessels = pd.DataFrame(rows, columns=VESSEL_COLUMNS)
    velocity = {"line": np.repeat(vessels.line.to_numpy(int), [len(trace.time_s) for trace in traces])}
    for name in ("time_s", "speed_mm_s", "confidence"):
        velocity[name] = np.concatenate([np.empty(0), *(getattr(trace, name) for trace in traces)])

    flowing = vessels.dropna(subset="speed_mm_s")
    pulsing = flowing.dropna(subset="pulse_hz")
    result = Result(um_per_px=source.um_per_px)
    result.numbers = {
        "lines": len(lines),
        "flowing_lines": len(flowing),
        "mean_speed_mm_s": flowing.speed_mm_s.abs().mean(),
        "mean_flux_cells_s": flowing.flux_cells_s.mean(),
        "pulse_hz": pulsing.pulse_hz.median() if len(pulsing) else np.nan,
        "stalls": len(stalls),
        "um_per_px": source.um_per_px,
    }
    result.tables = {
        "vessels": vessels,
        "velocity": velocity,
        "stalls": pd.DataFrame(stalls, columns=["line", "start_s", "stop_s"]),
    }
    result.images = {f"kymograph_{number}": trace.excerpt for number, trace in enumerate(traces, 1)}
    if traces:
        result.numbers["kymographs_s"] = list(traces[0].excerpt_s)
    else:
        result.notes.append("No vessel with flow was found, so there is no speed.")
    aliased = [number for number, trace in enumerate(traces, 1) if trace.aliased.sum() > trace.flowing.sum()]
    if aliased:
        result.notes.append(
            f"Line {', '.join(map(str, aliased))} may be aliased, so speeds are left out: at {1 / source.row_s:.3g} "
            "frames/s its cells cannot be told from their neighbours. Record faster, draw a longer line, or lower "
            "fastest_mm_s if the flow is known to be slow."
        )
    if still := [line for line in vessels.line[vessels.speed_mm_s.isna()] if line not in aliased]:
        result.notes.append(
            f"No flow is seen along line {', '.join(map(str, still))}, so no speed is given there."
        )
    if not source.of_events and (still or not traces):
        result.notes[-1] += " Flow that is too fast for the frame rate looks the same as none."
    return result


def _while_flowing(trace: Trace) -> dict[str, Any]:
    speeds = trace.speed_mm_s[trace.flowing]
    return {
        "speed_mm_s": trace.mean_mm_s,
        "sd_mm_s": speeds.std(),
        "median_mm_s": np.median(speeds),
        "confidence": trace.confidence[trace.flowing].mean(),
        "flux_cells_s": trace.flux_cells_s,
        "cells_per_mm": trace.flux_cells_s / np.abs(speeds).mean(),
    } | dict(zip(("pulse_hz", "pulsatility"), pulse(trace), strict=True))
