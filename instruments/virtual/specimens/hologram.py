"""The in-line hologram of cells that absorb a little and delay the light, some way in front of the focus."""

import numpy as np
from pydantic import Field

from evrig.instruments.virtual.specimens import Specimen
from evrig.instruments.virtual.specimens.still import UM_PER_PX, LampSettings, UnderLamp

CELLS_PER_UM2 = 1 / 120


class HologramSettings(LampSettings):
    distance_um: float = Field(20, gt=0, le=500)
    wavelength_nm: float = Field(632.8, ge=450, le=2000)

    def build(self, random: np.random.Generator) -> Specimen:
        return Hologram(self, random)


class Hologram(UnderLamp):
    """`field` is the object's, on the grid of `image`."""

    def __init__(self, settings: HologramSettings, random: np.random.Generator) -> None:
        places_um = settings.places_um()
        exponent = np.zeros((len(places_um), len(places_um)), complex)
        for _ in range(int(CELLS_PER_UM2 * settings.size_um**2)):
            radius_um = random.uniform(0.5, 2.5)
            x_um, y_um = random.uniform(-1, 1, 2) * (settings.size_um / 2 - 4)
            rows, columns = (np.abs(places_um - at_um) < radius_um + 1 for at_um in (y_um, x_um))
            outside_um = np.hypot(places_um[columns] - x_um, places_um[rows, None] - y_um) - radius_um
            cell = 0.5 - 0.5 * np.tanh(outside_um / 0.2)
            exponent[np.ix_(rows, columns)] += cell * complex(-random.uniform(0, 0.6), random.uniform(0, 0.9))
        super().__init__(settings, np.ones(exponent.shape), 1)
        self.field = np.exp(np.pad(exponent, self.margins[:, None])).astype(np.complex64)
        down, across = (np.fft.fftfreq(side, UM_PER_PX) for side in self.shape)
        along = np.sqrt((1000 / settings.wavelength_nm) ** 2 - down[:, None] ** 2 - across**2 + 0j)
        wave = np.fft.ifft2(np.fft.fft2(self.field) * np.exp(2j * np.pi * settings.distance_um * along))
        self.image *= np.abs(wave) ** 2
