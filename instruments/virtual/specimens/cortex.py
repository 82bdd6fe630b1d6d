"""Awake cortex through a window: scattered light, vessels, a global fluctuation and motion."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy import ndimage

from evrig.instruments.virtual.specimens import Grid, Specimen
from evrig.instruments.virtual.specimens.neurons import UM_PER_PX, Neurons, NeuronSettings, smooth_noise

SCATTERING_UM = 12
WAVES = 40


class CortexSettings(NeuronSettings):
    dendrites: int = Field(1, ge=0, le=10)
    background: PositiveFloat = 1
    scattered_share: float = Field(0.3, ge=0, le=1, description="Of a cell's light")
    global_dff: float = Field(
        0.04, ge=0, le=0.2, description="S.d. of the fluctuation that all tissue shares"
    )
    motion_um: NonNegativeFloat = Field(0.8, le=10, description="S.d. of the shift along each axis")

    def build(self, random: np.random.Generator) -> Specimen:
        return Cortex(self, random)


class Cortex(Neurons):
    """More truth: `shift_px` and `global_dff`."""

    def __init__(self, settings: CortexSettings, random: np.random.Generator) -> None:
        super().__init__(settings, random)
        self._settings = settings
        vessels = np.exp(-((smooth_noise(self.shape, 14, random) / 0.12) ** 2))
        self._shade = ((1 - 0.4 * vessels) * np.exp(0.1 * smooth_noise(self.shape, 2.5, random))).astype("f4")
        self._shade[self.somata > 0] = np.maximum(self._shade[self.somata > 0], 0.8)
        self._shade = ndimage.gaussian_filter(self._shade, 1)
        self._resting = self._scattered(self.resting)
        self._halos = [_halo(self.shape, centre) for centre in self.centres_px]
        self._totals = self.footprints.sum(axis=0)
        self._hz = np.exp(
            random.uniform(np.log(np.c_[[0.03, 0.1, 0.1]]), np.log(np.c_[[0.6, 2, 2]]), (3, WAVES))
        )
        self._phases = random.uniform(0, 2 * np.pi, (3, WAVES))

    def global_dff(self, time_s: float) -> float:
        return float(self._settings.global_dff * self._waves(time_s)[0])

    def shift_px(self, time_s: float) -> Any:
        """x and y, on the grid."""
        return self._settings.motion_um / UM_PER_PX * self._waves(time_s)[1:]

    def emission(self, time_s: float, lit: Grid) -> Grid:
        share = self._settings.scattered_share
        light = self._resting + (1 - share) * self.activity_image(time_s)
        if self._halos:
            down, across = map(np.array, zip(*self._halos, strict=True))
            light += (down.T * (share * self._totals * self.firing.at(time_s))) @ across
        light *= self._shade * (1 + self.global_dff(time_s))
        return ndimage.shift(light, self.shift_px(time_s)[::-1], order=1, mode="nearest") * lit

    def _waves(self, time_s: float) -> Any:
        return np.sin(2 * np.pi * self._hz * time_s + self._phases).sum(axis=1) * np.sqrt(2 / WAVES)

    def _scattered(self, image: Grid) -> Grid:
        share = self._settings.scattered_share
        return (1 - share) * image + share * ndimage.gaussian_filter(image, SCATTERING_UM / UM_PER_PX)


def _halo(shape: tuple[int, int], centre: Any) -> tuple[Any, ...]:
    """The two factors of a Gaussian whose sum is 1."""
    sigma = SCATTERING_UM / UM_PER_PX
    return tuple(
        np.exp(-0.5 * ((np.arange(size) - middle) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        for size, middle in zip(shape, centre[::-1], strict=True)
    )
