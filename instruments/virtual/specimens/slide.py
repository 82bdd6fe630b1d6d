"""An evenly fluorescent slide that fills the field, as a technician uses to calibrate the event sensor."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings

POINTS = 256


class SlideSettings(SpecimenSettings):
    side_um: PositiveFloat = 640
    brightness: NonNegativeFloat = 2
    step_s: PositiveFloat = 500e-6  # every pixel of the sensor is stepped, which is costly

    def build(self, random: np.random.Generator) -> Specimen:
        return Slide(self)


class Slide(Specimen):
    def __init__(self, settings: SlideSettings) -> None:
        self.step_s = settings.step_s
        self.shape = POINTS, POINTS
        self.um_per_px = settings.side_um / POINTS
        self._brightness = np.float32(settings.brightness)

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return self._brightness * lit
