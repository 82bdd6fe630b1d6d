"""Tie the Timeline to the event camera's clock, through the sync pulses that the camera saw."""

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.metadata import ClockFit, SyncTrain

GRID_TOLERANCE = 0.1  # of a period; an edge further from the grid is a glitch


def fit_clock(edges_us: NDArray[np.int64], sync: SyncTrain) -> ClockFit | None:
    """Offset and drift from rising edges. The first edge on the grid is taken for the first pulse sent."""
    edges_us = _without_glitches(edges_us, sync.period_s * 1e6)
    if not len(edges_us):
        return None
    elapsed_us = (edges_us - edges_us[0]).astype(float)
    # Counting periods from edge to edge keeps drift from slipping a pulse in a long recording.
    pulse = np.cumsum(np.rint(np.diff(elapsed_us, prepend=0) / (sync.period_s * 1e6)))
    planned_s = sync.first_s + pulse * sync.period_s
    if pulse[-1] == 0:
        return ClockFit(start_us=int(edges_us[0]) - round(sync.first_s * 1e6), pulses=1)
    us_per_s, offset_us = np.polyfit(planned_s, elapsed_us, 1)
    residual_us = elapsed_us - (offset_us + us_per_s * planned_s)
    return ClockFit(
        start_us=int(edges_us[0]) + round(offset_us),
        drift_ppm=us_per_s - 1e6,
        residual_us=float(np.sqrt(np.mean(residual_us**2))),
        pulses=len(edges_us),
    )


def unseen_at_the_ends(edges_us: NDArray[np.int64], sync: SyncTrain, first_event_us: int) -> int:
    """How many pulses of a whole train may have come before the first edge: a flood of events can cost them."""
    period_us = sync.period_s * 1e6
    edges_us = _without_glitches(edges_us, period_us)
    unseen = sync.count - 1 - int(np.rint(np.diff(edges_us) / period_us).sum())
    room = int((edges_us[0] - first_event_us) / period_us + 0.5)  # the camera was not on before that
    return max(min(unseen, room), 0)


def _without_glitches(edges_us: NDArray[np.int64], period_us: float) -> NDArray[np.int64]:
    """Keep the edges that lie a whole number of periods from one of their two neighbours on either side."""
    if len(edges_us) < 3:
        return edges_us
    on_grid = np.zeros(len(edges_us), bool)
    for step in (1, 2):
        periods = (edges_us[step:] - edges_us[:-step]) / period_us
        whole = (np.abs(periods - np.rint(periods)) < GRID_TOLERANCE) & (periods > 0.5)
        on_grid[step:] |= whole
        on_grid[:-step] |= whole
    kept = edges_us[on_grid]
    return kept[np.diff(kept, prepend=kept[:1] - period_us) > period_us / 2]  # a ringing edge counts once
