"""What a rig file may say of the event pixel, and what pixels put out."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.recordings.parameters import Parameters

Crossings = tuple[NDArray[np.float32], NDArray[np.int32]]  # seconds from the start; 2 x pixel index + ON


class PixelPhysics(Parameters):
    max_bandwidth_hz: PositiveFloat = 3000
    half_bandwidth_electrons_per_s: NonNegativeFloat = 8.5e8
    noise: NonNegativeFloat = Field(0.015, description="S.d. of the photoreceptor's noise, in ln units")
    mismatch: NonNegativeFloat = Field(0.15, description="Relative spread of the thresholds")
    leak_hz: NonNegativeFloat = Field(0.1, description="In darkness; as much again for each uW/mm2")
    refractory_s: NonNegativeFloat = 100e-6
    contrast_scale: PositiveFloat = Field(1, description="True threshold over the nominal one")
    off_scale: PositiveFloat = Field(1, description="OFF threshold over ON threshold")
    reset_noise_hz: NonNegativeFloat = Field(0, description="Random events that reset their pixel")
