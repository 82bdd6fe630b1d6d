"""Where a recording changes: the first pass over it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.flow.kymographs import SHORTEST_ROW_US, event_row_us
from evrig.analysis.kernels.binning import AccumulationSpread, bin_count, count_image
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.stated import settled_span_us
from evrig.analysis.kernels.streams import read_ahead
from evrig.recordings.data import Events, grey
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

SD_BIN_US = 10_000
MOST_FRAMES = 500


@dataclass(frozen=True)
class Overview:
    """The images are without hot pixels."""

    accumulated: NDArray[Any]
    sd: NDArray[np.float32]
    hot: Mask
    row_us: int


def survey_events(recording: Recording, progress: Callable[[float], None]) -> Overview:
    start_us, stop_us = settled_span_us(recording)
    spread = AccumulationSpread(recording.shape, start_us, SD_BIN_US, bin_count(start_us, stop_us, SD_BIN_US))
    row_us, most_events = SHORTEST_ROW_US, 0

    def chunks() -> Iterator[Events]:
        nonlocal row_us, most_events
        for events in read_ahead(recording.events(start_us, stop_us)):
            spread.add(events)
            if len(events) > 2 * most_events:
                row_us, most_events = event_row_us(events), len(events)
            progress((events.t_us[-1] - start_us) / (stop_us - start_us))
            yield events

    total = count_image(chunks(), recording.shape).sum(axis=0)
    hot = hot_pixels(total, (stop_us - start_us) / 1e6)
    return Overview(total * ~hot, spread.sd() * ~hot, hot, row_us)


def survey_frames(recording: Recording) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean and the s.d. over time, of some hundred frames from the middle."""
    times_us = recording.frame_times.t_us
    first = max(len(times_us) - MOST_FRAMES, 0) // 2
    chosen_us = times_us[first : first + MOST_FRAMES]
    frames = recording.frames(int(chosen_us[0]), int(chosen_us[-1]) + 1)
    images = (np.nan_to_num(grey(frame.image).astype(np.float32), posinf=0, neginf=0) for frame in frames)
    origin = next(images)
    total, squares = np.zeros_like(origin), np.zeros_like(origin)
    for image in images:
        image -= origin
        total += image
        squares += image * image
    mean = total / len(chosen_us)
    return origin + mean, np.sqrt(np.maximum(squares / len(chosen_us) - mean**2, 0))
