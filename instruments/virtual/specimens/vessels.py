"""A branching network of capillaries: bright plasma, and dark red cells that move with a pulse."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings
from evrig.instruments.waveforms import Array

UM_PER_PX = 0.5
EDGE_UM = 0.7  # the optics' blur
TRAIN_UM, TRAIN_STEP_UM = 4000, 0.1  # each branch's cells come round again after this length
KEYFRAME_UM = 1.2  # how far the fastest cell moves between two drawings
OVERTONE = 0.3  # of the pulse; it makes the rise steeper than the fall


class VesselsSettings(SpecimenSettings):
    speed_mm_s: float = Field(1.5, ge=-20, le=20, description="Mean, in the trunk; below 0 it drains")
    generations: int = Field(3, ge=1, le=5, description="1 is one vessel, and each further one forks")
    length_um: float = Field(60, ge=20, le=300, description="Of a branch, about")
    diameter_um: float = Field(5, ge=3, le=12)
    spacing_um: float = Field(15, ge=9, le=200, description="Mean, from one cell to the next")
    pulse_hz: float = Field(6, gt=0, le=20)
    pulsatility: float = Field(0.15, ge=0, le=0.7, description="The pulse's amplitude over the mean speed")
    stall_s: tuple[float, float] = Field((0, 0), description="The last branch stands still between these")
    brightness: NonNegativeFloat = 30
    background: float = Field(0.15, ge=0, le=1, description="The tissue's glow, as a share of the plasma's")

    def build(self, random: np.random.Generator) -> Specimen:
        return Vessels(self, random)


@dataclass(frozen=True)
class Branch:
    points_um: Array  # x, y from the grid's middle, from the trunk outwards and evenly spaced
    speed_mm_s: float
    cells_um: Array  # their middles along the train


class Vessels(Specimen):
    bleaching_dose_mj_mm2 = 50_000

    def __init__(self, settings: VesselsSettings, random: np.random.Generator) -> None:
        self.settings = settings
        grown = _grow(settings, random, np.zeros(2), random.uniform(-0.6, 0.6), settings.speed_mm_s, 1)
        everywhere = np.vstack([branch.points_um for branch in grown])
        middle_um = (everywhere.min(axis=0) + everywhere.max(axis=0)) / 2
        self.branches = [Branch(b.points_um - middle_um, b.speed_mm_s, b.cells_um) for b in grown]
        width, height = ((np.ptp(everywhere, axis=0) + 4 * settings.diameter_um) / UM_PER_PX).astype(int)
        self.shape, self.um_per_px = (int(height), int(width)), UM_PER_PX
        fastest_um_s = 1000 * abs(settings.speed_mm_s) * (1 + settings.pulsatility)
        self.keyframe_s = min(KEYFRAME_UM / max(fastest_um_s, 1), 0.004)
        self.step_s = min(self.step_s, self.keyframe_s)
        self._trains = np.array([_train(branch.cells_um, random) for branch in self.branches])
        self._lay_out()

    def _lay_out(self) -> None:
        """Each point of plasma belongs to the nearest centre line."""
        from scipy.spatial import KDTree

        settings, radius_um = self.settings, self.settings.diameter_um / 2
        places_um = (np.indices(self.shape).reshape(2, -1).T - (np.array(self.shape) - 1) / 2) * UM_PER_PX
        tree = KDTree(np.vstack([branch.points_um for branch in self.branches]))
        off_um, nearest = tree.query(places_um[:, ::-1], distance_upper_bound=radius_um + 4 * EDGE_UM)
        self._inside = np.flatnonzero(np.isfinite(off_um))
        off_um, nearest = off_um[self._inside], nearest[self._inside]
        counts = [len(branch.points_um) for branch in self.branches]
        self._branch = np.repeat(np.arange(len(counts)), counts)[nearest]
        along = np.concatenate([np.arange(count) for count in counts])[nearest]
        self._along_um = along * TRAIN_STEP_UM + 1.5 * (off_um / radius_um) ** 2  # cells are cups
        plasma = settings.brightness * (1 - np.tanh((off_um - radius_um) / EDGE_UM)) / 2
        self._shadow = 0.85 * plasma / (1 + (off_um / radius_um) ** 6)
        self._without_cells = np.full(self.shape, settings.brightness * settings.background, np.float32)
        self._without_cells.flat[self._inside] += plasma

    def travelled_um(self, time_s: float) -> Array:
        """By the cells of each branch."""
        stall_from_s, stall_to_s = self.settings.stall_s
        seconds = np.full(len(self.branches), self._beat_s(time_s))
        stalled_until_s = min(max(time_s, stall_from_s), max(stall_to_s, stall_from_s))
        seconds[-1] -= self._beat_s(stalled_until_s) - self._beat_s(stall_from_s)
        return 1000 * seconds * [branch.speed_mm_s for branch in self.branches]

    def _beat_s(self, time_s: float) -> float:
        """The integral of the speed over its mean."""
        turn = 2 * np.pi * self.settings.pulse_hz
        swing = np.cos(turn * time_s) + OVERTONE / 2 * np.cos(2 * turn * time_s)
        return float(time_s - self.settings.pulsatility * swing / turn)

    def emission(self, time_s: float, lit: Grid) -> Grid:
        places = (self._along_um - self.travelled_um(time_s)[self._branch]) / TRAIN_STEP_UM
        cover = self._trains[self._branch, np.rint(places).astype(int) % self._trains.shape[1]]
        image = self._without_cells.copy()
        image.reshape(-1)[self._inside] -= self._shadow * cover
        image *= lit
        return image


def _grow(
    settings: VesselsSettings,
    random: np.random.Generator,
    start_um: Array,
    heading: float,
    speed_mm_s: float,
    generation: int,
) -> list[Branch]:
    along_um = np.arange(0, settings.length_um * random.uniform(0.85, 1.15), TRAIN_STEP_UM)
    bends = random.uniform(0.1, 0.3) * np.sin(along_um / random.uniform(10, 20) + random.uniform(0, 7))
    steps_um = TRAIN_STEP_UM * np.column_stack([np.cos(heading + bends), np.sin(heading + bends)])
    points_um = start_um + steps_um.cumsum(axis=0)
    cells_um = np.cumsum(8 + random.gamma(2, (settings.spacing_um - 8) / 2, TRAIN_UM // 8))
    branches = [Branch(points_um, speed_mm_s, cells_um[cells_um < TRAIN_UM - 5])]
    if generation < settings.generations:
        share = random.uniform(0.3, 0.7)
        for side, part in ((-1, share), (1, 1 - share)):
            turned = heading + side * random.uniform(0.65, 0.85) / generation**0.8
            branches += _grow(settings, random, points_um[-1], turned, speed_mm_s * part, generation + 1)
    return branches


def _train(cells_um: Array, random: np.random.Generator) -> Grid:
    """How much of the vessel a cell fills, along its length."""
    along_um = np.arange(0, TRAIN_UM, TRAIN_STEP_UM)
    nearest = np.searchsorted((cells_um[1:] + cells_um[:-1]) / 2, along_um)
    outside_um = np.abs(along_um - cells_um[nearest]) - random.uniform(2.2, 3, len(cells_um))[nearest]
    return ((1 - np.tanh(outside_um / EDGE_UM)) / 2).astype(np.float32)
