"""ROIs in event-camera pixels: how they are read from frames, and the table of their traces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.kernels.affine import Matrix, map_points, scale_of
from evrig.recordings.rois import Mask


def frame_means(rois: Sequence[NDArray[np.intp]], width: int, to_frames: Matrix, usable: Mask) -> Any:
    """A sparse [ROI, frame pixel] that takes each ROI's mean. Its row is empty if under half of the ROI is usable."""
    from scipy import sparse

    samples = int(np.ceil(scale_of(to_frames) - 1e-6))
    within = (np.indices((samples, samples)).reshape(2, -1).T + 0.5) / samples - 0.5
    rows = []
    for pixels in rois:
        points = (np.column_stack(np.divmod(pixels, width)[::-1])[:, None] + within).reshape(-1, 2)
        x, y = np.rint(map_points(to_frames, points)).astype(int).T
        inside = (x >= 0) & (y >= 0) & (x < usable.shape[1]) & (y < usable.shape[0])
        places = (y * usable.shape[1] + x)[inside]
        places = places[usable.flat[places]]
        places = places if 2 * len(places) > len(points) else places[:0]
        shares = np.ones(len(places)) / len(places)
        rows.append(sparse.csr_array((shares, (np.zeros_like(places), places)), (1, usable.size)))
    return sparse.vstack(rows, "csr")


def trace_table(times_s: NDArray[Any], traces: NDArray[Any], numbers: Sequence[int]) -> dict[str, Any]:
    return {"time_s": times_s} | {f"roi_{number}": row for number, row in zip(numbers, traces, strict=True)}
