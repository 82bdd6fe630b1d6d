"""The event term's cost, from the log intensities that its samples read.

`cost` defines it, in plain torch, for any likelihood and device. `compiled_cost` gives the same with the Cauchy
likelihood on the processor, with its slopes, several times as fast.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from evrig.analysis.superres.canvas import array
from evrig.analysis.superres.costs import OUTLIER_SD, Likelihood, l1

SILENCE_SD = 0.25
PULL = 0.6
WILD_MISS = 0.6  # a larger one counts for no more in its pixel's mean


class EventNoise(NamedTuple):
    """Standard deviations, in thresholds."""

    step: float = 0.3  # of the change from one event to the next
    mismatch: float = 0.0  # of a pixel's own threshold
    start: float = 0.6  # of a pixel's level about its reference when the recording starts


class Samples(NamedTuple):
    """First come the events, by pixel and then by time, and last the looks at silent pixels."""

    later: Tensor  # the second event of each step
    owners: Tensor  # of each step: 2 x the number of its pixel, plus 1 for ON
    sizes: Tensor  # how many steps each owner has
    anchors: Tensor  # of each look: the sample that fixes its pixel's reference
    known: Tensor  # how far that sample lies from the reference
    reach: Tensor  # how far the look may lie from it
    starts: int  # how many of the looks are at the start, of pixels that fire later


def misses_of(levels: Tensor, thresholds: Tensor, samples: Samples) -> tuple[Tensor, Tensor]:
    """In thresholds: how far each step is from one, and how far each look is from the pixel's reference."""
    on = samples.owners % 2
    steps = levels.diff().index_select(0, samples.later - 1)
    excess = levels[len(levels) - len(samples.anchors) :] - levels.index_select(0, samples.anchors)
    misses = steps / torch.lerp(thresholds[0], thresholds[1], on.float()) - (2 * on - 1)
    return misses, excess / thresholds.prod().sqrt() + samples.known


def owners_means(misses: Tensor, samples: Samples) -> Tensor:
    """What all pixels share is no mismatch: a flat picture would explain it."""
    sums = torch.zeros_like(samples.sizes).index_add(0, samples.owners, misses.clamp(-WILD_MISS, WILD_MISS))
    sums, sizes = sums.view(-1, 2), samples.sizes.view(-1, 2)
    return (sums / sizes.clamp(min=1) - sums.sum(0) / sizes.sum(0).clamp(min=1)).flatten()


def _forgiven(samples: Samples, noise: EventNoise) -> Tensor:
    """A pixel's own threshold is unknown, so this share of its mean miss does not count."""
    return 1 - noise.step / (noise.step**2 + samples.sizes * noise.mismatch**2).sqrt()


def cost(
    levels: Tensor, thresholds: Tensor, samples: Samples, noise: EventNoise, likelihood: Likelihood
) -> Tensor:
    """A silent pixel is likeliest near its reference, and hardly ever past its reach."""
    (misses, excess), zero = misses_of(levels, thresholds, samples), levels.new_zeros(())
    shared = (_forgiven(samples, noise) * owners_means(misses, samples)).index_select(0, samples.owners)
    starts = likelihood(excess[: samples.starts], zero, noise.start)
    past = l1(excess, excess.clamp(-samples.reach, samples.reach), SILENCE_SD)
    return (
        likelihood(misses, shared, noise.step).sum()
        + starts.sum()
        + (PULL * l1(excess, zero, 1) + past).sum()
    )


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, levels: Tensor, inverses: Tensor, samples: Samples, noise: EventNoise) -> Tensor:
        ctx.slopes = torch.zeros_like(levels), torch.zeros_like(inverses)
        shared = [array(values) for values in (levels, inverses, *ctx.slopes)]
        steps = samples.later, samples.owners, samples.sizes, _forgiven(samples, noise)
        looks = samples.anchors, samples.known, samples.reach
        total = _steps(*shared, *map(array, steps), noise.step)
        return levels.new_tensor(total + _looks(*shared, *map(array, looks), samples.starts, noise.start))

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return ctx.slopes[0] * weight, ctx.slopes[1] * weight, None, None


def compiled_cost(levels: Tensor, thresholds: Tensor, samples: Samples, noise: EventNoise) -> Tensor:
    return _Compiled.apply(levels, 1 / thresholds, samples, noise)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cauchy(misses: Any, sd: float) -> float:
    """Their summed cost. Each is replaced by its slope."""
    total, gain = 0.0, np.float32((OUTLIER_SD * sd) ** -2)
    for start in range(0, len(misses), 16):  # one logarithm serves the product of many
        some, product = misses[start : start + 16], 1.0
        for n in range(len(some)):
            factor = np.float32(1) + gain * some[n] * some[n]
            product *= factor
            some[n] *= np.float32(sd**-2) / factor
        total += np.log(product)
    return total * OUTLIER_SD**2 / 2


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _means(sums: Any, sizes: Any) -> Any:
    """As in `owners_means`. It is its own adjoint."""
    means = sums / np.maximum(sizes, np.float32(1))
    for on in range(2):
        overall = sums[on::2].sum() / max(sizes[on::2].sum(), 1)
        for owner in range(on, len(means), 2):
            means[owner] -= overall
    return means


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _steps(
    levels: Any, inverses: Any, slopes: Any, inverses_slopes: Any,
    later: Any, owners: Any, sizes: Any, forgiven: Any, sd: float,
) -> float:  # fmt: skip
    """`inverses` are of the two thresholds. It adds to the slopes in them and in the levels."""
    later, owners, one, wild = (
        later.view(np.uint32),
        owners.view(np.uint32),
        np.uint32(1),
        np.float32(WILD_MISS),
    )
    misses, sums = np.empty(len(later), np.float32), np.zeros_like(sizes)
    for n in range(len(later)):
        on = owners[n] & one
        misses[n] = (levels[later[n]] - levels[later[n] - one]) * inverses[on] - np.float32(
            2 * np.int32(on) - 1
        )
        sums[owners[n]] += min(max(misses[n], -wild), wild)
    shared, pulls = forgiven * _means(sums, sizes), np.empty_like(misses)
    for n in range(len(later)):
        pulls[n] = misses[n] - shared[owners[n]]
    total = _cauchy(pulls, sd)

    sums[:] = 0
    for n in range(len(later)):
        sums[owners[n]] += pulls[n]
    shared, both, only_on = _means(forgiven * sums, sizes), 0.0, 0.0
    for n in range(len(later)):
        on, pull = owners[n] & one, pulls[n] - np.float32(abs(misses[n]) <= wild) * shared[owners[n]]
        slopes[later[n]] += pull * inverses[on]
        slopes[later[n] - one] -= pull * inverses[on]
        pull *= levels[later[n]] - levels[later[n] - one]
        both, only_on = both + pull, only_on + pull * np.float32(on)
    inverses_slopes[0] += both - only_on
    inverses_slopes[1] += only_on
    return total


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _looks(
    levels: Any, inverses: Any, slopes: Any, inverses_slopes: Any,
    anchors: Any, known: Any, reach: Any, starts: int, sd: float,
) -> float:  # fmt: skip
    first, inverse, one = len(levels) - len(anchors), np.sqrt(inverses[0] * inverses[1]), np.float32(1)
    excess = np.empty(len(anchors), np.float32)
    for n in range(len(anchors)):
        excess[n] = (levels[first + n] - levels[anchors[n]]) * inverse + known[n]
    pulls = np.zeros_like(excess)
    for n in range(starts):
        pulls[n] = excess[n]
    total, stretch = _cauchy(pulls[:starts], sd), 0.0
    for n in range(len(anchors)):
        past = (excess[n] - min(max(excess[n], -reach[n]), reach[n])) / np.float32(SILENCE_SD)
        near_root, past_root = np.sqrt(one + excess[n] * excess[n]), np.sqrt(one + past * past)
        total += np.float32(PULL) * (near_root - one) + (past_root - one)
        pulls[n] += np.float32(PULL) * excess[n] / near_root + past / past_root / np.float32(SILENCE_SD)
        stretch += pulls[n] * (excess[n] - known[n])
    for n in range(len(anchors)):
        slopes[first + n] += pulls[n] * inverse
        slopes[anchors[n]] -= pulls[n] * inverse
    for on in range(2):
        inverses_slopes[on] += stretch / 2 / inverses[on]
    return total
