"""The event pixel (docs/virtual-rig.md): photoreceptor, noise, leak, two thresholds and a refractory time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.virtual import pixel_kernels as kernels
from evrig.instruments.virtual.pixel_kernels import EXCESS, LEAK, LEVEL, OFF, ON, UNTIL_RESET_S
from evrig.instruments.virtual.pixel_physics import Crossings, PixelPhysics
from evrig.instruments.virtual.specimens import Grid
from evrig.recordings.metadata import Region

DARK_ELECTRONS_PER_S = 1e4
LEAK_THRESHOLD = 0.122  # leak rates are stated for this threshold; the slope is the same at any other
MAX_EVENTS_AT_ONCE = 2**23
# An image at the start and at the end, and the uW/mm2 of its unit at each step's end.
Light = tuple[Grid, Grid, NDArray[Any]]


class Pixels:
    def __init__(
        self,
        shape: tuple[int, int],
        physics: PixelPhysics,
        electrons_per_uw_mm2: float,
        random: np.random.Generator,
    ) -> None:
        self._physics = physics
        self._random = random
        self._electrons_per_uw_mm2 = electrons_per_uw_mm2
        self._dark_uw_mm2 = DARK_ELECTRONS_PER_S / electrons_per_uw_mm2
        self.state = np.zeros((kernels.STATE_PLANES, *shape), np.float32)
        self._mismatch = np.exp(physics.mismatch * random.standard_normal((2, *shape), np.float32))
        self.state[LEAK] = physics.leak_hz * LEAK_THRESHOLD * 10 ** (0.1 * random.standard_normal(shape))
        reset_hz = physics.reset_noise_hz
        self.state[UNTIL_RESET_S] = random.exponential(1 / reset_hz, shape) if reset_hz else kernels.NEVER_S
        self._normal = random.standard_normal(kernels.NOISE_TABLE + kernels.PIECE, np.float32)
        self._normal -= self._normal.mean()  # a slow pixel sums thousands of draws
        self._found = np.empty(MAX_EVENTS_AT_ONCE, np.float32), np.empty(MAX_EVENTS_AT_ONCE, np.int32)
        self.overflows = 0

    def set_threshold(self, nominal: float) -> None:
        self.state[ON] = nominal * self._physics.contrast_scale * self._mismatch[0]
        self.state[OFF] = nominal * self._physics.contrast_scale * self._physics.off_scale * self._mismatch[1]
        self.state[EXCESS] = self.state[ON] * self._random.random(self.state[ON].shape, np.float32)

    def settle(self, region: Region, uw_mm2: Grid) -> None:
        """As if this light had shone for long, with darkness around it."""
        level = self.state[LEVEL]
        level[:] = np.log(self._dark_uw_mm2)
        lit = np.log(uw_mm2 + self._dark_uw_mm2)
        level[region.slices] = lit + self._physics.noise * self._random.standard_normal(lit.shape, np.float32)

    def follow(self, region: Region, step_s: float, light: Light, glow: Light | None = None) -> Crossings:
        """Step the region's pixels under the sum of two lights. The others lie in darkness.

        The result holds until the next call.
        """
        steps, nothing = len(light[2]), np.empty((0, 0), np.float32)
        images, weights = [nothing] * 4, np.zeros((steps, 4), np.float32)
        late = np.arange(1, steps + 1) / steps
        for place, (first, last, uw_mm2) in zip((0, 2), filter(None, (light, glow)), strict=False):
            if first is last or steps == 1:  # steady weights spare the kernel most of its work
                images[place], weights[:, place] = last, uw_mm2
            else:
                images[place], weights[:, place] = first, (1 - late) * uw_mm2
                images[place + 1], weights[:, place + 1] = last, late * uw_mm2
        constants = self._constants(step_s)
        lit_seed, dark_seed = self._random.bit_generator.random_raw(2)
        count = kernels.follow(
            self.state, region.x, region.y, tuple(images), weights, constants, self._normal, lit_seed, self._found
        )  # fmt: skip
        count = kernels.drift(
            self.state, tuple(region), np.float32(steps * step_s), constants.reset_hz, dark_seed, self._found, count
        )  # fmt: skip
        self.overflows += count >= MAX_EVENTS_AT_ONCE
        return self._found[0][:count], self._found[1][:count]

    def _constants(self, step_s: float) -> kernels.Constants:
        physics, f32 = self._physics, np.float32
        photon_variance = np.pi * physics.max_bandwidth_hz / self._electrons_per_uw_mm2
        return kernels.Constants(
            step_s=f32(step_s),
            most_cycles=f32(2 * np.pi * physics.max_bandwidth_hz * step_s),
            half_bandwidth_uw_mm2=f32(physics.half_bandwidth_electrons_per_s / self._electrons_per_uw_mm2),
            dark_uw_mm2=f32(self._dark_uw_mm2),
            variance=f32(physics.noise**2),
            photon_variance=f32(photon_variance if physics.noise else 0),
            refractory_s=f32(physics.refractory_s),
            reset_hz=f32(physics.reset_noise_hz),
        )
