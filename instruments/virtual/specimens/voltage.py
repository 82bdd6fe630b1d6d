"""Neurons with a bright voltage indicator. The event pixels need much light to follow its spikes."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Specimen
from evrig.instruments.virtual.specimens.neurons import Neurons, NeuronSettings


class VoltageSettings(NeuronSettings):
    width_um: float = Field(80, ge=30, le=1000)
    height_um: float = Field(60, ge=30, le=1000)
    cells: int = Field(4, ge=0, le=1000)
    dff: tuple[NonNegativeFloat, NonNegativeFloat] = (0.25, 0.4)
    firing_hz: float = Field(6, gt=0, le=100)
    least_size: float = Field(0.85, gt=0, le=1)
    rise_s: PositiveFloat = 0.0005
    decay_s: PositiveFloat = 0.003
    brightness: NonNegativeFloat = 10

    def build(self, random: np.random.Generator) -> Specimen:
        neurons = Neurons(self, random)
        neurons.keyframe_s, neurons.step_s = 500e-6, 125e-6
        return neurons
