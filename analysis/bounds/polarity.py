"""The event pixel as a noisy comparator. It has no memory, so it gives bounds and never simulates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

Values = NDArray[Any]


def photon_noise(photons: float, read_noise: float = 0) -> float:
    """The s.d. of the difference between the logarithms of two counts."""
    return float(np.sqrt(2 * (photons + read_noise**2)) / photons)


@dataclass(frozen=True)
class Comparator:
    """In each trial it sees the true change of ln(intensity) plus Gaussian noise, and fires past the threshold."""

    threshold: float
    noise: float

    @classmethod
    def from_background(cls, threshold: float, off_chance: float) -> "Comparator":
        """From the chance of an OFF event in one trial of steady light."""
        return cls(threshold, float(-threshold / ndtri(off_chance)))

    def chances(self, change: ArrayLike) -> tuple[Values, Values]:
        """Of ON and of OFF."""
        on, off = self._margins(change)
        return ndtr(on), ndtr(off)

    def mean(self, change: ArrayLike) -> Values:
        """Of the polarity, with 0 for no event."""
        on, off = self.chances(change)
        return on - off

    def gain(self, change: ArrayLike = 0) -> Values:
        """The slope of `mean`. At zero it is the linear gain."""
        on, off = self._densities(change)
        return on + off

    def linear_range(self, tolerance: float = 0.05) -> float:
        """The largest change up to which `mean` stays within the tolerance of its tangent."""
        changes = np.linspace(0, self.threshold + 3 * self.noise, 10_001)[1:]
        strays = np.abs(self.mean(changes) - self.gain() * changes) > tolerance * self.gain() * changes
        return float(changes[np.argmax(strays)])

    def skellam_moments(self, change: ArrayLike, trials: float) -> tuple[Values, Values]:
        """Mean and variance of ON less OFF, where events are rare."""
        on, off = self.chances(change)
        return trials * (on - off), trials * (on + off)

    def count_information(self, change: ArrayLike) -> Values:
        """Fisher's, about the change, for each trial, from ON less OFF alone and with its exact variance."""
        on, off = self.chances(change)
        variance = on * ndtr(-self._margins(change)[0]) + off * ndtr(-self._margins(change)[1]) + 2 * on * off
        return self.gain(change) ** 2 / np.maximum(variance, 1e-300)

    def information(self, change: ArrayLike) -> Values:
        """The same from both counts. It never passes 1 / noise^2."""
        size = np.abs(change)
        (on, off), (on_slope, off_slope) = self.chances(size), self._densities(size)
        silent = ndtr(-self._margins(size)[0]) - off
        parts = (on_slope, on), (off_slope, off), (on_slope - off_slope, silent)
        return np.sum([slope**2 / np.maximum(chance, 1e-300) for slope, chance in parts], axis=0)

    def _margins(self, change: ArrayLike) -> tuple[Values, Values]:
        change = np.asarray(change, float)
        return (change - self.threshold) / self.noise, (-change - self.threshold) / self.noise

    def _densities(self, change: ArrayLike) -> list[Values]:
        return [
            np.exp(-(margin**2) / 2) / np.sqrt(2 * np.pi) / self.noise for margin in self._margins(change)
        ]
