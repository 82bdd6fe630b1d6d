"""What the specimens for super-resolution share: a fine picture that only the stage moves."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from evrig.instruments.virtual.specimens import Grid, Picture, SpecimenSettings

UM_PER_PX = 0.22  # a third of an event pixel, with the shipped optics


class StillSettings(SpecimenSettings):
    size_um: float = Field(150, ge=20, le=1000, description="Of the patterned part")

    def places_um(self) -> NDArray[np.float64]:
        side = round(self.size_um / UM_PER_PX)
        return (np.arange(side) - (side - 1) / 2) * UM_PER_PX


class LampSettings(StillSettings):
    field_um: tuple[float, float] = Field((460, 360), description="Width and height of what the lamp lights")
    lamp_mw_mm2: NonNegativeFloat = 24


class UnderLamp(Picture):
    """Seen in the light that passes through it, so that the LED plays no part."""

    step_s = 1e-3
    um_per_px = UM_PER_PX

    def __init__(self, settings: LampSettings, pattern: NDArray[np.floating], background: float) -> None:
        field = np.clip(settings.field_um[::-1], 0, 2000) / UM_PER_PX
        self.margins = np.maximum(np.ceil((field - pattern.shape) / 2), 0).astype(int)
        image = np.pad(pattern, self.margins[:, None], constant_values=background)
        self.image = (settings.lamp_mw_mm2 * image).astype(np.float32)
        self.shape = self.image.shape

    def glow(self, time_s: float) -> Grid:
        return self.image
