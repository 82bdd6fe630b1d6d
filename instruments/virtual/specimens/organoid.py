"""Neurons inside an organoid, under a steady lamp. The tissue above them scatters light, going in and coming out."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings

UM_PER_PX = 1.0
SCATTERING_LENGTH_UM = 60.0
HALO_PER_DEPTH = 0.22  # the halo's s.d. over the depth
SOMA_BRIGHTNESS, NEUROPIL_BRIGHTNESS = 14.0, 2.0  # a soma gives the event sensor about 0.5 uW/mm2
RADII_UM = 5.5, 7.5
CLOSEST_UM = 19.0
CLUSTER_UM = 45.0  # cells are dense this near the middle, and sparse further out


class OrganoidSettings(SpecimenSettings):
    width_um: float = Field(470, ge=40, le=1000)
    height_um: float = Field(360, ge=40, le=1000)
    cells: int = Field(24, ge=0, le=500, description="As many as fit")
    depth_um: float = Field(60, ge=0, le=200, description="At 0, nothing is scattered")
    lamp_mw_mm2: NonNegativeFloat = Field(0.45, description="Steady light that bypasses the DMD")
    bleaching_dose_mj_mm2: PositiveFloat = 5000

    def build(self, random: np.random.Generator) -> Specimen:
        return Organoid(self, random)


@dataclass(frozen=True)
class Cell:
    x_um: float  # from the middle
    y_um: float
    radius_um: float
    box: tuple[slice, slice]  # holds it and its halo
    soma: Grid  # its brightness within the box


class Organoid(Specimen):
    """Its cells hold GFP, so that only the light changes their brightness."""

    um_per_px = UM_PER_PX
    step_s = 0.002  # the light is dim, so the pixels are slow

    def __init__(self, settings: OrganoidSettings, random: np.random.Generator) -> None:
        self.shape = round(settings.height_um / UM_PER_PX), round(settings.width_um / UM_PER_PX)
        self.scattered_share = float(-np.expm1(-settings.depth_um / SCATTERING_LENGTH_UM))
        self.halo_um = HALO_PER_DEPTH * settings.depth_um
        self.lamp_mw_mm2 = settings.lamp_mw_mm2
        self.bleaching_dose_mj_mm2 = settings.bleaching_dose_mj_mm2
        self.cells = [self._cell(x_um, y_um, random) for x_um, y_um in _places_um(settings, random)]
        texture = _blurred(random.standard_normal(self.shape, np.float32), 3, cv2.BORDER_REFLECT)
        self.fluorophore: Grid = NEUROPIL_BRIGHTNESS * np.exp(0.15 * texture / texture.std())
        for cell in self.cells:
            self.fluorophore[cell.box] += cell.soma
        self._glow = self.lamp_mw_mm2 * self.scatter(self.fluorophore)
        self._response: tuple[Grid, Grid, Grid] | None = None

    def scatter(self, light: Grid) -> Grid:
        halo = _blurred(light, self.halo_um / UM_PER_PX, cv2.BORDER_REPLICATE)
        return light + self.scattered_share * (halo - light)

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return self._respond(lit)[1]

    def glow(self, time_s: float) -> Grid:
        return self._glow

    def _respond(self, lit: Grid) -> tuple[Grid, Grid]:
        """The light that reaches the cells, and the light that comes back."""
        if self._response is None or self._response[0] is not lit:
            reaching = self.scatter(lit)
            self._response = lit, reaching, self.scatter(self.fluorophore * reaching)
        return self._response[1:]

    def _cell(self, x_um: float, y_um: float, random: np.random.Generator) -> Cell:
        radius_um = random.uniform(*RADII_UM)
        reach_um = radius_um + 3 * self.halo_um + 3
        axes_um = [(np.arange(size) - (size - 1) / 2) * UM_PER_PX for size in self.shape]
        from_y_um, from_x_um = axes_um[0] - y_um, axes_um[1] - x_um
        rows, columns = (
            slice(*np.searchsorted(away_um, [-reach_um, reach_um])) for away_um in (from_y_um, from_x_um)
        )
        body = 0.5 - 0.5 * np.tanh(np.hypot(from_x_um[columns], from_y_um[rows, None]) - radius_um)
        brightness = (
            SOMA_BRIGHTNESS * random.uniform(0.85, 1.15) * (0.6 if np.hypot(x_um, y_um) > CLUSTER_UM else 1)
        )
        return Cell(x_um, y_um, radius_um, (rows, columns), (brightness * body).astype(np.float32))


def _blurred(image: Grid, sigma_px: float, border: int) -> Grid:
    side = 2 * round(4 * sigma_px) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma_px, borderType=border), np.float32)


def _places_um(settings: OrganoidSettings, random: np.random.Generator) -> list[tuple[float, float]]:
    half_um = np.array([settings.width_um, settings.height_um]) / 2 - 2 * RADII_UM[1]
    places: list[tuple[float, float]] = []
    for attempt in range(100 * settings.cells):
        x_um, y_um = random.uniform(-1, 1, 2) * (
            np.minimum(half_um, CLUSTER_UM * 0.7) if attempt < 20 else half_um
        )
        if len(places) < settings.cells and all(np.hypot(x_um - x, y_um - y) > CLOSEST_UM for x, y in places):
            places.append((x_um, y_um))
    return places
