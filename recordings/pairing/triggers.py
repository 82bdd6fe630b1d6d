"""Pulses from trigger edges, and the frame that belongs to each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Triggers

GLITCH = 0.05  # of the usual width of a pulse, or of a pause
OFF_GRID = 0.15  # of the usual interval
Times = NDArray[np.int64]


class Pulses(NamedTuple):
    t_us: Times
    glitches: int


def find_pulses(triggers: Triggers, rising: bool) -> Pulses:
    """The leading edges of one channel, without spikes, dropouts and ringing."""
    t_us, leading = triggers.t_us, triggers.rising == rising
    starts = np.flatnonzero(leading)
    keep = np.ones(len(starts), bool)
    if len(starts) > 2 and not leading.all():
        # Where a neighbouring edge is missing, the length is unknown, and taken as long.
        steps_us = np.where(leading[1:] != leading[:-1], np.diff(t_us), np.nan)
        steps_us = np.concatenate([[np.nan], steps_us, [np.nan]])
        pauses_us, widths_us = steps_us[starts], steps_us[starts + 1]
        spike, dropout = (us < GLITCH * _usual(us) for us in (widths_us, pauses_us))
        keep = ~spike & ~(dropout & ~np.roll(spike, 1))
    kept_us = t_us[starts[keep]]
    if len(kept_us) > 2:
        kept_us = kept_us[np.diff(kept_us, prepend=-(2**62)) > GLITCH * _usual(np.diff(kept_us))]
    return Pulses(kept_us, len(starts) - len(kept_us))


def _usual(lengths_us: NDArray[np.number]) -> float:
    """Above the median, which ringing on every edge would drag down."""
    known = lengths_us[np.isfinite(lengths_us)]
    return float(np.quantile(known, 0.75)) if len(known) else 0


def grid_places(t_us: Times) -> Times | None:
    """Each time's place in an even train that may have gaps. None if the train is not even."""
    if len(t_us) < 3:
        return None
    steps = np.diff(t_us) / np.median(np.diff(t_us))
    if (np.abs(steps - np.rint(steps)) > OFF_GRID).any() or steps.min() < 0.5 or steps.sum() > 2 * len(t_us):
        return None
    return np.concatenate([[0], np.cumsum(np.rint(steps))]).astype(np.int64)


def filled(t_us: Times, places: Times) -> Times:
    """With the pulses that the gaps lack."""
    return t_us[0] + np.rint(np.interp(np.arange(places[-1] + 1), places, t_us - t_us[0])).astype(np.int64)
