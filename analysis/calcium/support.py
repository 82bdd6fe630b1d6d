"""Whether a region's events carry a trace at all."""

from typing import NamedTuple

import numpy as np

from evrig.analysis.calcium.reconstruction import even_bins
from evrig.analysis.calcium.trains import Array, Pixels, Trains

SPIKE_RATE_HZ = 200  # from here on, the indicator is taken for one of voltage
LEAST_EVENTS = 30
LEAST_AGREEMENT, LEAST_Z = 0.3, 4.5


class Support(NamedTuple):
    events: int
    agreement: float  # between the rises of the two halves of its pixels
    noise: float  # s.d. of the whole region's rise from one bin to the next, in ln I
    enough: bool


def rise_bins(trains: Trains, rate_hz: float) -> Array:
    """Bins about as long as the indicator takes to rise."""
    width_s = 3 / rate_hz if rate_hz >= SPIKE_RATE_HZ else 0.3
    return even_bins(trains.duration_s, 1 / min(width_s, trains.duration_s / 40))


def support(trains: Trains, pixels: Pixels, bins_s: Array) -> Support:
    """Noise is a pixel's own, so only light makes the black and the white squares of a chessboard agree."""
    events, colours = int(trains.counts[pixels].sum()), np.add(*np.divmod(pixels, trains.shape[1])) % 2
    if events < LEAST_EVENTS or np.ptp(colours) == 0:
        return Support(events, np.nan, np.nan, False)
    black, white = (
        np.diff(trains.levels(pixels, bins_s, colours).astype(float)) / np.bincount(colours)[:, None]
    )
    agreement = float(2 * black @ white / max(black @ black + white @ white, 1e-30))
    # Sparse events make a few large rises, and then the count of events limits the evidence, not that of bins.
    z = agreement * np.sqrt(min(len(black), events))
    return Support(
        events, agreement, float(np.std(black - white) / 2), agreement > LEAST_AGREEMENT and z > LEAST_Z
    )
