"""Images of the naive reconstruction, which is each pixel's running sum of ON less OFF events."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import tifffile

from evrig.analysis.kernels.binning import bin_count, time_bins, without
from evrig.recordings.metadata import Region
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask


def sd_images(recording: Recording, masked: Mask, rate_hz: float, blur_px: float) -> Any:
    """The s.d. over time of the blurred reconstruction, in events: as it is, and less each pixel's straight line.

    A blur is linear, so each event is blurred in place of each image, and the cost follows the events.
    """
    (start_us, stop_us), bin_us = recording.span_us, round(1e6 / rate_hz)
    bins, reach = bin_count(start_us, stop_us, bin_us), int(3 * blur_px + 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(blur_px, 1e-3)) ** 2)
    kernel, sums = np.outer(bell, bell) / bell.sum() ** 2, np.zeros((*recording.shape, 4))
    for events in recording.events(start_us, stop_us):
        _add_blurred(sums, kernel, start_us, bin_us, bins, *without(events, masked).in_time_order().columns())
    _, mean, mean_square, covariance = np.moveaxis(sums, -1, 0) / bins
    variance = mean_square - mean**2
    return np.sqrt(np.maximum([variance, variance - 12 * covariance**2 / max(bins**2 - 1, 1)], 0))


@numba.njit(cache=True, nogil=True)
def _add_blurred(
    sums: Any, kernel: Any, start_us: int, bin_us: int, bins: int, t_us: Any, x: Any, y: Any, on: Any
) -> None:
    """`sums` holds a pixel's level, and the sums over all bins of it, its square, and it times the centred time."""
    reach = len(kernel) // 2
    for i in range(len(t_us)):
        now, sign = (t_us[i] - start_us) // bin_us, 2.0 * on[i] - 1
        top, left, lasting = numba.int64(y[i]) - reach, numba.int64(x[i]) - reach, bins - now
        for row in range(max(top, 0), min(top + len(kernel), sums.shape[0])):
            for column in range(max(left, 0), min(left + len(kernel), sums.shape[1])):
                level, step = sums[row, column, 0], sign * kernel[row - top, column - left]
                sums[row, column, 0] = level + step
                sums[row, column, 1] += step * lasting
                sums[row, column, 2] += step * lasting * (2 * level + step)
                sums[row, column, 3] += step * lasting * now / 2


def write_movie(
    recording: Recording, masked: Mask, region: Region, rate_hz: float, seconds: float, path: Path
) -> None:
    """Its first seconds within the region, in events."""
    start_us, bin_us = recording.span_us[0], round(1e6 / rate_hz)
    bins = max(round(min(seconds, recording.duration_s) * rate_hz), 1)

    def images() -> Iterator[Any]:
        level = np.zeros(recording.shape, np.int16)
        for events in time_bins(recording.events(start_us, start_us + bins * bin_us), start_us, bin_us, bins):
            events = without(events, masked)
            np.add.at(level, (events.y, events.x), 2 * events.on.astype(np.int16) - 1)
            yield level[region.slices].copy()

    tifffile.imwrite(
        path,
        images(),
        shape=(bins, region.height, region.width),
        dtype=np.int16,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        metadata={"rate_hz": rate_hz, "x": region.x, "y": region.y, "simulated": recording.simulated},
    )
