"""How unlikely a picture makes the events, and the silences between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, sparse
from torch import Tensor

from evrig.analysis.kernels.warping import Trajectory, splat
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import Likelihood, cauchy
from evrig.analysis.superres.motion import between_knots
from evrig.analysis.superres.operators import convolve, read_spline, spline_transfer
from evrig.recordings.data import Events
from evrig.recordings.rois import Mask

SILENCE_PX = 4.0  # of travel between two looks at a silent pixel
TURNS = 4  # the pixels take turns, so that no moment goes unwatched
MOST_LOOKS = 1_000_000
SILENCE_SD = 0.25
PULL = 0.6
DARKEST = 1e-4
LEAST_SD, MOST_SD = 0.1, 0.3
MOST_MISMATCH = 0.25


@dataclass(frozen=True)
class EventNoise:
    """Standard deviations, in thresholds."""

    step: float = 0.3  # of the change from one event to the next
    mismatch: float = 0.0  # of a pixel's own threshold
    start: float = 0.6  # of a pixel's level about its reference when the recording starts


class _Silence(torch.autograd.Function):
    """A silent pixel is likeliest near its reference, and hardly ever past `reach`. Both costs are a rounded L1."""

    @staticmethod
    def forward(ctx: Any, excess: Tensor, reach: Tensor) -> Tensor:
        past = excess.sub(excess.clamp(-reach, reach)).div_(SILENCE_SD)
        near_cost, past_cost = (values.square().add_(1).sqrt_() for values in (excess, past))
        ctx.slope = past.div_(past_cost).div_(SILENCE_SD).addcdiv_(excess, near_cost, value=PULL)
        return PULL * near_cost.sub_(1).sum() + past_cost.sub_(1).sum()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor, None]:
        return ctx.slope * weight, None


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
        noise: EventNoise = EventNoise(),
        likelihood: Likelihood = cauchy,
    ) -> None:
        """`pixels` are those that count, silent ones too."""
        self._canvas, self._likelihood, self.noise = canvas, likelihood, noise
        width = pixels.shape[1]
        codes = events.y.astype(np.int64) * width + events.x
        order = np.flatnonzero(pixels.ravel()[codes])
        order = order[np.argsort(codes[order], kind="stable")]
        codes, t_us, on = codes[order], events.t_us[order] - path.t_us[0], events.on[order]
        knots_us, self._count = path.t_us - path.t_us[0], len(order)

        follows = np.flatnonzero(codes[1:] == codes[:-1]) + 1
        owners = 2 * (np.cumsum(np.diff(codes, prepend=codes[:1]) > 0)) + on
        self._later, self._owners = tensor(follows, torch.int64), tensor(owners[follows], torch.int64)
        self._earlier = self._later - 1
        self._sizes = tensor(np.bincount(owners[follows], minlength=2 * int(pixels.sum()) + 2))
        self._on, self._signs = tensor(on[follows]), tensor(2.0 * on[follows] - 1)

        looks_us = _look_times(knots_us, path.length_px, int(pixels.sum()))
        look_codes, look_us, anchors, known, self._starts = _looks(codes, t_us, on, pixels, looks_us)
        self._anchors, self._known = tensor(anchors, torch.int64), tensor(known)
        silent = anchors >= len(order)
        self._reach = tensor(1 + silent * min(1.0, 2 * noise.start))

        y, x = np.divmod(np.concatenate([codes, look_codes]), width)
        self._cells = canvas.scale * tensor([x - canvas.left, y - canvas.top])
        before, part = between_knots(knots_us, np.concatenate([t_us, look_us]))
        self._before, self._part = tensor(before, torch.int64), tensor(part)
        self._xy = self._places(tensor(path.xy_px))
        self._spline = tensor(spline_transfer(canvas.shape))

    def __call__(self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None = None) -> Tensor:
        """With `knots_px` in place of the path's own, the path can be solved for too."""
        misses, excess = self._misses(collected, thresholds, knots_px)
        noise, zero = self.noise, misses.new_zeros(())
        # A pixel's own threshold is unknown, so what all its misses share counts for less.
        kept = noise.step / (noise.step**2 + self._sizes * noise.mismatch**2).sqrt()
        shared = (1 - kept) * self._means(misses)
        steps = self._likelihood(misses, shared.index_select(0, self._owners), noise.step)
        starts = self._likelihood(excess[: self._starts], zero, noise.start)
        return steps.sum() + starts.sum() + _Silence.apply(excess, self._reach)

    def measure_noise(
        self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None = None
    ) -> EventNoise:
        misses, excess = self._misses(collected, thresholds, knots_px)
        means, sizes = self._means(misses), self._sizes[self._owners]
        within = ((misses - means[self._owners]) * (sizes / (sizes - 1)).sqrt())[sizes > 1]
        if len(within) < 100:
            return self.noise
        step = float(np.clip(_spread(within), LEAST_SD, MOST_SD))
        often = self._sizes > 1
        variance = _spread(means[often]) ** 2 - step**2 * float((1 / self._sizes[often]).mean())
        mismatch = float(np.sqrt(np.clip(variance, 0, MOST_MISMATCH**2)))
        start = np.clip(1.5 * _spread(excess[: self._starts]), np.hypot(step, mismatch), 1)
        return EventNoise(step, mismatch, float(start))

    def unexplained(self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None = None) -> float:
        """The share of steps that miss by over half a threshold."""
        return float((self._misses(collected, thresholds, knots_px)[0].abs() > 0.5).sum()) / max(
            len(self._later), 1
        )

    def curvature(self, threshold: float) -> NDArray[Any]:
        """The second derivative at each spatial frequency, were the events spread evenly."""
        some, (height, width) = self._later[:: max(len(self._later) // 20_000, 1)], self._canvas.shape
        x, y = array(self._xy[:, some] - self._xy[:, some - 1])
        lags = splat(np.full(len(x), 1 / max(len(x), 1)), x + width // 2, y + height // 2, (height, width))
        alike = fft.rfft2(fft.ifftshift(lags)).real * spline_transfer((height, width))
        weight = len(self._later) / self.noise.step**2 / (height * width * threshold**2)
        return weight * (2 - 2 * alike).clip(0)

    def path_curvature(self, collected: Tensor, threshold: float, knots: int) -> NDArray[Any]:
        """Gauss-Newton's second derivative in the knots, indexed [2 x knot + axis] twice."""
        xy = self._xy.clone().requires_grad_()
        (slopes,) = torch.autograd.grad(self._levels(collected, xy).sum(), xy)
        every = max(len(self._later) // (300 * knots), 1)
        later = array(self._later[::every])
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

    def _misses(
        self, collected: Tensor, thresholds: Tensor, knots_px: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """In thresholds: how far each step is from one, and how far each look is from the pixel's reference."""
        xy = self._xy if knots_px is None else self._places(knots_px)
        levels = self._levels(collected, xy)
        off, on = 1 / thresholds
        fired, looked = levels.split([self._count, len(levels) - self._count])
        steps = fired.diff().index_select(0, self._earlier)
        excess = (looked - levels.index_select(0, self._anchors)) * (off * on).sqrt()
        return steps * (off + (on - off) * self._on) - self._signs, excess + self._known

    def _means(self, misses: Tensor) -> Tensor:
        """Of each pixel and polarity. What all pixels share is no mismatch: a flat picture would explain it."""
        sums = torch.zeros_like(self._sizes).index_add(0, self._owners, misses.clamp(-0.6, 0.6)).view(-1, 2)
        sizes = self._sizes.view(-1, 2)
        return (sums / sizes.clamp(min=1) - sums.sum(0) / sizes.sum(0).clamp(min=1)).flatten()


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
