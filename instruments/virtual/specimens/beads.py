"""Fluorescent beads on a slide. They move only with the stage."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from evrig.instruments.virtual.specimens import Picture, Specimen, SpecimenSettings

UM_PER_PX = 0.5
EDGE_UM = 0.5  # the optics' blur


class BeadsSettings(SpecimenSettings):
    diameter_um: float = Field(5, ge=1, le=30)
    per_mm2: float = Field(300, ge=0, le=5000, description="How many beads")
    width_um: float = Field(720, ge=20, le=2000, description="Of the slide; beyond it is darkness")
    height_um: float = Field(380, ge=20, le=2000)
    brightness: NonNegativeFloat = 30
    background: float = Field(0.1, ge=0, le=1, description="The medium's glow, as a share of a bead's")

    def build(self, random: np.random.Generator) -> Specimen:
        return Beads(self, random)


class Beads(Picture):
    step_s = 120e-6

    def __init__(self, settings: BeadsSettings, random: np.random.Generator) -> None:
        size_um = np.array([settings.width_um, settings.height_um])
        width, height = np.rint(size_um / UM_PER_PX).astype(int).tolist()
        self.shape, self.um_per_px = (height, width), UM_PER_PX
        count = round(settings.per_mm2 * size_um.prod() / 1e6)
        self.centres_um = random.uniform(-0.5, 0.5, (count, 2)) * size_um  # x, y from the slide's middle
        x_um, y_um = ((np.arange(side) - (side - 1) / 2) * UM_PER_PX for side in (width, height))
        image = np.full(self.shape, settings.background)
        reach_um = settings.diameter_um / 2 + 5 * EDGE_UM
        for x, y in self.centres_um:
            columns, rows = np.abs(x_um - x) < reach_um, np.abs(y_um - y) < reach_um
            outside_um = np.hypot(x_um[columns] - x, y_um[rows, None] - y) - settings.diameter_um / 2
            image[np.ix_(rows, columns)] += random.lognormal(0, 0.2) * (1 - np.tanh(outside_um / EDGE_UM)) / 2
        self.image = self.fluorescence = (settings.brightness * image).astype(np.float32)
