"""One round of the MAP estimate: picture, thresholds and path, from events, frames or both."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg
from skimage.measure import block_reduce
from torch import Tensor

from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.costs import Likelihood, cauchy, l2
from evrig.analysis.superres.event_cost import EventNoise
from evrig.analysis.superres.event_term import EventTerm, Misfit
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.image_prior import ImagePrior, local_slopes
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.motion import bends
from evrig.analysis.superres.operators import Lens, aperture, pixel_transfer
from evrig.analysis.superres.preconditioner import Curvature, Preconditioner, even_preconditioner
from evrig.analysis.superres.solver import Unknown, Values, solve

BEND_PX = 0.1
FLOOR_SD = 0.2  # for each pixel, since it must hold against errors of the model, which grow with their number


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
    log_image: NDArray[Any]  # of what the event pixels feel, with the frames' mean as the unit
    path: Trajectory
    contrast: float  # the geometric mean of the two thresholds
    on_over_off: float = 1
    floor: float = 0  # their dark current less the frames' offset: frame = felt + floor x (felt - 1)
    noise: EventNoise = EventNoise()  # noqa: RUF009
    misfit: Misfit = Misfit()  # noqa: RUF009
    costs: tuple[list[float], ...] = ()  # of each round so far

    def on_canvas(self, data: Measurement, scale: int) -> "Estimate":
        """On a new grid, with the path zero at the reference time."""
        path = self.path.zero_at(data.reference_us)
        canvas = Canvas.around(data.shape, path, scale)
        log_image = canvas.take(self.log_image, self.canvas, self.path.at(data.reference_us))
        return replace(self, canvas=canvas, log_image=log_image, path=path)

    def binned_to(self, scale: int) -> "Estimate":
        log_image = np.log(block_reduce(np.exp(self.log_image), self.canvas.scale // scale, np.mean))
        return replace(
            self, canvas=replace(self.canvas, shape=log_image.shape, scale=scale), log_image=log_image
        )

    def intensity(self) -> NDArray[Any]:
        return np.maximum((1 + self.floor) * np.exp(self.log_image) - self.floor, 0)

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
        self.start, canvas = start, start.canvas
        self.lens = Lens(canvas, model.blur_px)
        self.events, self.frames = None, None
        self._floor_weight = data.pixels.size / FLOOR_SD**2
        self.unknowns: dict[str, Unknown] = {}
        self._fixed = {"contrast": tensor(np.log(start.contrast)).sum(), "floor": tensor(start.floor).sum()}
        if len(data.events):
            self.events = EventTerm(
                data.events, data.pixels, start.path, canvas, start.noise, model.event_likelihood
            )
            self._add_number("ratio", np.log(start.on_over_off), start.noise.step**2 / len(data.events))
        if data.frames:
            self.frames = FrameTerm(data, start.path, canvas, model.frame_likelihood)
        if self.events and self.frames:
            variance = self.frames.variance_of_gain()
            self._add_number("floor", start.floor, 1 / (1 / variance + self._floor_weight))
            if model.contrast is None:
                self._add_number("contrast", np.log(start.contrast), min(variance, 1e-4))
        if self.events and move_path:
            self._free_path(data, self.events)
        self._prior = ImagePrior(canvas, _expected_slopes(data, start), model.smoothing)

    def run(self, steps: int) -> Estimate:
        # From a flat start the densest events miss most, and pull far less than their number promises.
        guess = Preconditioner if self.start.costs else even_preconditioner
        step = guess([*self.curvatures(), self._prior.curvature()])
        image = Unknown(tensor(self.start.log_image), step, longest=1.0)
        values, costs = solve(self.cost, {"image": image, **self.unknowns}, steps)
        log_image = self._log_image(values)
        return self.estimate(values, log_image, self.lens(log_image.exp()), costs)

    def cost(self, values: Values) -> Tensor:
        return self.data_cost(self.lens(self._log_image(values).exp()), values) + self._prior(values["image"])

    def _log_image(self, values: Values) -> Tensor:
        """The unknown is in thresholds, or else a fainter picture with a lower threshold would be the cheaper."""
        if "contrast" not in values:
            return values["image"]
        return values["image"] * (values["contrast"].exp() / self.start.contrast)

    def data_cost(self, intensity: Tensor, values: Values) -> Tensor:
        """Of the light that reaches the sensor, by whatever optics."""
        values = self._fixed | values
        total = self._floor_weight * values["floor"] ** 2 / 2
        if self.frames:
            total = total + self.frames(intensity, values["floor"])
        if self.events:
            collected = aperture(intensity, self.start.canvas.scale)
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
        noise, misfit = self.events.measure(collected, _thresholds(values), knots_px)
        return replace(
            found,
            path=found.path
            if knots_px is None
            else Trajectory(found.path.t_us, array(knots_px).astype(float)),
            contrast=float(values["contrast"].exp()),
            on_over_off=float(values["ratio"].exp()),
            noise=noise,
            misfit=misfit,
        )

    def curvatures(self) -> list[Curvature]:
        """Of the data terms, in the log picture."""
        canvas = self.start.canvas
        terms = self.events.curvatures(self.start.contrast) if self.events else []
        if self.frames:
            weights, spectrum = self.frames.curvature()
            terms.append(Curvature(weights * np.exp(2 * self.start.log_image), spectrum))
        passed = (self.lens.transfer * np.abs(pixel_transfer(canvas.shape, canvas.scale))) ** 2
        return [Curvature(weights, passed * spectrum) for weights, spectrum in terms]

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
    """Of the log intensity, per cell. They follow the last round."""
    scale = estimate.canvas.scale
    if not estimate.costs:  # each threshold climbed along the path makes an event
        per_px = len(data.events) / data.pixels.size / max(estimate.path.length_px, 1)
        return np.full(estimate.canvas.shape, estimate.contrast * (per_px + 0.3) / scale)
    return local_slopes(estimate.log_image, scale, estimate.contrast)


def _thresholds(values: Values) -> Tensor:
    return torch.stack(
        [values["contrast"] - values["ratio"] / 2, values["contrast"] + values["ratio"] / 2]
    ).exp()
