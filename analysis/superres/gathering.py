"""From a recording to what the solver is given."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.binning import count_image, without
from evrig.analysis.kernels.frames import dark_counts
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.stated import settled_span_us
from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.measurement import Measurement
from evrig.recordings.data import Events, Frame, grey
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording

MOST_EVENTS = 40_000_000
SMALLEST_SIDE = 16
FRAMES_PER_FIELD = 3
MOST_FRAMES = 64


def gather(recording: Recording, frame_file: Path | None) -> Measurement:
    """With the frame at the reference time only, as its camera took it."""
    shape, (start_us, stop_us) = recording.shape, settled_span_us(recording)
    events = _events(recording, start_us, stop_us)
    frames = []
    if frame_file:
        frames = [Frame(start_us, stop_us - start_us, _read_frame(frame_file, recording))]
        shape = frames[0].image.shape
    elif len(middles_us := _middles_us(recording)):
        frames = _own_frames(
            recording, [min(middles_us, key=lambda n: abs(2 * middles_us[n] - start_us - stop_us))]
        )
    if min(shape) < SMALLEST_SIDE:
        raise BadInput(f"{shape[1]} x {shape[0]} pixels are too few; {SMALLEST_SIDE} a side are needed")
    hot = hot_pixels(count_image([events], shape).sum(axis=0), recording.duration_s)
    reference_us = frames[0].t_us + frames[0].exposure_us / 2 if frames else (start_us + stop_us) / 2
    return Measurement(
        without(events, hot), ~hot, (start_us, stop_us), reference_us, frames, recording.span_us[0]
    )


def with_more_frames(data: Measurement, recording: Recording, path: Trajectory) -> Measurement:
    """A few for each field's length of the scan. Each costs time, and more add little."""
    middles_us = {n: t_us for n, t_us in _middles_us(recording).items() if t_us != data.reference_us}
    fields = (np.ptp(path.xy_px, axis=0) / data.shape[::-1]).max()
    places = np.linspace(0, len(middles_us) - 1, min(int(FRAMES_PER_FIELD * fields) + 2, MOST_FRAMES))
    numbers = np.array(list(middles_us))[np.unique(places.round().astype(int))] if middles_us else []
    return replace(data, frames=data.frames + _own_frames(recording, list(numbers)))


def camera_scale(recording: Recording) -> float | None:
    """Event pixels for each pixel of the frames, where those come from a camera of their own."""
    events, frames = recording.metadata.events, recording.metadata.frames
    if events and frames and events.um_per_px and frames.um_per_px:
        return frames.um_per_px / events.um_per_px
    return None


def _events(recording: Recording, start_us: int, stop_us: int) -> Events:
    chunks, count = [], 0
    for chunk in recording.events(start_us, stop_us):
        chunks.append(chunk)
        if (count := count + len(chunk)) > MOST_EVENTS:
            raise BadInput(
                f"{recording.path} holds over {MOST_EVENTS // 10**6} million events, the most that "
                "super-resolution takes; cut it in time or to a region"
            )
    if not count:
        raise BadInput(f"{recording.path} holds no events, so there is no motion to resolve anything from")
    return Events.join(chunks).in_time_order()


def _middles_us(recording: Recording) -> dict[int, float]:
    """By number, of the frames whose exposure the events cover, or all but a sliver of it."""
    times, (start_us, stop_us) = recording.frame_times, settled_span_us(recording)
    sliver_us = 0.05 * times.exposure_us + 1000
    covered = (times.t_us + sliver_us >= start_us) & (times.t_us + times.exposure_us - sliver_us <= stop_us)
    return {int(n): float(times.t_us[n] + times.exposure_us[n] / 2) for n in np.flatnonzero(covered)}


def _own_frames(recording: Recording, numbers: list[int]) -> list[Frame]:
    setup = recording.metadata.frames
    frames = [
        next(recording.frames(int(t_us), int(t_us) + 1)) for t_us in recording.frame_times.t_us[numbers]
    ]
    return [
        replace(
            frame,
            image=_unsaturated(frame.image, setup.full_scale if setup else None) - dark_counts(recording),
        )
        for frame in frames
    ]


def _read_frame(path: Path, recording: Recording) -> NDArray[Any]:
    stack = open_recording(path)
    if stack.frame_count != 1:
        raise BadInput(
            f"frame: {path} holds {stack.frame_count} pictures; give one, exposed over the recording"
        )
    image = _unsaturated(next(stack.images()), None)
    # Where a file states no size, its last rows and columns may have been silent.
    if not all(own <= side < 1.5 * own for own, side in zip(recording.shape, image.shape, strict=True)):
        raise BadInput(
            f"frame: {path} has {image.shape[1]} x {image.shape[0]} pixels and the events {recording.width} x "
            f"{recording.height}; they must lie on one grid. If the event file states no size, give width and height"
        )
    if not (image > 0).any():
        raise BadInput(f"frame: {path} is black or saturated all over")
    return image


def _unsaturated(image: NDArray[Any], full_scale: float | None) -> NDArray[np.float32]:
    image = grey(image)
    full_scale = full_scale or (np.iinfo(image.dtype).max if image.dtype.kind in "iu" else np.inf)
    return np.where(np.abs(image) < full_scale, image, np.nan).astype(np.float32)
