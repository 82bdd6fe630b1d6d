"""Where a recording changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.flow.kymographs import SHORTEST_ROW_US, event_row_us
from evrig.analysis.kernels.binning import AccumulationSpread, add_counts, bin_count
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.stated import settled_span_us
from evrig.analysis.kernels.streams import read_ahead
from evrig.analysis.progress import report_progress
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


class Survey:
    """Of the events after the light has settled, or of their first seconds."""

    def __init__(self, recording: Recording, longest_s: float = np.inf) -> None:
        start_us, stop_us = settled_span_us(recording)
        self._recording, self._span_us = recording, (start_us, int(min(stop_us, start_us + longest_s * 1e6)))
        bins = bin_count(*self._span_us, SD_BIN_US)
        self._spread = AccumulationSpread(recording.shape, start_us, SD_BIN_US, bins)
        self._counts = np.zeros((2, *recording.shape), np.int32)
        self._row_us, self._most_events = SHORTEST_ROW_US, 0

    def passing(self, span_us: tuple[int, int]) -> Iterator[Events]:
        """The recording's events, which are surveyed on their way."""
        for events in read_ahead(self._recording.events(*span_us)):
            own = events.between(*self._span_us)
            self._spread.add(own)
            add_counts(self._counts, own)
            if len(own) > 2 * self._most_events:
                self._row_us, self._most_events = event_row_us(own), len(own)
            yield events

    def read(self, progress_share: float = 0) -> Overview:
        start_us, stop_us = self._span_us
        for events in self.passing(self._span_us):
            report_progress(progress_share * (events.t_us[-1] - start_us) / (stop_us - start_us))
        return self.overview()

    def overview(self) -> Overview:
        total = self._counts.sum(axis=0)
        hot = hot_pixels(total, (self._span_us[1] - self._span_us[0]) / 1e6)
        return Overview(total * ~hot, self._spread.sd() * ~hot, hot, self._row_us)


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
