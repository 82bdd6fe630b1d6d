"""The flow analysis, from a recording to its numbers and tables."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.flow import LEAST_FRAMES, Flow, kymographs, panels, pictures
from evrig.analysis.flow.agreement import compare
from evrig.analysis.flow.lines import Points, Sampler, corners, placed
from evrig.analysis.flow.network import centre_lines
from evrig.analysis.flow.overview import Survey, survey_frames
from evrig.analysis.flow.regions import flow_regions
from evrig.analysis.flow.tables import tabulate
from evrig.analysis.flow.tracing import Trace, trace_lines
from evrig.analysis.kernels.stated import pixel_size_um, settled_span_us
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import read_lines, write_imagej

FIRST_LOOK_S = 0.3


def measure(recording: Recording, params: Flow) -> Result:
    if recording.metadata.events or recording.counts.events or not recording.frame_count:
        if params.line_ms:
            raise BadInput(f"line_ms is for a line scan, and {recording.path} holds events")
        return _of_events(recording, params)
    if params.line_ms:
        return _of_line_scan(recording, params, params.line_ms)
    if recording.frame_count < LEAST_FRAMES:
        raise BadInput(
            f"a stack needs {LEAST_FRAMES} frames, and {recording.path} has {recording.frame_count}; "
            "if it is a line scan, give line_ms, the time from row to row"
        )
    return _of_frames(recording, params)


def _of_events(recording: Recording, params: Flow) -> Result:
    um_per_px = pixel_size_um(params.um_per_px, recording.metadata.events)
    drawn = placed(read_lines(params.lines), recording.shape) if params.lines else None
    settle_s = (settled_span_us(recording)[0] - recording.span_us[0]) / 1e6
    excerpt_s = _excerpt_s(params, recording.duration_s, settle_s)
    # Drawn lines need only the hot pixels and the clock's tick first, so the recording is read once.
    survey = Survey(recording)
    first = Survey(recording, FIRST_LOOK_S).read() if drawn else survey.read(0.25)
    found = [] if drawn else centre_lines(first.accumulated, um_per_px)
    sampler = Sampler(drawn or found, recording.shape, params.width_px, first.hot)
    chunks = survey.passing(recording.span_us) if drawn else recording.events(*recording.span_us)
    source = kymographs.of_events(chunks, sampler, first.row_us, um_per_px, recording.span_us)
    lines, traces = _traced(source, drawn, found, params, excerpt_s)
    seen = survey.overview() if drawn else first

    result = tabulate(source, lines, traces, params.stall_ms / 1000)
    result.images = {**result.images, "accumulated": seen.accumulated, "sd": seen.sd}
    result.figures += pictures.event_overview(recording, seen, lines, excerpt_s[0], um_per_px)
    _add_speeds(result, recording.shape, lines, traces, source)
    if any(trace.flowing.any() for trace in traces):
        result.figures += panels.passage(recording, seen.hot, lines, traces, result)
        vessels = found or centre_lines(seen.accumulated, um_per_px)
        regions = flow_regions(
            recording, vessels or lines, seen.hot, seen.row_us, um_per_px, sum(excerpt_s) / 2
        )
        if regions:
            result.tables["regions"] = regions.table
            result.figures.append(pictures.regions_picture(regions, recording.shape, um_per_px))
        if recording.frame_count:
            _add_agreement(result, recording, lines, traces, seen.accumulated, params, um_per_px)
    return result


def _of_frames(recording: Recording, params: Flow) -> Result:
    um_per_px = pixel_size_um(params.um_per_px, recording.metadata.frames)
    excerpt_s = _excerpt_s(params, recording.duration_s)
    mean, sd = survey_frames(recording)
    drawn = placed(read_lines(params.lines), mean.shape) if params.lines else None
    vessels = drawn or centre_lines(sd, um_per_px)
    sampler = Sampler(vessels, mean.shape, params.width_px)
    source = kymographs.of_frames(recording, sampler, um_per_px, params.fastest_mm_s)
    lines, traces = _traced(source, drawn, vessels, params, excerpt_s)
    result = tabulate(source, lines, traces, params.stall_ms / 1000)
    result.images = {**result.images, "mean_frame": mean, "sd": sd}
    result.figures += pictures.frame_overview(mean, sd, lines, um_per_px)
    _add_speeds(result, mean.shape, lines, traces, source)
    return result


def _of_line_scan(recording: Recording, params: Flow, line_ms: float) -> Result:
    if params.lines:
        raise BadInput("a line scan is one line already; give lines or line_ms, not both")
    um_per_px = pixel_size_um(params.um_per_px, recording.metadata.frames)
    source = kymographs.of_line_scan(recording, line_ms, um_per_px, params.fastest_mm_s)
    line = np.column_stack([np.arange(recording.width), np.zeros(recording.width)]).astype(float)
    lines, traces = _traced(source, [line], [], params, _excerpt_s(params, source.rows * source.row_s))
    result = tabulate(source, lines, traces, params.stall_ms / 1000)
    result.figures += panels.speeds(traces, result.tables) + panels.kymographs(
        traces, source.um_per_px, False
    )
    return result


def _excerpt_s(params: Flow, duration_s: float, settle_s: float = 0) -> tuple[float, float]:
    middle_s = max((duration_s - params.show_s) / 2, min(settle_s, duration_s / 2))
    from_s = middle_s if params.show_from_s is None else params.show_from_s
    if from_s >= duration_s:
        raise BadInput(f"show_from_s is {from_s:g}, but the recording lasts {duration_s:g} s")
    return from_s, min(from_s + params.show_s, duration_s)


def _traced(
    source: kymographs.Kymographs,
    drawn: list[Points] | None,
    found: list[Points],
    params: Flow,
    excerpt_s: tuple[float, float],
) -> tuple[list[Points], list[Trace]]:
    """Lines that were found are kept only where something flows, and point downstream."""
    traces = trace_lines(
        source, params.window_ms, excerpt_s, lambda done: report_progress(0.25 + 0.55 * done)
    )
    if drawn:
        return drawn, traces
    kept = [
        (points[::-1], trace.reversed()) if trace.mean_mm_s < 0 else (points, trace)
        for points, trace in zip(found, traces, strict=True)
        if trace.flowing.any() or trace.aliased.any()
    ]
    return [points for points, _ in kept], [trace for _, trace in kept]


def _add_speeds(
    result: Result,
    shape: tuple[int, int],
    lines: list[Points],
    traces: list[Trace],
    source: kymographs.Kymographs,
) -> None:
    if not lines:
        return
    picture = pictures.speed_map(shape, lines, traces, source.um_per_px)
    result.images = {**result.images, "speed_map": picture.image}
    result.files["lines.zip"] = partial(write_imagej, lines=[corners(points) for points in lines])
    result.figures += [
        pictures.cropped(picture, lines),
        *panels.speeds(traces, result.tables),
        *panels.kymographs(traces, source.um_per_px, source.of_events),
    ]


def _add_agreement(
    result: Result,
    recording: Recording,
    lines: list[Points],
    traces: list[Trace],
    activity: NDArray[Any],
    params: Flow,
    um_per_px: float,
) -> None:
    mean, sd = survey_frames(recording)
    comparison = compare(recording, lines, traces, (activity, sd), um_per_px, params)
    if isinstance(comparison, str):
        result.notes.append(f"The frames were not compared with the events: {comparison}.")
        result.figures.insert(0, pictures.frame_picture(mean, [], recording))
        return
    result.numbers |= comparison.numbers()
    result.tables["agreement"] = comparison.pairs
    result.figures.insert(0, pictures.frame_picture(mean, comparison.lines, recording))
    if comparison.pairs.frames_mm_s.notna().any():
        result.figures += panels.agreement(comparison, traces, um_per_px)
    if "agreement_r2" not in result.numbers:
        result.notes.append(
            "The frames give too few speeds for an R². They need two frames for each red cell; raise frame_rate_hz."
        )
