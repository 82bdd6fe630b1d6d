"""A recording as images over time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.binning import add_counts
from evrig.app.export.options import ExportOptions
from evrig.recordings.data import FrameTimes
from evrig.recordings.errors import BadInput
from evrig.recordings.exporters.movie import Movie
from evrig.recordings.recording import Recording

MAX_IMAGES = 200_000
TIFF_BIN_US = 10_000
VIDEO_IMAGES = 300
TITLES = {
    "counts": "events per bin",
    "signed": "ON less OFF events per bin",
    "brightness": "change of log brightness",
}


def movie_of(recording: Recording, options: ExportOptions, for_video: bool) -> Movie:
    content, metadata, (start_us, stop_us) = options.content, recording.metadata, recording.span_us
    if content == "auto" and recording.frame_count and not recording.counts.events:
        content = "frames"
    elif content == "auto":
        content = "signed" if for_video else "counts"
    if content == "frames":
        if not recording.frame_count:
            raise BadInput(f"{recording.path} holds no frames there")
        um_per_px = options.um_per_px or (metadata.frames.um_per_px if metadata.frames else None)
        return Movie("frames", recording.images, recording.frame_times, start_us, um_per_px, metadata)
    default_us = -(-(stop_us - start_us) // VIDEO_IMAGES) if for_video else TIFF_BIN_US
    bin_us = round(options.bin_ms * 1000) if options.bin_ms else default_us
    if stop_us - start_us > MAX_IMAGES * bin_us:
        raise BadInput(
            f"bins of {bin_us / 1000:g} ms make over {MAX_IMAGES} images; widen bin_ms, or cut by time"
        )
    starts_us = np.arange(start_us, stop_us, bin_us)
    times = FrameTimes(starts_us, np.minimum(bin_us, stop_us - starts_us))

    def images() -> Iterator[NDArray[Any]]:
        level, kept = np.zeros(recording.shape, np.float32), math.exp(-bin_us / 1e6 / options.decay_s)
        for off, on in _binned(recording, bin_us, len(times)):
            if content == "brightness":
                level = level * kept + options.contrast * (on - off).astype(np.float32)
                yield level
            else:
                yield _narrowed(on + off, np.uint16) if content == "counts" else _narrowed(on - off, np.int16)

    um_per_px = options.um_per_px or (metadata.events.um_per_px if metadata.events else None)
    return Movie(TITLES[content], images, times, start_us, um_per_px, metadata, signed=content != "counts")


def _binned(recording: Recording, bin_us: int, bins: int) -> Iterator[NDArray[np.int32]]:
    """[polarity, y, x] of each bin in turn, valid until the next. However wide a bin, it holds no events."""
    start_us, stop_us = recording.span_us
    counts, now = np.zeros((2, *recording.shape), np.int32), 0
    for events in recording.events(start_us, stop_us):
        events = events.in_time_order()
        while len(events):
            cut = int(np.searchsorted(events.t_us, start_us + (now + 1) * bin_us))
            add_counts(counts, events[:cut])
            if len(events := events[cut:]):
                yield counts
                counts[:], now = 0, now + 1
    for _ in range(now, bins):
        yield counts
        counts[:] = 0


def _narrowed(counts: NDArray[Any], dtype: Any) -> NDArray[Any]:
    if max(counts.max(), -counts.min()) > np.iinfo(dtype).max:
        raise BadInput(f"a pixel has over {np.iinfo(dtype).max} events in one bin; narrow bin_ms")
    return counts.astype(dtype)
