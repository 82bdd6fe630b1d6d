"""Reduce a recording's frames, one at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask


def dark_counts(recording: Recording) -> float:
    """As the rig file states it. Somebody else's file states none."""
    return recording.metadata.frames.dark_counts if recording.metadata.frames else 0


def frame_times_s(recording: Recording) -> NDArray[np.float64]:
    """The middle of each exposure, from the recording's start."""
    times = recording.frame_times
    return (times.t_us - recording.span_us[0] + times.exposure_us / 2) / 1e6


def mean_frame(recording: Recording) -> NDArray[np.float32]:
    return mean_image(recording.images())


def mean_image(images: Iterable[NDArray[Any]]) -> NDArray[np.float32]:
    total, count = np.zeros(()), 0
    for image in images:
        total = np.add(total, image, out=total if count else None, dtype=float)
        count += 1
    return (total / count).astype(np.float32)


def frame_trace(recording: Recording, mask: Mask) -> NDArray[np.float64]:
    """The mean count inside `mask`, which has the frames' shape."""
    return np.array([frame.image[mask].mean() for frame in recording.frames()])
