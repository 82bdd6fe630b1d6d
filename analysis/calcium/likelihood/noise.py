"""Tell threshold crossings from events that no change of light caused."""

import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.trains import Array

WINDOWS = 30
SCALES_KNOTS = (1, 4, 16)
TIMES_SD = 2.5  # by which the rate must stand out
STRAY_SHARE = 0.01  # of the events, which may be noise whatever the rate
STRAY_DENSITY = 0.3  # of a noise event's distance from the threshold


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

    def chances(self, misses: Array, variances: Array) -> Array:
        """That each is a crossing, knowing also how far the level was from the threshold."""
        fits = np.exp(-0.5 * misses**2 / variances) / np.sqrt(2 * np.pi * variances)
        odds = self._odds() * fits / STRAY_DENSITY
        chances = odds / (1 + odds)
        self.rate = min(self._most, 1.3 * (1 - chances).sum() / (2 * self._knots))
        return chances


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
