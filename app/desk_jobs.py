"""The dry run and playback, which the window has done in its desk process. Nothing here imports Qt."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.figures import Picture, Plot, Series, thinned
from evrig.analysis.wording import clock_text, shown
from evrig.app.file_jobs import told
from evrig.app.pictures import shades, stretched
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.recordings.data import Events
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run, open_source

PREVIEW_POINTS = 4000
PREVIEW_CYCLES = 6
GLANCE_US = 300_000


def light_curve(timeline: Timeline, mw_mm2_per_a: float, until_s: float) -> Series:
    time_s = np.linspace(-0.01 * until_s, 1.01 * until_s, 50 * PREVIEW_POINTS)
    return thinned(Series(time_s, timeline.current_a(time_s) * mw_mm2_per_a))


def preview(protocol: str, rig: RigFile, values: dict[str, Any]) -> tuple[str, list[str], Plot | None]:
    """The dry run in one line and in full, and the light of its first step."""
    from evrig.protocols.runner import plan, run_folder

    planned = plan(protocol, rig, values)
    lines = planned.describe(run_folder(planned))
    steps = f"{len(planned.steps)} step" + "s" * (len(planned.steps) != 1)
    megabytes = planned.disk_bytes / 1e6
    disk = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{max(megabytes, 1):.0f} MB"
    brief = f"{steps} · {clock_text(planned.duration_s)} · {shown(planned.dose_mj_mm2)} mJ/mm² · {disk}"
    timeline = planned.first_timeline
    if timeline is None or not timeline.led.peak_a:
        return brief, lines, None
    until_s = min(timeline.duration_s, PREVIEW_CYCLES / getattr(timeline.led, "frequency_hz", 1e-9))
    curve = light_curve(timeline, rig.optics.excitation_mw_mm2_per_a, until_s)
    return brief, lines, Plot("", "time (s)", "mW/mm²", [curve])


def recordings_of(source: Path) -> list[Path]:
    opened = open_source(source, told(source))
    return opened.recording_paths() if isinstance(opened, Run) else [opened.path]


@dataclass(frozen=True)
class Reel:
    duration_s: float
    shape: tuple[int, int]  # of the event camera, if there are events; else of a frame
    um_per_px: float | None
    frames_to_events: NDArray[np.float64]
    has_events: bool
    has_frames: bool
    simulated: bool
    light: Series | None
    marks: list[tuple[float, str]]


def _recording(path: Path) -> Recording:
    return _opened(path, path.stat().st_mtime_ns, ReadOptions(**told(path)))


@lru_cache(maxsize=2)
def _opened(path: Path, modified_ns: int, options: ReadOptions) -> Recording:
    return open_recording(path, options)


def reel(path: Path) -> Reel:
    recording = _recording(path)
    metadata = recording.metadata
    timeline = Timeline.model_validate(metadata.timeline) if metadata.timeline else None
    has_events, frame = bool(recording.counts.events), _frame_at(recording, 0)
    setup = metadata.events if has_events else metadata.frames
    return Reel(
        recording.duration_s,
        recording.shape if has_events or frame is None else frame.shape,
        setup.um_per_px if setup else None,
        _frames_to_events(recording, frame.shape) if has_events and frame is not None else np.eye(3),
        has_events,
        frame is not None,
        recording.simulated,
        light_curve(timeline, 1, timeline.duration_s) if timeline else None,
        [(mark["time_s"], mark["text"]) for mark in metadata.tags.get("marks", ())],
    )


def _frames_to_events(recording: Recording, frame_shape: tuple[int, int]) -> NDArray[np.float64]:
    """As they were registered. Otherwise centre on centre, at the stated scale or else at equal widths."""
    from evrig.analysis.kernels.alignment import stored_map

    if (registered := stored_map(recording)) is not None:
        return registered
    events, frames = recording.metadata.events, recording.metadata.frames
    scale = recording.shape[1] / frame_shape[1]
    if events and events.um_per_px and frames and frames.um_per_px:
        scale = frames.um_per_px / events.um_per_px
    y, x = (np.subtract(recording.shape, 1) - scale * np.subtract(frame_shape, 1)) / 2
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])


def _frame_at(recording: Recording, t_us: int) -> NDArray[Any] | None:
    """The last that had begun by then, or else the first."""
    starts_us = recording.frame_times.t_us
    if not len(starts_us):
        return None
    return next(recording.frames(int(starts_us[max(int(np.searchsorted(starts_us, t_us)) - 1, 0)]))).image


def moment(
    path: Path, time_s: float, bin_s: float
) -> tuple[NDArray[np.uint8], int, NDArray[np.uint8] | None]:
    """The events of one bin as a picture and a count, and the frame at its end."""
    from evrig.analysis.kernels.binning import count_image

    recording = _recording(path)
    start_us = recording.span_us[0] + round(time_s * 1e6)
    stop_us = start_us + round(bin_s * 1e6)
    counts = count_image(recording.events(start_us, stop_us), recording.shape)
    frame, setup = _frame_at(recording, stop_us), recording.metadata.frames
    shaded = None if frame is None else shades(frame, None, setup.full_scale if setup else np.inf)
    return stretched(counts), int(counts.sum()), shaded


def glance_at(line: NDArray[Any], path: Path, time_s: float) -> tuple[Picture, str]:
    """The flow along a line, around that moment of a recording."""
    from evrig.analysis.flow.glance import glance

    recording = _recording(path)
    (first_us, last_us), setup = recording.span_us, recording.metadata.events
    start_us = max(min(first_us + round(time_s * 1e6) - GLANCE_US // 2, last_us - GLANCE_US), first_us)
    span_us = start_us, min(start_us + GLANCE_US, last_us)
    events = Events.join(list(recording.events(*span_us)))
    return glance(events, recording.shape, line, setup.um_per_px if setup else None, span_us)


def glance_live(
    line: NDArray[Any], events: Events, shape: tuple[int, int], um_per_px: float | None
) -> tuple[Picture, str]:
    from evrig.analysis.flow.glance import glance

    span_us = (int(events.t_us.min()), int(events.t_us.max()) + 1) if len(events) else (0, GLANCE_US)
    return glance(events, shape, line, um_per_px, span_us)
