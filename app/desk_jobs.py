"""What the window has done in its worker processes. Nothing here imports Qt."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.figures import Figure, Picture, Plot, Series, thinned
from evrig.analysis.wording import clock_text, shown
from evrig.app.file_jobs import told
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.recordings.data import Events
from evrig.recordings.files import data_folder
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
    curve = light_curve(
        timeline,
        rig.optics.excitation_mw_mm2_per_a,
        until_s,
    )
    return brief, lines, Plot("", "time (s)", "mW/mm²", [curve])


def analyse(name: str, source: Path, values: dict[str, Any], out: Path | None) -> Path:
    from evrig.analysis.engine import analyze

    return analyze(name, source, values, out, told(source)).path


def results_folder() -> Path:
    """For the results of files, which have no run to lie in."""
    return data_folder() / "results"


def recordings_of(source: Path) -> list[Path]:
    opened = open_source(source, told(source))
    return opened.recording_paths() if isinstance(opened, Run) else [opened.path]


@dataclass(frozen=True)
class Reel:
    duration_s: float
    um_per_px: float | None
    frame_um_per_px: float | None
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
    return Reel(
        recording.duration_s,
        metadata.events.um_per_px if metadata.events else None,
        metadata.frames.um_per_px if metadata.frames else None,
        bool(recording.counts.events),
        bool(len(recording.frame_times)),
        recording.simulated,
        light_curve(timeline, 1, timeline.duration_s) if timeline else None,
        [(mark["time_s"], mark["text"]) for mark in metadata.tags.get("marks", ())],
    )


def moment(path: Path, time_s: float, bin_s: float) -> tuple[NDArray[np.uint8], int, NDArray[Any] | None]:
    """The events of one bin as an image and a count, and the last frame that had begun by its end."""
    from evrig.analysis.kernels.binning import count_image

    recording = _recording(path)
    start_us = recording.span_us[0] + round(time_s * 1e6)
    stop_us = start_us + round(bin_s * 1e6)
    counts = count_image(recording.events(start_us, stop_us), recording.shape)
    starts_us, frame = recording.frame_times.t_us, None
    if len(starts_us):
        frame = next(
            recording.frames(int(starts_us[max(int(np.searchsorted(starts_us, stop_us)) - 1, 0)]))
        ).image
    return np.minimum(counts, 255).astype(np.uint8), int(counts.sum()), frame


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


def linked_plot(folder: Path, tables: list[str], column: str) -> Plot:
    """One column from each table that has it, against that table's first."""
    import pandas as pd

    series, x_label = [], ""
    for name in tables:
        path = folder / f"{name}.csv"
        names = list(pd.read_csv(path, nrows=0).columns) if path.exists() else []
        if column in names:
            table, x_label = pd.read_csv(path, usecols=[names[0], column]), names[0]
            series.append(thinned(Series(table[x_label].to_numpy(), table[column].to_numpy(), name)))
    return Plot(column, x_label.replace("time_s", "time (s)"), column.replace("roi_", "ROI "), series)


def export_figure(figure: Figure, path: Path, simulated: bool) -> Path:
    """A picture of it, or its data, as the suffix says."""
    from evrig.analysis.drawing import save_figure
    from evrig.analysis.storage import write_table

    if path.suffix.lower() != ".csv":
        save_figure(figure, path, simulated, path.suffix.lower()[1:], dpi=300)
    elif isinstance(figure, Picture):
        np.savetxt(path, figure.image.reshape(len(figure.image), -1), "%.7g", ",")
    else:
        rows = [
            {
                "series": series.label,
                figure.x_label or "x": x,
                figure.y_label or "y": y,
                "low": low,
                "high": high,
            }
            for series in figure.series
            for x, y, low, high in np.broadcast(
                *(np.nan if part is None else part for part in (series.x, series.y, series.low, series.high))
            )
        ]
        write_table(rows, path)
    return path
