"""What lies on the virtual stage. A specimen knows its truth, which tests may read and analyses may not."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.parameters import Parameters, parse
from evrig.recordings.registry import Registry

Grid = NDArray[np.float32]
SPECIMENS = Registry(
    "specimen",
    "evrig.specimens",
    {
        "organoid": f"{__name__}.organoid:OrganoidSettings",
        "opsin-organoid": f"{__name__}.opsin_organoid:OpsinOrganoidSettings",
        "pollen": f"{__name__}.pollen:PollenSettings",
        "culture": f"{__name__}.culture:CultureSettings",
        "cortex": f"{__name__}.cortex:CortexSettings",
        "voltage": f"{__name__}.voltage:VoltageSettings",
        "movie": f"{__name__}.movie:MovieSettings",
        "slide": f"{__name__}.slide:SlideSettings",
        "target": f"{__name__}.target:TargetSettings",
        "tissue": f"{__name__}.tissue:TissueSettings",
        "hologram": f"{__name__}.hologram:HologramSettings",
        "beads": f"{__name__}.beads:BeadsSettings",
        "vessels": f"{__name__}.vessels:VesselsSettings",
    },
)


class Specimen(ABC):
    """Brightness on a grid whose centre lies on the optical axis when the stage is at zero. Outside it is dark."""

    shape: tuple[int, int]
    um_per_px: float
    keyframe_s = np.inf  # how often it is drawn; brightness is interpolated in between
    step_s = 200e-6  # of the event pixels that look at it
    bleaching_dose_mj_mm2 = np.inf  # dims it by a factor of e
    dose_mj_mm2 = 0.0

    @abstractmethod
    def emission(self, time_s: float, lit: Grid) -> Grid:
        """Light given off for each unit of excitation. `lit` is the share of the LED's light that each point gets.

        With the shipped optics, 1 makes 0.1 uW/mm2 on the event sensor for each mW/mm2 of excitation.
        `time_s` is the bench's and never falls. The result must not be changed later.
        """

    def glow(self, time_s: float) -> Grid | None:
        """Light given off under a lamp that bypasses the LED and the projector: emission times its mW/mm2."""
        return None

    def absorb(self, start_s: float, stop_s: float, dose_mj_mm2: float, lit: Grid) -> None:
        """Called for each stretch of time in turn, before `emission(stop_s)`."""
        self.dose_mj_mm2 += dose_mj_mm2

    @property
    def unbleached(self) -> float:
        return float(np.exp(-self.dose_mj_mm2 / self.bleaching_dose_mj_mm2))


class Picture(Specimen):
    """It neither changes, bleaches nor scatters, so the cameras can apply the light on their own pixels.

    That spares a moving stage the drawing of the projector's pattern at every place.
    """

    fluorescence: Grid | None = None  # the emission under even light

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return np.zeros(self.shape, np.float32) if self.fluorescence is None else self.fluorescence * lit


class SpecimenSettings(Parameters):
    kind: str = "pollen"

    @abstractmethod
    def build(self, random: np.random.Generator) -> Specimen: ...


def specimen_settings(table: Mapping[str, Any]) -> SpecimenSettings:
    return parse(SPECIMENS.load(str(table.get("kind", "pollen"))), table, "specimen")
