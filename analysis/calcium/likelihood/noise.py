"""Tell threshold crossings from events that no change of light caused."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.trains import Array, Pixels, Trains

WINDOWS = 30
SCALES_KNOTS = (1, 4, 16)
TIMES_SD = 2.5  # by which the rate must stand out
STRAY_SHARE = 0.01  # of the events, which may be noise whatever the rate
BRIEF = 0.5  # thresholds that the light may move between two events that are close


class NoiseEvents:
    """They come at a steady rate and with either polarity, so only an excess over that rate can be crossings."""

    def __init__(self, pixels: Array, times: Array, signs: Array, later: Array, knots: int) -> None:
        """The events are one pixel's after another's. `later` are those that have one before, and are judged."""
        self._knots, self._places = knots, ((signs[later] > 0).astype(int), times[later].astype(int))
        counts = np.bincount(self._places[0] * knots + self._places[1], minlength=2 * knots).reshape(2, knots)
        self._rates = [ndimage.gaussian_filter1d(counts, scale, output=float) for scale in SCALES_KNOTS]
        # Of each polarity, per knot, in the whole patch. Each estimate can only be too high.
        self.rate = self._most = min(
            _from_repeats(times, signs, later, knots), _from_neighbours(pixels, times, signs, knots)
        )

    def _odds(self) -> Array:
        """That each event is a crossing, from the patch's rate alone."""
        excess = np.max(
            [
                rates - self.rate - TIMES_SD * np.sqrt(self.rate / (2 * np.sqrt(np.pi) * scale))
                for rates, scale in zip(self._rates, SCALES_KNOTS, strict=True)
            ],
            axis=0,
        )[self._places].clip(1e-9)
        return excess / (self.rate + STRAY_SHARE * excess)

    def chances_by_rate(self) -> Array:
        return 1 - 1 / (1 + self._odds())

    def chances(self, ratios: Array) -> Array:
        """That each is a crossing, given also the likelihood of a crossing over that of noise."""
        odds = self._odds() * ratios
        chances = odds / (1 + odds)
        self.rate = min(self._most, 1.3 * (1 - chances).sum() / (2 * self._knots))
        return chances


def noise_resets(trains: Trains, patches: Sequence[Pixels], knot_s: float) -> bool:
    """Whether a noise event resets its pixel, as in most sensors, or passes and leaves the reference as it was.

    While light rises, an ON may closely follow a stray OFF only if that reset nothing. The reverse happens anyway.
    Pairs within one knot are left out: sensors differ in how soon they reset.
    """
    leading = trailing = 0
    for pixels in patches:
        starts, times_s, signs = trains.of(pixels)
        if not len(signs):
            continue
        times = times_s / knot_s
        net, total = np.bincount(times.astype(int), signs), np.bincount(times.astype(int))
        turns = np.flatnonzero((np.diff(signs) != 0) & (np.diff(times) > 1) & (np.diff(times) < 8))
        turns = turns[~np.isin(turns + 1, starts)]
        first, last = times[turns].astype(int), times[turns + 1].astype(int)
        steady = np.sign(net) * (np.abs(net) > np.maximum(0.6 * total, 3))
        moved = np.diff(
            np.interp([times[turns], times[turns + 1]], np.arange(len(net)) + 1, net.cumsum()), axis=0
        )[0]
        way = steady[first] * (steady[first] == steady[last]) * (np.abs(moved) < BRIEF * len(pixels))
        leading += int(np.sum(signs[turns + 1] == way))
        trailing += int(np.sum(signs[turns] == way))
    return leading < max(0.6 * trailing, 8)


def _from_repeats(times: Array, signs: Array, later: Array, knots: int) -> float:
    """In steady light, photoreceptor noise alternates and leak repeats ON alone. Random events repeat both."""
    windows, pairs = (times[later] * WINDOWS / knots).astype(int), signs[later] + signs[later - 1]
    return (
        2 * min(np.median(np.bincount(windows, pairs == both, WINDOWS)) for both in (-2, 2)) * WINDOWS / knots
    )


def _from_neighbours(pixels: Array, times: Array, signs: Array, knots: int) -> float:
    """Light that never rests, as in motion, still moves adjacent pixels the same way. Noise does not."""
    moments = pixels * (knots + 2.0) + times
    adjacent = np.isin(pixels + 1, pixels)
    opposed = 0
    for sign in (-1, 1):
        beside, others = moments[adjacent & (signs == sign)] + knots + 2, moments[signs != sign]
        opposed += np.sum(np.searchsorted(others, beside + 1) - np.searchsorted(others, beside - 1))
    return (opposed + 2 * np.sqrt(opposed) + 2) / (2 * max(adjacent.sum(), 1)) * len(np.unique(pixels))
