"""Take from each ROI's trace what is not its own cell's: its neighbours, and the global signal."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree
from skimage.morphology import convex_hull_image

from evrig.analysis.calcium.reconstruction import dff
from evrig.analysis.calcium.trains import Array, Pixels, Trains

REACH_DIAMETERS = 4
BLUR_PX = 3  # light from a cell reaches this far past its ROI
DENDRITE_SHARE = 0.15  # the most that a cell may add to an ROI that it does not touch
MOST_MIXING = 0.9


def demixed(traces: Array, rois: Sequence[Pixels], shape: tuple[int, int], lag: int) -> Array:
    """Solve traces = (1 + M) own. M[i, j] is how much ROI i usually rises when its neighbour j does.

    Cells also fire together, so M is held to what the overlap of the two can explain.
    """
    usable = [index for index, trace in enumerate(traces) if np.isfinite(trace).all()]
    if len(usable) < 2 or traces.shape[1] <= lag:
        return traces
    places = [np.column_stack(np.divmod(rois[index], shape[1])) for index in usable]
    trees = [KDTree(each) for each in places]
    centres = np.array([each.mean(axis=0) for each in places])
    reach_px = REACH_DIAMETERS * np.sqrt(4 / np.pi * np.median([len(each) for each in places]))
    rises = traces[usable, lag:] - traces[usable, :-lag]
    mixing = sparse.lil_array(sparse.eye_array(len(usable)))
    for pair in KDTree(centres).query_pairs(reach_px):
        for i, j in (pair, pair[::-1]):
            touching = np.mean(trees[j].query(places[i], distance_upper_bound=BLUR_PX)[0] < np.inf)
            most = min(2 * touching + DENDRITE_SHARE, MOST_MIXING)
            mixing[i, j] = min(_usual_ratio(rises[i], rises[j]), most)
    others = np.asarray(mixing.sum(axis=1)) - 1
    # Rows are kept dominated by their diagonal, so that the solution exists and cannot blow up.
    damping = sparse.diags_array(np.minimum(MOST_MIXING / np.maximum(others, 1e-9), 1))
    identity = sparse.eye_array(len(usable))
    own = traces.copy()
    own[usable] = splu(sparse.csc_array(identity + damping @ (mixing - identity))).solve(traces[usable])
    return own


def _usual_ratio(rises: Array, source: Array) -> float:
    """The lower third, over the source's large rises: those that coincide with the ROI's own lie above it."""
    large = (source > 0.3 * source.max()) & (source > rises) & (source > 0)
    return max(float(np.quantile(rises[large] / source[large], 0.33)), 0) if large.any() else 0


def global_signal(trains: Trains, rois: Sequence[Pixels], bins_s: Array) -> Array:
    """The accumulated ΔF/F₀ of the lit field, which is the hull around all that is busy, between the ROIs."""
    busy = ndimage.uniform_filter(trains.counts.reshape(trains.shape).astype(np.float32), 7)
    lit = convex_hull_image(busy >= (np.quantile(busy, 0.02) + np.quantile(busy, 0.995)) / 2)
    lit.flat[np.concatenate(rois)] = False
    pixels = trains.unmasked(np.flatnonzero(lit))
    if not len(pixels):
        return np.zeros(len(bins_s))
    return dff(trains.levels(pixels, bins_s, np.zeros(len(pixels), int))[0] / len(pixels))


def without_global(traces: Array, shared: Array, regress: bool) -> Array:
    shares = traces @ shared / max(shared @ shared, 1e-30) if regress else np.ones(len(traces))
    return traces - shares[:, None] * shared
