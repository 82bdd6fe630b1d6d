"""What INF and EvINR share: a sine network of time, and a movie that is weights times its outputs."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from evrig.analysis.calcium.reconstruction import Reconstruction, bin_means, without_line
from evrig.analysis.calcium.trains import Array, Pixels
from evrig.analysis.kernels.device import DEVICE


class Sines(torch.nn.Module):
    """Layers sin(w (A x + b)), on times from -1 to 1."""

    def __init__(self, widths: Sequence[int], first_w: float, w: float) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in pairwise([1, *widths]))
        self._ws = [first_w] + [w] * (len(widths) - 1)
        for layer, bound in zip(self.layers, [1, *(np.sqrt(6 / size) / w for size in widths)], strict=False):
            torch.nn.init.uniform_(layer.get_parameter("weight"), -bound, bound)

    def forward(self, times: torch.Tensor) -> torch.Tensor:
        values = times[:, None]
        for layer, w in zip(self.layers, self._ws, strict=True):
            values = torch.sin(w * layer(values))
        return values


def last_layer(inputs: int, outputs: int, w: float) -> torch.nn.Linear:
    layer = torch.nn.Linear(inputs, outputs)
    torch.nn.init.uniform_(layer.weight, -np.sqrt(6 / inputs) / w, np.sqrt(6 / inputs) / w)
    return layer


class Factorized(Reconstruction):
    def tensor_times(self, times_s: Array) -> torch.Tensor:
        return torch.tensor(2 * times_s / self.trains.duration_s - 1, dtype=torch.float32, device=DEVICE)

    def keep(self, weights: torch.Tensor, network: torch.nn.Module, trained_s: Array, rate_hz: float) -> None:
        """The network is sampled finely, and never outside the times that it was trained on."""
        self._knots_s = np.linspace(
            trained_s[0], trained_s[-1], round(2 * max(rate_hz, 10) * self.trains.duration_s) + 2
        )
        with torch.no_grad():
            outputs = torch.cat([network(part) for part in self.tensor_times(self._knots_s).split(8192)])
        self._weights, self._courses = weights.detach().cpu().numpy(), without_line(outputs.T.cpu().numpy())
        self._binned: tuple[Array, Array] | None = None

    def levels(self, pixels: Pixels, bins_s: Array) -> Array:
        if self._binned is None or self._binned[0] is not bins_s:
            self._binned = bins_s, bin_means(self._knots_s, self._courses, bins_s)
        return self._weights[pixels] @ self._binned[1]
