"""A recording's events on a grid of time bins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.binning import AccumulationSpread, Counts, bin_count, count_image, label_counts
from evrig.analysis.kernels.stated import settled_span_us
from evrig.analysis.kernels.streams import read_ahead
from evrig.analysis.progress import report_progress
from evrig.recordings.data import Events
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks
from evrig.recordings.rois import Mask

MOST_DRIFT = 2e-4  # between the Timeline's clock and the camera's


class Bins:
    """The last may be partial. A sliver that only the clocks' drift left over joins the one before it."""

    def __init__(self, recording: Recording, bin_us: int) -> None:
        self.recording, self.bin_us = recording, bin_us
        self.start_us, stop_us = recording.span_us
        self._length_us = stop_us - self.start_us
        self._with_sliver = bin_count(self.start_us, stop_us, bin_us)
        is_sliver = 0 < self._length_us % bin_us < MOST_DRIFT * self._length_us
        self.count = self._with_sliver - bool(recording.metadata.clock and is_sliver)
        edges_us = np.append(np.arange(self.count) * bin_us, self._length_us)
        self.starts_s, self.widths_ms = edges_us[:-1] / 1e6, np.diff(edges_us) / 1000

    def settled(self) -> Mask:
        """The bins after the flood of events from the light coming on, or all if that leaves none."""
        after = self.starts_s >= (settled_span_us(self.recording)[0] - self.start_us) / 1e6
        return after if after.any() else ~after

    def images(self) -> tuple[Counts, NDArray[np.float32]]:
        """Each pixel's OFF and ON counts, and the s.d. of their accumulated difference."""
        spread = AccumulationSpread(self.recording.shape, self.start_us, self.bin_us, self.count)

        def spreading() -> Iterator[Events]:
            for events in self._events():
                spread.add(events)
                report_progress(0.6 * (events.t_us[-1] - self.start_us) / self._length_us)
                yield events

        return count_image(spreading(), self.recording.shape), spread.sd()

    def by_label(self, labels: NDArray[Any]) -> NDArray[np.int64]:
        """Indexed [label - 1, polarity, bin]."""
        counts = label_counts(self._events(), labels, self.start_us, self.bin_us, self._with_sliver)
        return np.add.reduceat(counts, np.arange(self.count), axis=-1)

    def by_roi(self, rois: Masks, kept: Mask) -> NDArray[np.int64]:
        """Indexed [ROI, bin]. A ROI that overlaps an earlier one waits for a later pass."""
        counts, waiting = np.zeros((len(rois), self.count), np.int64), list(range(len(rois)))
        while waiting:
            labels, placed = np.zeros(rois.shape, np.int32), []
            for index in waiting:
                if not labels.flat[rois.pixels[index]].any():
                    placed.append(index)
                    labels.flat[rois.pixels[index]] = len(placed)
            found = self.by_label(labels * kept).sum(axis=1)
            counts[placed[: len(found)]] = found
            waiting = sorted(set(waiting) - set(placed))
        return counts

    def _events(self) -> Iterator[Events]:
        return read_ahead(self.recording.events(*self.recording.span_us))
