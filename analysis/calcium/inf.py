"""Implicit neural factorization (Yoon et al. 2026): ln I = Ws Hs(t) + Wr Hr(t)."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch

from evrig.analysis.calcium.reconstruction import Job, even_bins
from evrig.analysis.calcium.siren import Factorized, Sines, last_layer
from evrig.analysis.kernels.device import DEVICE

SPARSE_RANK, RESIDUAL_RANK = 40, 10
CONSISTENCY, SPARSITY, SMOOTHNESS, BASELINE = 15, 0.05, 1e-5, 1
FOOTPRINT_RATE, SINE_W = 5e-3, 30
LEAST_RATE_HZ = 10
PLATEAU_STEPS, PLATEAU = 100, 1e-4


class Preset(NamedTuple):
    units: int
    network_rate: float
    steps: int


PRESETS = {"paper": Preset(512, 1e-5, 1000), "tuned": Preset(128, 1e-4, 250)}


class Courses(torch.nn.Module):
    """Two independent networks, side by side."""

    def __init__(self, units: int, first_w: float) -> None:
        super().__init__()
        self.networks = torch.nn.ModuleList(
            torch.nn.Sequential(Sines([units] * 3, first_w, SINE_W), last_layer(units, rank, SINE_W))
            for rank in (SPARSE_RANK, RESIDUAL_RANK)
        )

    def forward(self, times: torch.Tensor) -> torch.Tensor:
        return torch.cat([network(times) for network in self.networks], dim=1)


class Objective:
    """The paper's loss, without ever forming a movie.

    Over all pairs of times, the consistency loss is twice the variance of model less events. Expanded, that needs
    only products of W and H with the events' sparse increments.
    """

    def __init__(self, increments: Any, masked: Any) -> None:
        self._shape, self._bins = masked.shape, increments.shape[1]
        self._by_pixel, self._by_bin = _sparse(increments), _sparse(increments.T.tocsr())
        self._pixels = max(int((~masked).sum()), 1)
        self._masked = torch.tensor(np.flatnonzero(masked), device=DEVICE)
        block = max(2**22 // self._bins, 1)
        parts = (increments[first : first + block].toarray() for first in range(0, masked.size, block))
        line = np.linalg.qr(np.vander(np.arange(self._bins), 2))[0].astype(np.float32)
        self._line = torch.tensor(line, device=DEVICE)
        levels = (part.cumsum(axis=1) for part in parts)
        self._event_power = sum(float(np.sum((each - each @ line @ line.T) ** 2)) for each in levels)

    def backward(self, footprints: torch.Tensor, courses: torch.Tensor) -> float:
        """The loss. Sets the gradient of the footprints [pixel, rank], and sends back that of the courses."""
        weight = 2 * CONSISTENCY / (self._pixels * self._bins)
        mean = courses.mean(dim=0)
        mixing = weight * (courses - mean).T @ (courses - mean) + BASELINE / self._pixels * torch.outer(
            mean, mean
        )
        later = (courses - self._line @ (self._line.T @ courses)).flip(0).cumsum(0).flip(0)
        loss = (mixing * (footprints.T @ footprints)).sum() - 2 * weight * (
            later * (self._by_bin @ footprints)
        ).sum()
        loss.backward()
        with torch.no_grad():
            gradient = (self._by_pixel @ (-2 * weight * later)).addmm_(footprints, 2 * mixing)
            total = loss.item() + weight * self._event_power + self._add_penalties(footprints, gradient)
            gradient[self._masked] = 0
        footprints.grad = gradient
        return total

    def _add_penalties(self, footprints: torch.Tensor, gradient: torch.Tensor) -> float:
        """L1 and total variation of Ws, as means."""
        maps, pull = (each.view(*self._shape, -1)[..., :SPARSE_RANK] for each in (footprints, gradient))
        pull += SPARSITY / maps.numel()
        total = SPARSITY * float(maps.mean())
        for axis, size in enumerate(self._shape):
            if size > 1:
                steps = maps.diff(dim=axis)
                total += SMOOTHNESS * float(torch.linalg.vector_norm(steps, 1)) / steps.numel()
                pull.narrow(axis, 1, size - 1).add_(steps.sign_(), alpha=SMOOTHNESS / steps.numel())
                pull.narrow(axis, 0, size - 1).sub_(steps, alpha=SMOOTHNESS / steps.numel())
        return total


def _sparse(matrix: Any) -> torch.Tensor:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls its CSR tensors beta
        starts, columns, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(starts, columns, values, matrix.shape, device=DEVICE)


class Inf(Factorized):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        trains, preset = job.trains, PRESETS[job.params.preset]
        bins_s = even_bins(trains.duration_s, max(job.params.rate_hz, LEAST_RATE_HZ))
        ends_s = bins_s[:, 1]  # an accumulated count belongs to the end of its bin
        objective = Objective(trains.increments(np.append(0, ends_s)), trains.masked)
        torch.manual_seed(0)
        network = Courses(preset.units, max(SINE_W, 0.3 * len(bins_s))).to(DEVICE)
        footprints = 0.01 * torch.rand(trains.masked.size, SPARSE_RANK + RESIDUAL_RANK)
        footprints = (footprints * torch.tensor(~trains.masked).view(-1, 1)).to(DEVICE)
        groups: list[dict[str, Any]] = [
            {"params": network.parameters()},
            {"params": [footprints], "lr": FOOTPRINT_RATE},
        ]
        optimizer = torch.optim.Adam(groups, preset.network_rate, fused=True)
        times, steps = self.tensor_times(ends_s), job.params.steps or preset.steps
        while len(self.losses) < steps and not self._on_plateau():
            optimizer.zero_grad()
            self.losses.append(objective.backward(footprints, network(times)))
            optimizer.step()
            footprints.clamp_(min=0)
            job.progress(len(self.losses) / steps)
        self.keep(footprints, network, ends_s, job.params.rate_hz)
        self.numbers["steps"] = len(self.losses)

    def _on_plateau(self) -> bool:
        earlier, lately = self.losses[:-PLATEAU_STEPS], self.losses[-PLATEAU_STEPS:]
        return bool(earlier) and min(lately) > min(earlier) * (1 - PLATEAU)
