"""A pollen grain: still, bright and slow to bleach, so that only the LED changes its light."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings

UM_PER_PX = 0.3
SPINES = 14


class PollenSettings(SpecimenSettings):
    diameter_um: float = Field(25, ge=2, le=200)
    brightness: NonNegativeFloat = 1
    bleaching_dose_mj_mm2: PositiveFloat = 20_000

    def build(self, random: np.random.Generator) -> Specimen:
        return Pollen(self, random)


class Pollen(Specimen):
    def __init__(self, settings: PollenSettings, random: np.random.Generator) -> None:
        self.radius_um = settings.diameter_um / 2
        half = round((1.1 * self.radius_um + 3) / UM_PER_PX)
        y_um, x_um = np.mgrid[-half : half + 1, -half : half + 1] * UM_PER_PX
        angle = np.arctan2(y_um, x_um) + random.uniform(0, 2 * np.pi)
        rim_um = self.radius_um * (1 + 0.04 * np.cos(SPINES * angle))
        body = 0.5 - 0.5 * np.tanh((np.hypot(x_um, y_um) - rim_um) / 0.6)
        waves = random.normal(0, 0.8, (12, 2))
        phases = random.uniform(0, 2 * np.pi, 12)
        texture = np.cos(np.stack([x_um, y_um], axis=-1) @ waves.T + phases).sum(axis=-1)
        self.image = (settings.brightness * body * np.exp(0.05 * texture)).astype(np.float32)
        self.shape = self.image.shape
        self.um_per_px = UM_PER_PX
        self.bleaching_dose_mj_mm2 = settings.bleaching_dose_mj_mm2

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return self.image * lit
