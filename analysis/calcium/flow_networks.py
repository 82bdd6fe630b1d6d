"""The light pair of networks for self-supervised reconstruction: FireFlowNet and FireNet."""

import torch
from torch import Tensor, nn

TIME_BINS = 5
State = tuple[Tensor | None, Tensor | None]


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.inner = nn.Sequential(_conv(channels, channels), nn.ReLU(), _conv(channels, channels))

    def forward(self, values: Tensor) -> Tensor:
        return torch.relu(values + self.inner(values))


class ConvGru(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gates, self.candidate = _conv(2 * channels, 2 * channels), _conv(2 * channels, channels)

    def forward(self, values: Tensor, state: Tensor | None) -> Tensor:
        state = torch.zeros_like(values) if state is None else state
        update, reset = torch.sigmoid(self.gates(torch.cat([values, state], dim=1))).chunk(2, dim=1)
        return torch.lerp(
            state, torch.tanh(self.candidate(torch.cat([values, state * reset], dim=1))), update
        )


def flow_network() -> nn.Module:
    """Its output times the image's longer side is the shift over one window."""
    last = nn.Conv2d(32, 2, 1)
    for values in last.parameters():  # a random start would throw every event off the image
        values.data *= 0.01
    return nn.Sequential(
        _conv(TIME_BINS, 32), nn.ReLU(), _conv(32, 32), nn.ReLU(), Residual(32),
        _conv(32, 32), nn.ReLU(), Residual(32), last, nn.Tanh(),
    )  # fmt: skip


class ImageNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head, self.last = _conv(TIME_BINS, 16), nn.Conv2d(16, 1, 1)
        self.first_memory, self.second_memory = ConvGru(16), ConvGru(16)
        self.first_block, self.second_block = Residual(16), Residual(16)

    def forward(self, voxels: Tensor, state: State) -> tuple[Tensor, State]:
        first = self.first_memory(torch.relu(self.head(voxels)), state[0])
        second = self.second_memory(self.first_block(first), state[1])
        return self.last(self.second_block(second)), (first, second)
