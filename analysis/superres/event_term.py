"""How unlikely a picture makes the events, and the silences between them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, sparse
from torch import Tensor

from evrig.analysis.kernels.warping import Trajectory, splat
from evrig.analysis.superres import event_cost
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import Likelihood, cauchy
from evrig.analysis.superres.event_cost import EventNoise, Samples, misses_of, owners_means
from evrig.analysis.superres.motion import between_knots
from evrig.analysis.superres.operators import convolve, read_spline, spline_transfer
from evrig.analysis.superres.preconditioner import Curvature
from evrig.recordings.data import Events
from evrig.recordings.rois import Mask

SILENCE_PX = 4.0  # of travel between two looks at a silent pixel
TURNS = 4  # the pixels take turns, so that no moment goes unwatched
MOST_LOOKS = 1_000_000
DARKEST = 1e-4
LEAST_SD, MOST_SD = 0.1, 0.3
MOST_MISMATCH = 0.25
MOST_MEASURED = 100_000
STRETCHES, TILES = 12, 4


class Misfit(NamedTuple):
    """Shares of the steps that miss by over half a threshold."""

    overall: float = 0
    slip: float = 0  # of the worst stretch of the path, over that of its better ones
    worst_tile: float = 0  # of the sensor


class EventTerm:
    """Between two events of a pixel the log intensity changes by one threshold, and in between by less.

    `term(collected, thresholds)` is a differentiable number. The image is what a pixel collects
    at each cell of the canvas (`operators.aperture`), and the thresholds are those for OFF and for ON.
    """

    def __init__(
        self,
        events: Events,
        pixels: Mask,
        path: Trajectory,
        canvas: Canvas,
        noise: EventNoise = EventNoise(),  # noqa: B008
        likelihood: Likelihood = cauchy,
    ) -> None:
        """`pixels` are those that count, silent ones too."""
        self._canvas, self._likelihood, self.noise = canvas, likelihood, noise
        width = pixels.shape[1]
        order = np.lexsort((events.x, events.y))
        codes = (events.y * np.int32(width) + events.x)[order]
        order, codes = (values[pixels.ravel()[codes]] for values in (order, codes))
        t_us, on, knots_us = events.t_us[order] - path.t_us[0], events.on[order], path.t_us - path.t_us[0]

        is_new = np.diff(codes, prepend=np.int32(-1)) > 0
        later = np.flatnonzero(~is_new)
        owners = (2 * np.cumsum(is_new, dtype=np.int32) + on)[later]
        looks_us = _look_times(knots_us, path.length_px, int(pixels.sum()))
        look_codes, look_us, anchors, known, starts = _looks(codes, t_us, on, pixels, looks_us)
        self._samples = Samples(
            later=tensor(later, torch.int32),
            owners=tensor(owners, torch.int32),
            sizes=tensor(np.bincount(owners, minlength=2 * starts + 2)),
            anchors=tensor(anchors, torch.int32),
            known=tensor(known),
            reach=tensor(1 + (anchors >= len(order)) * min(1.0, 2 * noise.start)),
            starts=starts,
        )

        y, x = np.divmod(np.concatenate([codes, look_codes], dtype=np.int32), np.int32(width))
        self._cells = canvas.scale * tensor([x - canvas.left, y - canvas.top])
        before, part = between_knots(knots_us, np.concatenate([t_us, look_us]))
        self._before, self._part = tensor(before, torch.int64), tensor(part)
        self._xy = self._places(tensor(path.xy_px))
        self._spline = tensor(spline_transfer(canvas.shape))

    def __call__(self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None = None) -> Tensor:
        """With `knots_px` in place of the path's own, the path can be solved for too."""
        levels = self._levels(collected, self._xy if knots_px is None else self._places(knots_px))
        if self._likelihood is cauchy and not levels.is_cuda:
            return event_cost.compiled_cost(levels, thresholds, self._samples, self.noise)
        return event_cost.cost(levels, thresholds, self._samples, self.noise, self._likelihood)

    def measure(
        self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None = None
    ) -> tuple[EventNoise, Misfit]:
        """The noise that the misses show, and how many of them are wild."""
        samples, xy = self._samples, self._xy if knots_px is None else self._places(knots_px)
        misses, excess = misses_of(self._levels(collected, xy), thresholds, samples)
        means, every = owners_means(misses, samples), len(misses) // MOST_MEASURED + 1
        owners = samples.owners[::every]
        sizes = samples.sizes[owners]
        within = ((misses[::every] - means[owners]) * (sizes / (sizes - 1)).sqrt())[sizes > 1]
        if len(within) < 100:
            return self.noise, Misfit()
        step = float(np.clip(_spread(within), LEAST_SD, MOST_SD))
        often = samples.sizes > 1
        variance = _spread(means[often]) ** 2 - step**2 * float((1 / samples.sizes[often]).mean())
        mismatch = float(np.sqrt(np.clip(variance, 0, MOST_MISMATCH**2)))
        start = np.clip(1.5 * _spread(excess[: samples.starts]), np.hypot(step, mismatch), 1)
        return EventNoise(step, mismatch, float(start)), self._misfit(
            misses[::every], samples.later[::every], xy
        )

    def _misfit(self, misses: Tensor, later: Tensor, xy: Tensor) -> Misfit:
        """Pauses and dark tiles hold only noise, so they do not count."""
        wild, cells = array(misses.abs() > 0.5), array(self._cells[:, later])
        moved = cells - array(xy[:, later])
        stretches = np.array_split(np.argsort(array(self._before[later] + self._part[later])), STRETCHES)
        travels = np.array([np.ptp(moved[:, some], axis=1).max() for some in stretches])
        shares = np.array([wild[some].mean() for some in stretches])[travels >= 0.3 * np.median(travels)]
        x, y = (TILES * (axis - axis.min()) // (np.ptp(axis) + 1) for axis in cells.astype(int))
        tiles = np.bincount(x + TILES * y, wild) / (np.bincount(x + TILES * y) + len(wild) / TILES**2 / 2)
        return Misfit(float(wild.mean()), float(shares.max() - np.quantile(shares, 0.25)), float(tiles.max()))

    def curvatures(self, threshold: float) -> list[Curvature]:
        """In the logarithm of what is collected: of the steps, and of the silences."""
        later, anchors, count = self._samples.later, self._samples.anchors, self._xy.shape[1]
        looks = torch.arange(count - len(anchors), count, device=anchors.device)
        return [
            self._curvature(later, later - 1, (threshold * self.noise.step) ** -2),
            self._curvature(looks, anchors, event_cost.PULL / threshold**2),
        ]

    def _curvature(self, samples: Tensor, others: Tensor, weight: float) -> Curvature:
        """Of the differences between pairs of samples, were their spacings alike everywhere."""
        height, width = shape = self._canvas.shape
        every = 2 * len(samples) // (height * width) + 1
        first, second = (array(self._xy.index_select(1, some[::every])) for some in (samples, others))
        (x, y), (across, down) = (first + second) / 2, first - second
        shares = np.full(len(x), 1 / max(len(x), 1))
        lags = splat(shares, across + width // 2, down + height // 2, shape)
        alike = fft.rfft2(fft.ifftshift(lags)).real * array(self._spline)
        return Curvature(splat(shares * len(samples) * weight, x, y, shape), (2 - 2 * alike).clip(0))

    def path_curvature(self, collected: Tensor, threshold: float, knots: int) -> NDArray[Any]:
        """Gauss-Newton's second derivative in the knots, indexed [2 x knot + axis] twice."""
        xy = self._xy.clone().requires_grad_()
        (slopes,) = torch.autograd.grad(self._levels(collected, xy).sum(), xy)
        every = max(len(self._samples.later) // (300 * knots), 1)
        later = array(self._samples.later[::every])
        ends = np.array([later, later - 1])  # [end, pair]
        before, part = array(self._before)[ends], array(self._part)[ends]
        pulls = array(slopes)[:, ends] * [[1], [-1]] * self._canvas.scale / (threshold * self.noise.step)
        values = np.array([pulls * (1 - part), pulls * part])  # [knot, axis, end, pair]
        columns = 2 * np.array([before, before + 1])[:, None] + np.arange(2)[:, None, None]
        rows = np.broadcast_to(np.arange(len(later)), values.shape)
        jacobian = sparse.csr_array(
            (values.ravel(), (rows.ravel(), columns.ravel())), (len(later), 2 * knots)
        )
        return every * (jacobian.T @ jacobian).toarray()

    def _levels(self, collected: Tensor, xy: Tensor) -> Tensor:
        """Intensity is the smoother between cells, but on a coarse grid its spline would ring below zero."""
        if self._canvas.scale == 1:
            return read_spline(convolve(collected.clamp(min=DARKEST).log(), self._spline), xy)
        return read_spline(convolve(collected, self._spline), xy).clamp(min=DARKEST).log()

    def _places(self, knots_px: Tensor) -> Tensor:
        knots = self._canvas.scale * knots_px.T
        moved = [
            axis.index_select(0, self._before).addcmul(axis.diff().index_select(0, self._before), self._part)
            for axis in knots
        ]
        return self._cells - torch.stack(moved)


def _spread(values: Tensor) -> float:
    """The s.d. about zero, unmoved by outliers."""
    return 1.4826 * float(values.abs().median())


def _look_times(knots_us: NDArray[Any], length_px: float, pixels: int) -> NDArray[Any]:
    """Spread as the knots are, so that pauses get some."""
    count = TURNS * int(max(min(length_px / SILENCE_PX, MOST_LOOKS / max(pixels, 1)), 2))
    return np.interp(np.linspace(0, len(knots_us) - 1, count + 1), np.arange(len(knots_us)), knots_us)


def _looks(
    codes: NDArray[Any], t_us: NDArray[Any], on: NDArray[Any], pixels: Mask, times_us: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], int]:
    """Moments at which a pixel had not fired for a while. Those at the start, of pixels that do fire, come first.

    Each has a pixel, a time, the sample that fixes its reference, and that sample's distance from the reference.
    """
    counts = np.bincount(codes, minlength=pixels.size)
    firsts = np.cumsum(counts) - counts
    firing, silent = np.flatnonzero(counts), np.flatnonzero(pixels.ravel() & (counts == 0))
    first_sign = 2.0 * on[firsts[firing]] - 1
    own_starts = len(codes) + len(firing) + np.arange(len(silent))
    found = [(firing, times_us[0], firsts[firing], first_sign), (silent, times_us[0], own_starts, 0 * silent)]
    # Sorted by pixel and then by time, one search finds how many events a pixel has had.
    period_us = np.ceil(times_us[-1]) + 2
    keys = codes * period_us + t_us
    turns = (firing + 2 * (firing // pixels.shape[1])) % TURNS
    for turn in range(TURNS):
        mine, own_times_us = np.flatnonzero(turns == turn), times_us[1 + turn :: TURNS]
        had = (
            np.searchsorted(keys, firing[mine, None] * period_us + own_times_us) - firsts[firing[mine], None]
        )
        row, look = np.nonzero(np.diff(had, prepend=0) == 0)
        had, row = had[row, look], mine[row]
        last = firsts[firing[row]] + np.maximum(had - 1, 0)
        found.append((firing[row], own_times_us[look], last, first_sign[row] * (had == 0)))
        row, look = np.divmod(np.arange(len(silent[turn::TURNS]) * len(own_times_us)), len(own_times_us))
        found.append((silent[turn::TURNS][row], own_times_us[look], own_starts[turn::TURNS][row], 0 * row))
    look_codes, look_us, anchors, known = (
        np.concatenate([np.broadcast_to(row[column], row[0].shape) for row in found]) for column in range(4)
    )
    return look_codes, look_us, anchors, known, len(firing)
