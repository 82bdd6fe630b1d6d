"""A resolution target: groups of bars, upright and lying, from coarse to finer than the event pixels."""

from typing import NamedTuple

import numpy as np

from evrig.instruments.virtual.specimens import Specimen
from evrig.instruments.virtual.specimens.still import UM_PER_PX, LampSettings, UnderLamp

BARS = 4
PERIODS_UM = 4 * 2 ** (-np.arange(8) / 3)
BACKGROUND = 0.25


class Group(NamedTuple):
    x_um: float  # of its middle, from the target's
    y_um: float
    period_um: float
    upright: bool


class TargetSettings(LampSettings):
    def build(self, random: np.random.Generator) -> Specimen:
        return Target(self, random)


class Target(UnderLamp):
    def __init__(self, settings: TargetSettings, random: np.random.Generator) -> None:
        places_um = settings.places_um()
        pattern = np.full((len(places_um), len(places_um)), BACKGROUND)
        self.groups: list[Group] = []

        def covered(centres_um: np.ndarray, width_um: float) -> np.ndarray:
            inside_um = width_um / 2 - np.abs(places_um - centres_um[:, None])
            return np.clip(inside_um / UM_PER_PX + 0.5, 0, 1).sum(axis=0)

        # The finest that fit, two to a row.
        pitches_um = (BARS + 1) * PERIODS_UM[::-1] + 1
        fitting = (np.cumsum(pitches_um) < settings.size_um) & (2 * pitches_um < settings.size_um)
        bottom_um = pitches_um[fitting].sum() / 2
        for period_um, pitch_um in zip(PERIODS_UM[::-1][fitting], pitches_um[fitting], strict=True):
            for upright in (True, False):
                x_um = (0.5 - upright) * (pitch_um + 2) + random.uniform(-0.5, 0.5)
                y_um = bottom_um - pitch_um / 2
                across_um, along_um = (x_um, y_um) if upright else (y_um, x_um)
                bars = covered(across_um + period_um * (np.arange(BARS) - (BARS - 1) / 2), period_um / 2)
                block = np.outer(covered(np.array([along_um]), (BARS - 0.5) * period_um), bars)
                pattern += (1 - BACKGROUND) * (block if upright else block.T)
                self.groups.append(Group(x_um, y_um, period_um, upright))
            bottom_um -= pitch_um
        super().__init__(settings, pattern, BACKGROUND)
