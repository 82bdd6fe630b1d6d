"""Likelihoods, as the negative logarithm of each datum's chance, and priors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Likelihood = Callable[[Tensor, Tensor, Tensor | float], Tensor]  # of predicted, seen and the noise's s.d.
OUTLIER_SD = 2.0


def l2(predicted: Tensor, seen: Tensor, sd: Tensor | float) -> Tensor:
    return ((predicted - seen) / sd).square() / 2


def l1(predicted: Tensor, seen: Tensor, sd: Tensor | float) -> Tensor:
    """Rounded off within one s.d., so that it has a slope everywhere."""
    return (((predicted - seen) / sd).square() + 1).sqrt() - 1


def huber(predicted: Tensor, seen: Tensor, sd: Tensor | float) -> Tensor:
    """L2 once the best occlusion under an L1 prior is taken out. `occlusion` gives that."""
    misses = (predicted - seen) / sd
    return torch.nn.functional.huber_loss(misses, torch.zeros_like(misses), "none", OUTLIER_SD)


def occlusion(predicted: Tensor, seen: Tensor, sd: float) -> Tensor:
    return torch.nn.functional.softshrink(seen - predicted, OUTLIER_SD * sd)


def cauchy(predicted: Tensor, seen: Tensor, sd: Tensor | float) -> Tensor:
    """Like L2 for small misses, while a wild one hardly pulls."""
    return ((predicted - seen) / (OUTLIER_SD * sd)).square().log1p() * (OUTLIER_SD**2 / 2)


def poisson(predicted: Tensor, seen: Tensor, sd: Tensor | float) -> Tensor:
    """For values whose mean is 1, where their noise is `sd`."""
    predicted, seen = predicted.clamp(min=0) + 1e-3, seen.clamp(min=0) + 1e-3
    return (predicted - seen - seen * (predicted / seen).log()) / sd**2


LIKELIHOODS: dict[str, Likelihood] = {
    "l2": l2,
    "l1": l1,
    "huber": huber,
    "cauchy": cauchy,
    "poisson": poisson,
}


class _TotalVariation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, rounding: Tensor | float, weights: Tensor | float) -> Tensor:
        across, down = planes.roll(-1, -1).sub_(planes), planes.roll(-1, -2).sub_(planes)
        across[..., -1], down[..., -1, :] = 0, 0
        lengths = across.square().addcmul_(down, down).sum(0).add_(rounding**2).sqrt_()
        gains = weights / lengths
        across, down = across.mul_(gains), down.mul_(gains)
        ctx.slope = across.roll(1, -1).sub_(across).add_(down.roll(1, -2)).sub_(down)
        return lengths.sub_(rounding).mul_(weights).sum()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor, None, None]:
        return ctx.slope * weight, None, None


def total_variation(image: Tensor, rounding: Tensor | float, weights: Tensor | float = 1.0) -> Tensor:
    """The summed length of the gradient of an image or a complex field. Below `rounding` it is quadratic."""
    return _TotalVariation.apply(_planes(image), rounding, weights)


class _Sparsity(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, rounding: Tensor | float, weights: Tensor | float) -> Tensor:
        lengths = planes.square().sum(0).add_(rounding**2).sqrt_()
        ctx.slope = (planes / lengths).mul_(weights)
        return lengths.sub_(rounding).mul_(weights).sum()

    backward = _TotalVariation.backward


def sparsity(image: Tensor, rounding: Tensor | float, weights: Tensor | float = 1.0) -> Tensor:
    """The L1 norm of an image or a complex field."""
    return _Sparsity.apply(_planes(image), rounding, weights)


class _Laplacian(torch.autograd.Function):
    """With mirrored borders, which makes it its own adjoint."""

    @staticmethod
    def forward(ctx: Any, image: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(image[None], (1, 1, 1, 1), mode="replicate")[0]
        around = (padded[2:, 1:-1] + padded[:-2, 1:-1]).add_(padded[1:-1, 2:]).add_(padded[1:-1, :-2])
        return around.sub_(image, alpha=4)

    backward = forward


def laplacian(image: Tensor) -> Tensor:
    return _Laplacian.apply(image)


def _planes(image: Tensor) -> Tensor:
    return torch.stack([image.real, image.imag]) if image.is_complex() else image[None]
