"""Tell threshold crossings from events that no change of light caused."""

import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.likelihood.prior import K
from evrig.analysis.calcium.trains import Array

WINDOWS = 30
SCALES_KNOTS = (1, 4, 16)


class NoiseEvents:
    """They come at a steady rate and with either polarity, so only an excess over that rate can be crossings."""

    def __init__(self, times: Array, signs: Array, repeats: Array, knots: int) -> None:
        """`repeats` marks events of the same polarity as their pixel's last."""
        self._knots, self._places = knots, ((signs > 0).astype(int), times.astype(int))
        counts = np.bincount(self._places[0] * knots + self._places[1], minlength=2 * knots).reshape(2, knots)
        self._rates = [ndimage.gaussian_filter1d(counts, scale, output=float) for scale in SCALES_KNOTS]
        # In steady light, photoreceptor noise alternates and leak repeats ON alone. Random events repeat both.
        windows = (times * WINDOWS / knots).astype(int)
        repeated = min(np.median(np.bincount(windows, repeats & (signs == p), WINDOWS)) for p in (-1, 1))
        self.rate = self._most = 2 * repeated * WINDOWS / knots  # of each polarity, per knot, in the patch

    def odds(self) -> Array:
        """That each event is a crossing, from the patch's rate alone."""
        excess = np.max(
            [
                rates - self.rate - K["nsd"] * np.sqrt(self.rate / (2 * np.sqrt(np.pi) * scale))
                for rates, scale in zip(self._rates, SCALES_KNOTS, strict=True)
            ],
            axis=0,
        )[self._places].clip(1e-9)
        return excess / (self.rate + K["stray"] * excess)

    def chances(self, misses: Array, variances: Array) -> Array:
        """The same as a probability, knowing how far the level was from the threshold."""
        fits = np.exp(-0.5 * misses**2 / variances) / np.sqrt(2 * np.pi * variances)
        odds = self.odds() * fits / K["out"]
        chances = odds / (1 + odds)
        self.rate = min(self._most, K["lem"] * (1 - chances).sum() / (2 * self._knots))
        return chances
