"""EvINR: one sine network from time to a whole frame of ln I, fitted to the events between successive times."""

from typing import Any, NamedTuple

import numpy as np
import torch

from evrig.analysis.calcium.reconstruction import Job, even_bins
from evrig.analysis.calcium.siren import Factorized, Sines, last_layer
from evrig.analysis.calcium.trains import Array, Trains
from evrig.analysis.kernels.device import DEVICE

SINE_W = 10
VALUES_AT_ONCE = 32_000_000  # a longer movie is trained on a stretch at a time


class Preset(NamedTuple):
    widths: tuple[int, ...]
    rate: float
    steps: int
    smoothness: float  # in space and time
    steadiness: float  # of the frame's mean
    matched: bool  # chunks as short as the trace's bins, and a first layer that reaches their frequency


PRESETS = {
    "paper": Preset((512, 512, 512, 512, 256), 9e-5, 1000, 0.05, 0.1, False),
    "tuned": Preset((128, 128, 128, 64), 1e-3, 250, 0, 0, True),
}


class EvInr(Factorized):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        trains, preset = job.trains, PRESETS[job.params.preset]
        steps = job.params.steps or preset.steps
        even_s = np.append(0, even_bins(trains.duration_s, max(job.params.rate_hz, 10))[:, 1])
        torch.manual_seed(0)
        network = Sines(
            preset.widths, max(0.3 * len(even_s), SINE_W) if preset.matched else SINE_W, SINE_W
        ).to(DEVICE)
        frame = last_layer(preset.widths[-1], trains.masked.size, SINE_W).to(DEVICE)
        if preset.matched:
            torch.nn.init.zeros_(frame.weight)
        groups: list[dict[str, Any]] = [
            {"params": network.parameters()},
            {"params": [frame.weight], "lr": preset.rate / (10 if preset.matched else 1)},
        ]
        optimizer, random = torch.optim.AdamW(groups, preset.rate, fused=True), np.random.default_rng(0)
        used = torch.tensor(~trains.masked, device=DEVICE)
        for step in range(steps):
            if step in (0, steps // 2):
                edges_s = even_s if preset.matched else _equal_counts_s(trains, 100 if step else 50)
                # As published, a chunk is set against the change from its own middle to the next one's.
                times_s = edges_s if preset.matched else (edges_s[:-1] + edges_s[1:]) / 2
                chunks, times, window = trains.increments(edges_s).T.tocsr(), self.tensor_times(times_s), None
                count = min(len(times) - 1, max(VALUES_AT_ONCE // trains.masked.size, 2))
            if (first := int(random.integers(len(times) - count))) != window:
                window, target = first, torch.from_numpy(chunks[first : first + count].toarray()).to(DEVICE)
                if preset.matched:  # leak would otherwise outweigh a faint signal
                    target -= torch.from_numpy(chunks.mean(axis=0).astype(np.float32)).to(DEVICE)
            features = SINE_W * network(times[first : first + count + 1])
            changes = features.diff(dim=0) @ (frame.weight * used.view(-1, 1)).T
            loss = torch.nn.functional.mse_loss(changes, target)
            if preset.smoothness:
                movie = (features @ frame.weight.T).view(-1, *trains.shape)
                roughness = sum(each.abs().mean() for each in (changes, movie.diff(dim=1), movie.diff(dim=2)))
                loss = loss + preset.smoothness * roughness + preset.steadiness * movie.mean(dim=(1, 2)).var()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            self.losses.append(loss.item())
            job.progress((step + 1) / steps)
        self.keep(SINE_W * frame.weight, network, times_s, job.params.rate_hz)


def _equal_counts_s(trains: Trains, chunks: int) -> Array:
    """Edges of chunks that hold as many events each."""
    times_s = (trains.codes[:: len(trains.codes) // 10**6 + 1] >> 1) * trains.tick_s
    return np.quantile(np.append(times_s, [0, trains.duration_s]), np.linspace(0, 1, chunks + 1))
