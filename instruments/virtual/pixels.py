"""The event pixel (docs/virtual-rig.md): photoreceptor, noise, leak, two thresholds and a refractory time."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid
from evrig.recordings.metadata import Region
from evrig.recordings.parameters import Parameters

DARK_ELECTRONS_PER_S = 1e4
LEAK_THRESHOLD = 0.122  # leak rates are stated for this threshold; the slope is the same at any other
NOISE_TABLE = 2**21
PIXEL_STEPS_AT_ONCE = 2**17  # stays in the processor's cache
MAX_EVENTS_AT_ONCE = 2**23
LEVEL, NOISE, EXCESS, BLIND_S, ON, OFF, LEAK = range(7)  # planes of the state; EXCESS is level less reference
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
        self.state = np.zeros((7, *shape), np.float32)
        self._mismatch = np.exp(physics.mismatch * random.standard_normal((2, *shape), np.float32))
        self.state[LEAK] = physics.leak_hz * LEAK_THRESHOLD * 10 ** (0.1 * random.standard_normal(shape))
        self._normal = random.standard_normal(NOISE_TABLE + shape[1], np.float32)
        self._times_s = np.empty(MAX_EVENTS_AT_ONCE, np.float32)
        self._codes = np.empty(MAX_EVENTS_AT_ONCE, np.int32)
        self.overflows = 0

    def set_threshold(self, nominal: float) -> None:
        self.state[ON] = nominal * self._physics.contrast_scale * self._mismatch[0]
        self.state[OFF] = nominal * self._physics.contrast_scale * self._physics.off_scale * self._mismatch[1]
        self.state[EXCESS] = self.state[ON] * self._random.random(self.state[ON].shape, np.float32)

    def settle(self, region: Region, uw_mm2: Grid) -> None:
        """As if this light had shone for long, with darkness around it."""
        self.state[LEVEL] = np.log(DARK_ELECTRONS_PER_S)
        self.state[LEVEL][region.slices] = np.log(uw_mm2 * self._electrons_per_uw_mm2 + DARK_ELECTRONS_PER_S)

    def follow(
        self,
        region: Region,
        first: Grid,
        last: Grid,
        uw_mm2: NDArray[Any],
        step_s: float,
        first_glow: Grid | None = None,
        last_glow: Grid | None = None,
    ) -> Crossings:
        """Step the region's pixels. Their light goes from `first` to `last`, times `uw_mm2` at each step's end.

        A glow, in uW/mm2, is added to that.
        """
        late = np.arange(1, len(uw_mm2) + 1) / len(uw_mm2)
        weights = (np.array([1 - late, late]) * uw_mm2 * self._electrons_per_uw_mm2).astype(np.float32)
        glow_weights = (np.array([1 - late, late]) * self._electrons_per_uw_mm2).astype(np.float32)
        physics, count = self._physics, 0
        constants = np.array(
            [
                2 * np.pi * physics.max_bandwidth_hz * step_s,
                physics.half_bandwidth_electrons_per_s,
                physics.noise,
                1 / self._electrons_per_uw_mm2,
                step_s,
                physics.refractory_s,
            ],
            np.float32,
        )
        rows = max(PIXEL_STEPS_AT_ONCE // (len(uw_mm2) * max(region.width, 1)), 1)
        for top in range(0, region.height if region.width else 0, rows):
            rates = _rates(first[top : top + rows], last[top : top + rows], weights)
            if first_glow is not None and last_glow is not None:
                rates += _rates(first_glow[top : top + rows], last_glow[top : top + rows], glow_weights)
                rates -= DARK_ELECTRONS_PER_S
            draws = self._random.integers(NOISE_TABLE, size=rates.shape[:2])
            count = _step(
                self.state, region.x, region.y + top, rates, np.log(rates), self._normal, draws, constants,
                self._times_s, self._codes, count,
            )  # fmt: skip
        return self._crossings(count)

    def drift_outside(self, region: Region, seconds: float) -> Crossings:
        """Pixels in darkness are too slow for noise to fire them; they only leak."""
        return self._crossings(_leak(self.state, *region, seconds, self._times_s, self._codes))

    def reset(self, pixels: NDArray[Any]) -> None:
        self.state[EXCESS].flat[pixels] = 0

    def _crossings(self, count: int) -> Crossings:
        self.overflows += count >= MAX_EVENTS_AT_ONCE
        return self._times_s[:count].copy(), self._codes[:count].copy()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _rates(first: Any, last: Any, weights: Any) -> Any:
    """Photoelectrons per second, by row, step and column."""
    rates = np.empty((first.shape[0], weights.shape[1], first.shape[1]), np.float32)
    dark = np.float32(DARK_ELECTRONS_PER_S)
    for row in range(first.shape[0]):
        for step in range(weights.shape[1]):
            early, late = weights[0, step], weights[1, step]
            for column in range(first.shape[1]):
                rates[row, step, column] = early * first[row, column] + late * last[row, column] + dark
    return rates


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _step(
    state: Any, left: int, top: int, rates: Any, levels: Any, normal: Any, draws: Any, constants: Any,
    times_s: Any, codes: Any, count: int,
) -> int:  # fmt: skip
    most_cycles, half_rate, noise_sd, uw_mm2_per_rate, step_s, refractory_s = constants
    width, one, half = rates.shape[2], np.float32(1), np.float32(0.5)
    change = np.empty(width, np.float32)
    for row in range(rates.shape[0]):
        y, right = top + row, left + width
        level, noise, excess = (
            state[LEVEL, y, left:right],
            state[NOISE, y, left:right],
            state[EXCESS, y, left:right],
        )
        blind_s, leak = state[BLIND_S, y, left:right], state[LEAK, y, left:right]
        on, off = state[ON, y, left:right], state[OFF, y, left:right]
        for step in range(rates.shape[1]):
            rate, target, kick = rates[row, step], levels[row, step], normal[draws[row, step] :]
            for x in range(width):
                cycles = most_cycles * rate[x] / (rate[x] + half_rate)
                grown = cycles * (one + cycles * half * (one + cycles * np.float32(1 / 3)))
                gain = grown / (one + grown)  # 1 - exp(-cycles), in a form that vectorizes
                variance = noise_sd * noise_sd
                if noise_sd > 0:
                    variance = max(variance, half * cycles / (step_s * rate[x]))  # the photon limit
                moved = gain * (target[x] - level[x])
                shaken = np.sqrt(variance * gain * (one + one - gain)) * kick[x] - gain * noise[x]
                level[x] += moved
                noise[x] += shaken
                change[x] = moved + shaken + leak[x] * step_s * (one + rate[x] * uw_mm2_per_rate)
            for x in range(width):
                end = excess[x] + change[x]
                if -off[x] < end < on[x] and blind_s[x] == 0:
                    excess[x] = end
                    continue
                # Within a step the level is a straight line, so each crossing has its own time.
                start, done = excess[x], blind_s[x] / step_s
                while done < 1:
                    end = start + change[x] * (1 - done)
                    if -off[x] < end < on[x] or change[x] == 0:
                        break
                    done += max(((on[x] if end > 0 else -off[x]) - start) / change[x], 0)
                    if count < len(codes):
                        times_s[count] = (step + min(done, 1)) * step_s
                        codes[count] = 2 * (y * state.shape[2] + left + x) + (end > 0)
                        count += 1
                    start, done = 0, done + refractory_s / step_s
                excess[x] = end if done < 1 else 0
                blind_s[x] = max(done - 1, 0) * step_s
    return count


@numba.njit(cache=True, nogil=True, fastmath=True)
def _leak(
    state: Any, left: int, top: int, width: int, height: int, seconds: float, times_s: Any, codes: Any
) -> int:
    count, columns, elapsed_s = 0, state.shape[2], np.float32(seconds)
    for y in range(state.shape[1]):
        excess, on, leak = state[EXCESS, y], state[ON, y], state[LEAK, y]
        skip_from, skip_to = (left, left + width) if top <= y < top + height else (0, 0)
        for first, stop in ((0, skip_from), (skip_to, columns)):
            for x in range(first, stop):
                excess[x] += leak[x] * elapsed_s
                if excess[x] >= on[x] and leak[x] > 0:
                    excess[x] = min(excess[x] - on[x], leak[x] * elapsed_s)
                    times_s[count] = elapsed_s - excess[x] / leak[x]
                    codes[count] = 2 * (y * columns + x) + 1
                    count += 1
    return count
