"""One round of the MAP estimate: picture, thresholds and path, from events, frames or both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, ndimage
from torch import Tensor

from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import Likelihood, cauchy, l2, laplacian, sparsity, total_variation
from evrig.analysis.superres.event_term import EventNoise, EventTerm
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.motion import bends
from evrig.analysis.superres.operators import Lens, aperture, convolve
from evrig.analysis.superres.solver import Unknown, Values, solve

BEND_PX = 0.1
FLOOR_SD = 0.01
TV_SHARE = 0.25  # beside the L1 norm of the Laplacian
LEAST_SLOPE = 0.1  # thresholds per sensor pixel


@dataclass(frozen=True)
class Model:
    """The parts that a setup or a user may change."""

    frame_likelihood: Likelihood = l2
    event_likelihood: Likelihood = cauchy
    blur_px: float = 0
    smoothing: float = 1
    contrast: float | None = None  # in ln units, where it is known


@dataclass(frozen=True)
class Estimate:
    canvas: Canvas
    log_image: NDArray[Any]  # ln(intensity + floor), with the frames' mean as the unit
    path: Trajectory
    contrast: float  # the geometric mean of the two thresholds
    on_over_off: float = 1
    floor: float = 0  # the event pixel's dark current, less the frame's offset
    noise: EventNoise = EventNoise()  # noqa: RUF009
    unexplained: float = 0  # the share of events that the picture and the path do not account for
    costs: tuple[list[float], ...] = ()  # of each round so far

    def on_canvas(self, data: Measurement, scale: int) -> "Estimate":
        """On a new grid, with the path zero at the reference time."""
        path = self.path.zero_at(data.reference_us)
        canvas = Canvas.around(data.shape, path, scale)
        log_image = canvas.take(self.log_image, self.canvas, self.path.at(data.reference_us))
        return replace(self, canvas=canvas, log_image=log_image, path=path)

    def coverage(self, sensor: tuple[int, int]) -> NDArray[Any]:
        """How much of the path each cell spent on the sensor, against the cell that spent most."""
        knots = np.arange(len(self.path.t_us))
        times_us = np.interp(np.linspace(0, knots[-1], 2 * len(knots)), knots, self.path.t_us)
        corners = np.zeros(np.add(self.canvas.shape, 1))
        for x, y in np.vstack([np.rint(-self.path.at(times_us)).astype(int), [0, 0]]):
            rows, columns = self.canvas.window(x, y, sensor)
            corners[np.ix_([rows.start, rows.stop], [columns.start, columns.stop])] += [[1, -1], [-1, 1]]
        counts = corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
        return counts / counts.max()


class Fit:
    """The cost of one round, and its unknowns."""

    def __init__(self, data: Measurement, start: Estimate, model: Model, move_path: bool = False) -> None:
        self.start, self._model, canvas = start, model, start.canvas
        self.lens = Lens(canvas, model.blur_px)
        self.events, self.frames = None, None
        self.unknowns: dict[str, Unknown] = {}
        self._fixed = {"contrast": tensor(np.log(start.contrast)).sum(), "floor": tensor(start.floor).sum()}
        self._curvature = np.zeros_like(self.lens.transfer)
        if len(data.events):
            self.events = EventTerm(
                data.events, data.pixels, start.path, canvas, start.noise, model.event_likelihood
            )
            self._curvature += self.events.curvature(start.contrast)
            self._add_number("ratio", np.log(start.on_over_off), start.noise.step**2 / len(data.events))
        if data.frames:
            self.frames = FrameTerm(data.frames, start.path, canvas, model.frame_likelihood)
            self._curvature += self.frames.curvature()
        if self.events and self.frames:
            self._add_number("floor", start.floor, 30 * self.frames.sd**2 / data.pixels.size)
            if model.contrast is None:
                self._add_number(
                    "contrast", np.log(start.contrast), 10 * start.noise.step**2 / len(data.events)
                )
        if self.events and move_path:
            self._free_path(data, self.events)
        slopes = _expected_slopes(data, start)
        self._weights = tensor(model.smoothing / slopes / canvas.scale**2)
        self._rounding, self._slope = tensor(slopes), float(np.mean(slopes**-2) ** -0.5)

    def run(self, steps: int) -> Estimate:
        image = Unknown(tensor(self.start.log_image), self._image_step(), longest=1.0)
        values, costs = solve(self.cost, {"image": image, **self.unknowns}, steps)
        return self.estimate(values, values["image"], self.lens(values["image"].exp()), costs)

    def cost(self, values: Values) -> Tensor:
        # In thresholds, or else a fainter picture with a lower threshold would always be the cheaper.
        image = values["image"] * (self.start.contrast / (self._fixed | values)["contrast"].exp())
        prior = TV_SHARE * total_variation(image, self._rounding, self._weights)
        prior = prior + sparsity(laplacian(image), self._rounding, self._weights)
        return self.data_cost(self.lens(values["image"].exp()), values) + prior

    def data_cost(self, intensity: Tensor, values: Values) -> Tensor:
        """Of the light that reaches the sensor, by whatever optics."""
        values = self._fixed | values
        collected = aperture(intensity, self.start.canvas.scale)
        total = (values["floor"] / FLOOR_SD) ** 2 / 2
        if self.frames:
            total = total + self.frames(collected - values["floor"])
        if self.events:
            total = total + self.events(collected, _thresholds(values), values.get("path"))
        if "path" in values:
            total = total + ((self._bending @ values["path"]).square().sum(1) + 1).sqrt().sum()
        return total

    def estimate(self, values: Values, log_image: Tensor, intensity: Tensor, costs: list[float]) -> Estimate:
        values, found = self._fixed | values, self.start
        found = replace(
            found, log_image=array(log_image), floor=float(values["floor"]), costs=(*found.costs, costs)
        )
        if self.events is None:
            return found
        knots_px = values.get("path")
        collected = aperture(intensity, found.canvas.scale)
        return replace(
            found,
            path=found.path
            if knots_px is None
            else Trajectory(found.path.t_us, array(knots_px).astype(float)),
            contrast=float(values["contrast"].exp()),
            on_over_off=float(values["ratio"].exp()),
            noise=self.events.measure_noise(collected, _thresholds(values), knots_px),
            unexplained=self.events.unexplained(collected, _thresholds(values), knots_px),
        )

    def data_curvature(self) -> NDArray[Any]:
        """In the log image, at each spatial frequency."""
        scale, (across, down) = self.start.canvas.scale, self.start.canvas.frequencies()
        box = np.sinc(scale * across) / np.sinc(across) * np.sinc(scale * down) / np.sinc(down)
        return self._curvature * (box * self.lens.transfer) ** 2

    def _image_step(self) -> Callable[[Tensor], Tensor]:
        """Every term is nearly a convolution, so that one division of the spectrum nearly solves the problem."""
        across, down = self.start.canvas.frequencies()
        squares = 4 * np.sin(np.pi * across) ** 2 + 4 * np.sin(np.pi * down) ** 2 + 1e-3
        prior = (
            self._model.smoothing
            * (TV_SHARE + squares)
            * squares
            / (self._slope * self.start.canvas.scale) ** 2
        )
        transfer = tensor(1 / (self.data_curvature() + prior))
        return lambda slope: convolve(slope, transfer)

    def _add_number(self, name: str, start: float, variance: float) -> None:
        self.unknowns[name] = Unknown(tensor(start).sum(), lambda slope: slope * variance, longest=0.2)

    def _free_path(self, data: Measurement, events: EventTerm) -> None:
        path = self.start.path
        bending = bends(path.t_us, data.events.t_us).toarray() / BEND_PX
        collected = aperture(self.lens(tensor(self.start.log_image).exp()), self.start.canvas.scale)
        curvature = events.path_curvature(collected, self.start.contrast, len(path.t_us))
        curvature += np.kron(bending.T @ bending, np.eye(2)) + np.eye(len(curvature))
        inverse, self._bending = tensor(linalg.inv(curvature)), tensor(bending)
        self.unknowns["path"] = Unknown(
            tensor(path.xy_px), lambda slope: inverse @ slope.flatten(), longest=0.5
        )


def _expected_slopes(data: Measurement, estimate: Estimate) -> NDArray[Any]:
    """Of the log intensity, per cell. The priors follow the last round, so that texture and flat both suit them."""
    scale = estimate.canvas.scale
    if not estimate.costs:  # each threshold climbed along the path makes an event
        per_px = len(data.events) / data.pixels.size / max(estimate.path.length_px, 1)
        return np.full(estimate.canvas.shape, estimate.contrast * (per_px + 0.3) / scale)
    slopes = ndimage.uniform_filter(np.hypot(*np.gradient(estimate.log_image)), 4 * scale + 1)
    return ndimage.uniform_filter(slopes, 4 * scale + 1) + LEAST_SLOPE * estimate.contrast / scale


def _thresholds(values: Values) -> Tensor:
    return torch.stack(
        [values["contrast"] - values["ratio"] / 2, values["contrast"] + values["ratio"] / 2]
    ).exp()
