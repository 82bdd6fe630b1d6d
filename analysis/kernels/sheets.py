"""Event frames side by side."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.figures import green_magenta
from evrig.analysis.kernels.binning import count_image
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask


def event_sheet(
    recording: Recording, starts_us: Sequence[int], bin_us: int, hot: Mask, crop: tuple[slice, ...]
) -> NDArray[np.uint8]:
    """An even number of frames, in two rows. ON is green and OFF magenta."""
    frames = np.array(
        [(count_image(recording.events(t, t + bin_us), recording.shape) * ~hot)[:, *crop] for t in starts_us]
    )
    full = np.quantile(frames[frames > 0], 0.9) if frames.any() else 1
    tiles = np.pad(
        green_magenta(frames[:, 1], frames[:, 0], full), ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=90
    )
    return np.vstack([np.hstack(tuple(row)) for row in np.split(tiles, 2)])
