"""A round, fluorescent section: cell walls, grainy nuclei and fibres."""

import numpy as np
from pydantic import NonNegativeFloat

from evrig.instruments.virtual.specimens import Picture, Specimen
from evrig.instruments.virtual.specimens.still import UM_PER_PX, StillSettings

CELL_UM = 11


class TissueSettings(StillSettings):
    brightness: NonNegativeFloat = 8

    def build(self, random: np.random.Generator) -> Specimen:
        return Tissue(self, random)


class Tissue(Picture):
    step_s = 1e-3
    um_per_px = UM_PER_PX

    def __init__(self, settings: TissueSettings, random: np.random.Generator) -> None:
        from scipy import ndimage, spatial

        points_um = np.dstack(np.meshgrid(settings.places_um(), settings.places_um()))
        self.shape = points_um.shape[:2]

        def grain(size_um: float | tuple[float, float]) -> np.ndarray:
            noise = ndimage.gaussian_filter(random.normal(size=self.shape), np.divide(size_um, UM_PER_PX))
            return noise / noise.std()

        nuclei_um = (
            random.uniform(-0.5, 0.5, (int((settings.size_um / CELL_UM) ** 2) + 2, 2)) * settings.size_um
        )
        bent_um = points_um + 0.6 * np.dstack([grain(2), grain(2)])
        nearest_um, next_um = np.moveaxis(spatial.KDTree(nuclei_um).query(bent_um, 2)[0], -1, 0)
        walls = np.exp(-(((next_um - nearest_um) / 0.6) ** 2))
        nuclei = (0.5 - 0.5 * np.tanh((nearest_um - 2.3) / 0.25)) * np.exp(0.3 * grain(0.25))
        fibres = np.exp(0.5 * grain((0.25, 1.0)))
        section = 0.5 - 0.5 * np.tanh(np.linalg.norm(points_um, axis=-1) - settings.size_um / 2 + 4)
        stain = 0.2 + 0.45 * walls + 0.5 * nuclei + 0.12 * fibres
        self.image = self.fluorescence = (settings.brightness * section * stain).astype(np.float32)
