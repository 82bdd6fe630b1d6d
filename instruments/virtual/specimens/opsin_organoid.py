"""An organoid whose cells fire when they are lit, drive each other, and show their calcium."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen
from evrig.instruments.virtual.specimens.organoid import Organoid, OrganoidSettings

MEMBRANE_S = 0.15
REFRACTORY_S = 0.25
SYNAPSE_S = 0.04
RISE_S, DECAY_S = 0.03, 0.3
SEEN_DFF = 1e-3  # a fainter cell is not drawn


class OpsinOrganoidSettings(OrganoidSettings):
    width_um: float = Field(150, ge=40, le=1000)
    height_um: float = Field(120, ge=40, le=1000)
    cells: int = Field(8, ge=0, le=500, description="As many as fit")
    firing_dose_mj_mm2: PositiveFloat = Field(0.011, description="Of the LED's light, given at once")
    connected_share: float = Field(0.4, ge=0, le=1, description="Of the cells, which each drive one other")
    spontaneous_hz: NonNegativeFloat = Field(0.25, description="Of each cell")
    dff: PositiveFloat = Field(1.0, description="Of a soma after one burst, before scattering")

    def build(self, random: np.random.Generator) -> Specimen:
        return OpsinOrganoid(self, random)


class OpsinOrganoid(Organoid):
    keyframe_s = 0.025

    def __init__(self, settings: OpsinOrganoidSettings, random: np.random.Generator) -> None:
        super().__init__(settings, random)
        self._settings = settings
        count = len(self.cells)
        # A cell drives only one with a higher number, so that activity never goes round for ever.
        self.drives = {
            cell: int(random.integers(cell + 1, count))
            for cell in range(count - 1)
            if random.random() < settings.connected_share
        }
        self.spikes: list[tuple[float, int, str]] = []  # time, cell, and cause
        self._random = random
        self._seen = [self.scatter(cell.soma) for cell in self.cells]
        self._charge_mj_mm2 = np.zeros(count)
        self._fired_s = np.full(count, -np.inf)
        self._driven_s = np.full(count, np.inf)
        self._spontaneous_s = self._waits_s(count)

    def absorb(self, start_s: float, stop_s: float, dose_mj_mm2: float, lit: Grid) -> None:
        super().absorb(start_s, stop_s, dose_mj_mm2, lit)
        self._charge_mj_mm2 *= np.exp((start_s - stop_s) / MEMBRANE_S)
        if dose_mj_mm2:
            self._charge_mj_mm2 += dose_mj_mm2 * self._shares(lit)
        for cell in range(len(self.cells)):
            if self._spontaneous_s[cell] <= stop_s:
                self._spontaneous_s[cell] = stop_s + self._waits_s(1)[0]
                self._fire(cell, stop_s, "spontaneous")
            if self._driven_s[cell] <= stop_s:
                self._driven_s[cell] = np.inf
                self._fire(cell, stop_s, "synapse")
            if self._charge_mj_mm2[cell] >= self._settings.firing_dose_mj_mm2:
                self._charge_mj_mm2[cell] = 0
                self._fire(cell, stop_s, "light")

    def dffs(self, time_s: float) -> np.ndarray:
        levels = np.zeros(len(self.cells))
        for fired_s, cell, _ in reversed(self.spikes):
            if (since_s := time_s - fired_s) > 10 * DECAY_S:
                break
            levels[cell] += np.exp(-since_s / DECAY_S) - np.exp(-since_s / RISE_S)
        return self._settings.dff * levels / 0.7  # the difference of the two exponentials peaks at 0.7

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return self._with_calcium(super().emission(time_s, lit), self.dffs(time_s) * self._shares(lit))

    def glow(self, time_s: float) -> Grid:
        return self._with_calcium(super().glow(time_s), self.dffs(time_s) * self.lamp_mw_mm2)

    def _with_calcium(self, resting: Grid, gains: np.ndarray) -> Grid:
        image = resting.copy()
        for cell in np.flatnonzero(gains > SEEN_DFF):
            image[self.cells[cell].box] += float(gains[cell]) * self._seen[cell]
        return image

    def _shares(self, lit: Grid) -> np.ndarray:
        """Of the LED's light, that each soma gets."""
        reaching = self._respond(lit)[0]
        return np.array([(reaching[cell.box] * cell.soma).sum() / cell.soma.sum() for cell in self.cells])

    def _fire(self, cell: int, time_s: float, cause: str) -> None:
        if time_s - self._fired_s[cell] >= REFRACTORY_S:
            self._fired_s[cell] = time_s
            self.spikes.append((time_s, cell, cause))
            if cell in self.drives:
                self._driven_s[self.drives[cell]] = time_s + SYNAPSE_S

    def _waits_s(self, count: int) -> np.ndarray:
        rate_hz = self._settings.spontaneous_hz
        return self._random.exponential(1 / rate_hz, count) if rate_hz else np.full(count, np.inf)
