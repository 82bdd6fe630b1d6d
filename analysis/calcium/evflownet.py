"""Self-supervised reconstruction through optical flow, trained from a random start on the recording itself."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample, pad

from evrig.analysis.calcium.flow_networks import TIME_BINS, ImageNetwork, State, flow_network
from evrig.analysis.calcium.reconstruction import Job, Reconstruction, bin_means
from evrig.analysis.calcium.trains import Array, Pixels
from evrig.analysis.kernels.device import DEVICE
from evrig.recordings.errors import BadInput

RATE = 1e-3
FLOW_SMOOTHNESS, IMAGE_SMOOTHNESS, STEADINESS = 1.0, 0.1, 0.05
MAX_VALUES, MAX_EVENTS = 500_000_000, 50_000_000


class Preset(NamedTuple):
    crop_px: int
    sequence: int  # windows between two updates of the image network
    steps: int  # windows


PRESETS = {"paper": Preset(128, 20, 2000), "tuned": Preset(40, 10, 500)}


class Window(NamedTuple):
    """Events, with times from 0 to 1."""

    x: Tensor
    y: Tensor
    t: Tensor
    signs: Tensor
    shape: tuple[int, int]

    def voxels(self) -> Tensor:
        shares = (
            1 - (self.t * (TIME_BINS - 1) - torch.arange(TIME_BINS, device=DEVICE)[:, None]).abs()
        ).relu()
        grid = torch.zeros(TIME_BINS, self.shape[0] * self.shape[1], device=DEVICE)
        return grid.index_add_(1, self.y * self.shape[1] + self.x, shares * self.signs).view(
            1, -1, *self.shape
        )

    def splat(self, flow: Tensor, to_time: float, values: Tensor) -> Tensor:
        """Sums of values [kind, event] moved along the flow, as [kind, polarity, y, x]."""
        height, width = self.shape
        x, y = torch.stack([self.x, self.y]) + (to_time - self.t) * flow[0, :, self.y, self.x]
        columns = x.detach().floor() + torch.tensor([[0], [1], [0], [1]], device=DEVICE)
        rows = y.detach().floor() + torch.tensor([[0], [0], [1], [1]], device=DEVICE)
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        weights = (1 - (x - columns).abs()) * (1 - (y - rows).abs()) * inside
        places = (((self.signs > 0) * height + rows.long()) * width + columns.long()) * inside
        sums = torch.zeros(len(values), 2 * height * width, device=DEVICE)
        return sums.index_add(1, places.flatten(), (values[:, None] * weights).flatten(1)).view(
            -1, 2, height, width
        )


def flow_loss(window: Window, flow: Tensor) -> Tensor:
    """Events that are moved rightly to either end of the window leave small mean times."""
    output = flow / max(window.shape)  # the smoothness is weighed in the network's own units
    loss = FLOW_SMOOTHNESS * sum((output.diff(dim=axis) ** 2 + 1e-6).sqrt().sum() for axis in (2, 3))
    for end, times in ((1, window.t), (0, 1 - window.t)):
        total, count = window.splat(flow, end, torch.stack([times, torch.ones_like(times)]))
        loss = loss + ((total / (count + 1e-9)) ** 2).sum()
    return torch.as_tensor(loss)


def image_loss(window: Window, flow: Tensor, before: Tensor, image: Tensor, steady: bool) -> Tensor:
    """The events must be the last image's gradient, carried along the flow."""
    height, width = window.shape
    sources = ((window.signs > 0) * height + window.y) * width + window.x
    counts = torch.bincount(sources, minlength=2 * height * width)
    events, pixels = window.splat(flow, 1, torch.stack([torch.ones_like(window.t), 1 / counts[sources]]))
    off, on = events / pixels.clamp(min=1)
    sobel = torch.tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], device=DEVICE) / 8
    slopes = conv2d(pad(before, (1, 1, 1, 1), "replicate"), torch.stack([sobel, sobel.T])[:, None])
    y, x = torch.meshgrid(*(torch.arange(size, device=DEVICE) for size in window.shape), indexing="ij")
    origins = (
        torch.stack([(2 * (x - flow[:, 0]) + 1) / width, (2 * (y - flow[:, 1]) + 1) / height], dim=-1) - 1
    )
    carried = grid_sample(
        torch.cat([slopes, before], dim=1), origins, padding_mode="border", align_corners=False
    )
    fired = counts.view(2, height, width).sum(dim=0) > 0
    loss = ((on - off + (carried[:, :2] * flow * fired).sum(dim=1)) ** 2).sum()
    loss = loss + IMAGE_SMOOTHNESS * (image.diff(dim=2).abs().sum() + image.diff(dim=3).abs().sum())
    return loss + steady * STEADINESS * (image - carried[:, 2:]).abs().sum()


class EvFlowNet(Reconstruction):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        trains = job.trains
        self._windows = windows = max(round(trains.duration_s * max(job.params.rate_hz, 10)), 4)
        if windows * trains.masked.size > MAX_VALUES or not 2 * windows <= len(trains.codes) <= MAX_EVENTS:
            raise BadInput(
                f"evflownet takes {2 * windows} to {MAX_EVENTS} events and a movie of {MAX_VALUES} values at most, "
                f"not {len(trains.codes)} and {windows * trains.masked.size}"
            )
        order = np.argsort(trains.codes, kind="stable")
        self._codes = trains.codes[order]
        self._y, self._x = np.divmod(
            np.repeat(np.arange(trains.masked.size, dtype="i4"), trains.counts)[order], trains.shape[1]
        )
        self._edges = np.linspace(0, len(order), windows + 1).astype(int)  # as many events in each window
        torch.manual_seed(0)
        network = self._train(job)
        self._movie = np.empty((trains.masked.size, windows), np.float32)
        state: State = None, None
        with torch.no_grad():
            for index in range(windows):
                image, state = network(self._window(index, 0, 0, trains.shape).voxels(), state)
                self._movie[:, index] = image.flatten().cpu().numpy()
                job.progress(0.7 + 0.3 * (index + 1) / windows)
        self._ends_s = (self._codes[self._edges[1:] - 1] >> 1) * trains.tick_s + 1e-9 * np.arange(windows)
        self._even_s = np.linspace(0, trains.duration_s, 65)

    def _train(self, job: Job) -> ImageNetwork:
        preset, random = PRESETS[job.params.preset], np.random.default_rng(0)
        flows, images = flow_network().to(DEVICE), ImageNetwork().to(DEVICE)
        flow_optimizer, image_optimizer = (
            torch.optim.Adam(each.parameters(), RATE) for each in (flows, images)
        )
        shape = min(preset.crop_px, self.trains.shape[0]), min(preset.crop_px, self.trains.shape[1])
        length = min(preset.sequence, self._windows)
        sequences = -(-(job.params.steps or preset.steps) // length)
        for done in range(1, sequences + 1):
            first = int(random.integers(self._windows - length + 1))
            event = random.integers(
                self._edges[first], self._edges[first + length]
            )  # crops go where events are
            middle = np.array([self._y[event], self._x[event]])
            top, left = np.clip(middle - np.array(shape) // 2, 0, np.subtract(self.trains.shape, shape))
            flips = tuple(random.random(3) < 0.5)
            state: State = None, None
            before, total = torch.zeros(1, 1, *shape, device=DEVICE), torch.zeros((), device=DEVICE)
            for place in range(length):
                window = self._window(first + place, top, left, shape, flips)
                voxels = window.voxels()
                flow = flows(voxels) * max(shape)
                flow_optimizer.zero_grad()
                flow_loss(window, flow).backward()
                flow_optimizer.step()
                image, state = images(voxels, state)
                total = total + image_loss(window, flow.detach(), before, image, place >= length // 2)
                before = image
            image_optimizer.zero_grad()
            total.backward()
            image_optimizer.step()
            self.losses.append(total.item())
            job.progress(0.7 * done / sequences)
        return images

    def _window(
        self, index: int, top: int, left: int, shape: tuple[int, int], flips: tuple[bool, ...] = (False,) * 3
    ) -> Window:
        part = slice(*self._edges[index : index + 2])
        ticks, signs = (self._codes[part] >> 1).astype(float), 2.0 * (self._codes[part] & 1) - 1
        y, x = self._y[part] - top, self._x[part] - left
        inside = (y >= 0) & (y < shape[0]) & (x >= 0) & (x < shape[1])
        x, y = shape[1] - 1 - x if flips[0] else x, shape[0] - 1 - y if flips[1] else y
        times, signs = (ticks - ticks[0]) / max(ticks[-1] - ticks[0], 1), -signs if flips[2] else signs
        columns = x.astype("i8"), y.astype("i8"), times.astype("f4"), signs.astype("f4")
        x_px, y_px, t, polarity = (torch.from_numpy(column[inside]).to(DEVICE) for column in columns)
        return Window(x_px, y_px, t, polarity, shape)

    def levels(self, pixels: Pixels, bins_s: Array) -> Array:
        """The network works in thresholds. Each pixel loses its line, as in the other methods."""
        levels, duration_s = np.empty((len(pixels), len(bins_s)), np.float32), self.trains.duration_s
        coarse_s = np.column_stack([self._even_s[:-1], self._even_s[1:]])
        for first in range(0, len(pixels), 4096):
            part = pixels[first : first + 4096]
            movie = self._movie[part] * self.trains.steps[:, part].mean(axis=0)[:, None]
            both = bin_means(self._ends_s, movie, np.vstack([coarse_s, bins_s]))
            slopes = np.polyfit(coarse_s.mean(axis=1), both[:, : len(coarse_s)].T, 1)[0]
            levels[first : first + 4096] = both[:, len(coarse_s) :] - np.outer(
                slopes, bins_s.mean(axis=1) - duration_s / 2
            )
        return levels
