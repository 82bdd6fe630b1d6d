"""The solver's guess at the inverse curvature of a picture's cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from torch import Tensor

from evrig.analysis.superres.canvas import array, tensor
from evrig.analysis.superres.operators import convolve

FINEST_BAND = 0.25  # cycles per cell, from which on the finest octave takes all
FEWEST_CYCLES = 3  # across the canvas, below which the broadest takes all
BLUR_CELLS = 9
MOST_GAIN = 10  # over the even field's, where there are no data


class Curvature(NamedTuple):
    """A term's second derivative: near each cell it is a convolution, whose strength varies from place to place."""

    weights: NDArray[Any]  # of each cell
    spectrum: NDArray[Any]  # for a weight of 1, as a real transform orders it


def mean_spectrum(terms: Sequence[Curvature]) -> NDArray[Any]:
    return np.sum([term.weights.mean() * term.spectrum for term in terms], axis=0)


def even_preconditioner(terms: Sequence[Curvature]) -> Callable[[Tensor], Tensor]:
    """One division of the spectrum, which would solve an even field."""
    return partial(convolve, transfer=tensor(1 / mean_spectrum(terms)))


class Preconditioner:
    """That division, with each octave scaled by its local curvature.

    Events, light and the prior's weights each vary a thousandfold across a sample, and rule in different octaves.
    """

    def __init__(self, terms: Sequence[Curvature]) -> None:
        self._shape = height, width = terms[0].weights.shape
        weights = tensor(np.array([term.weights for term in terms]))
        spectra = tensor(np.array([term.spectrum for term in terms]))
        total = tensor(mean_spectrum(terms))
        shares = spectra / total
        radii = tensor(np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)))
        last = max(int(np.log2(FINEST_BAND * min(height, width) / FEWEST_CYCLES)), 1)
        octaves = (FINEST_BAND / radii).log2().clamp(0, last)
        self._bands = []
        for octave in range(last + 1):
            # Under its highest frequency, a band needs only a coarse grid.
            reach = min(4 * FINEST_BAND / 2**octave, 1)
            shape = tuple(min(fft.next_fast_len(int(reach * side) + 2, True), side) for side in self._shape)
            squared = (1 - (_low(octaves, shape) - octave).abs()).clamp(min=0)
            mix = (_low(shares, shape) * squared).sum((1, 2)) / squared.sum()
            weights = torch.nn.functional.adaptive_avg_pool2d(weights, shape)
            local = _blurred(torch.tensordot(mix, weights, 1))
            self._bands.append(
                (shape, (squared / _low(total, shape)).sqrt(), 1 / local.clamp(min=1 / MOST_GAIN))
            )

    def __call__(self, slope: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(slope)
        eased = torch.zeros_like(spectrum)
        for shape, window, gains in self._bands:
            band = torch.fft.irfft2(_low(spectrum, shape) * window, shape)
            band = torch.fft.rfft2(band.mul_(gains)).mul_(window)
            upper, lower, columns = (shape[0] + 1) // 2, shape[0] // 2, band.shape[1]
            eased[:upper, :columns] += band[:upper]
            eased[len(eased) - lower :, :columns] += band[upper:]
        return torch.fft.irfft2(eased, self._shape)


def _low(spectrum: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The frequencies that a coarser grid of this shape has."""
    upper, lower, columns = (shape[0] + 1) // 2, shape[0] // 2, shape[1] // 2 + 1
    return torch.cat(
        [spectrum[..., :upper, :columns], spectrum[..., spectrum.shape[-2] - lower :, :columns]], -2
    )


def _blurred(image: Tensor) -> Tensor:
    """Gains that change within a band's wavelength would make steps overshoot."""
    once = ndimage.uniform_filter(array(image), BLUR_CELLS, mode="wrap")
    return tensor(ndimage.uniform_filter(once, BLUR_CELLS, mode="wrap"))
