"""Cultured neurons with GCaMP6s: somata and dendrites that fire alone and in bursts, and bleach."""

import numpy as np

from evrig.instruments.virtual.specimens import Specimen
from evrig.instruments.virtual.specimens.neurons import Neurons, NeuronSettings


class CultureSettings(NeuronSettings):
    def build(self, random: np.random.Generator) -> Specimen:
        return Neurons(self, random)
