"""Amplitude and phase of the object behind an in-line hologram. Lengths are in sensor pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft, ndimage
from skimage.measure import block_reduce
from torch import Tensor

from evrig.analysis.superres.canvas import array, tensor
from evrig.analysis.superres.costs import l2, sparsity, total_variation
from evrig.analysis.superres.fitting import Estimate, Fit, Model
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.operators import Propagation, aperture, filtered
from evrig.analysis.superres.preconditioner import mean_spectrum
from evrig.analysis.superres.solver import Unknown, Values, solve

PADDING = 0.2  # for what lies outside the field and sheds fringes into it
FOCUS_SIDE_PX = 192
FOCUS_STEPS, CANDIDATES, TRIAL_STEPS = 160, 4, 20
ROUNDS = (0.03, np.inf), (0.01, 0.2), (0.003, 0.1)  # the priors' rounding, and what they spare
ROUND_STEPS, JOINT_ROUNDS, JOINT_STEPS = 30, 2, 45
TV_WEIGHT, L1_WEIGHT = 0.02, 0.003
JOINT_WEIGHT = 1500  # of the priors, against data that count in units of their noise


@dataclass(frozen=True)
class Hologram:
    estimate: Estimate  # of the intensity on the sensor
    field: NDArray[np.complex64]  # of the object, on the same canvas; the background is 1
    distance_px: float
    focus: tuple[NDArray[Any], NDArray[Any]]  # the distances tried, and how sharp each was


class _Retrieval:
    """A field on a padded grid, against a hologram whose background is 1."""

    def __init__(
        self, hologram: Tensor, known: Tensor, scale: int, wavelength_px: float, smoothing: float
    ) -> None:
        self._scale, self._smoothing, self._known = scale, smoothing, known
        self._depth_px = 1 / wavelength_px  # of focus, for detail of one pixel
        self._seen = aperture(hologram, scale).sqrt()
        self.inside = slice(0, hologram.shape[0]), slice(0, hologram.shape[1])
        shape = tuple(
            scale * fft.next_fast_len(int((1 + PADDING) * (side // scale)), True) for side in hologram.shape
        )
        self.space = Propagation(shape, 1 / scale, wavelength_px)
        self._fringes = torch.zeros(shape, dtype=torch.complex64, device=hologram.device)
        self._fringes[self.inside] = (hologram.sqrt() - 1) * known

    def start(self, distance_px: float) -> Values:
        field = 1 + self.space(self._fringes, -distance_px)
        return {"field": torch.view_as_real(field), "distance": tensor(distance_px).sum()}

    def intensity(self, field: Tensor, transfer: Tensor) -> Tensor:
        wave = filtered(torch.view_as_complex(field), transfer)
        return torch.view_as_real(wave[self.inside]).square().sum(-1) + 1e-6

    def prior(self, start: Tensor, rounding: float, spared: float) -> Callable[[Tensor], Tensor]:
        """What stands out in `start` by more than `spared` weighs less, or else edges and cells would fade."""
        offsets = start - start.new_tensor([1, 0])
        slopes = torch.stack([start.diff(dim=axis, append=start.narrow(axis, -1, 1)) for axis in (0, 1)])
        edge_weights = self._smoothing * TV_WEIGHT / (1 + slopes.square().sum((0, -1)).sqrt() / spared)
        cell_weights = self._smoothing * L1_WEIGHT / (1 + offsets.norm(dim=-1) / spared)

        def cost(planes: Tensor) -> Tensor:
            field = torch.view_as_complex(planes)
            return total_variation(field, rounding, edge_weights) + sparsity(
                field - 1, rounding, cell_weights
            )

        return cost

    def unknowns(self, start: Values, refocus: bool, ease: float = 1) -> dict[str, Unknown]:
        """`ease` is the inverse of the data's curvature."""
        unknowns = {"field": Unknown(start["field"], partial(torch.mul, other=ease))}
        if refocus:
            gain = 10 * ease * self._depth_px**2 / float(self._fringes.abs().square().sum() + 1e-6)
            unknowns["distance"] = Unknown(start["distance"], partial(torch.mul, other=gain), self._depth_px)
        return unknowns

    def improve(
        self, start: Values, sizes: tuple[float, float], steps: int, refocus: bool
    ) -> tuple[Values, float]:
        prior, fixed = self.prior(start["field"], *sizes), self.space.transfer(start["distance"])

        def cost(values: Values) -> Tensor:
            transfer = self.space.transfer(values["distance"]) if refocus else fixed
            predicted = aperture(self.intensity(values["field"], transfer), self._scale).sqrt()
            return (l2(predicted, self._seen, 1.0) * self._known).sum() + prior(values["field"])

        values, costs = solve(cost, self.unknowns(start, refocus), steps)
        return start | values, costs[-1]

    def focus(self) -> tuple[float, tuple[NDArray[Any], NDArray[Any]]]:
        """In focus the field's gradient is sparse, whether the object absorbs or delays. Trial fits pick the peak."""
        distances_px = np.geomspace(1.5, max(self._seen.shape) / self._scale, FOCUS_STEPS) * self._depth_px
        spectrum, found = torch.fft.fft2(self._fringes), []
        for distance_px in distances_px:
            planes = torch.view_as_real(torch.fft.ifft2(spectrum * self.space.transfer(-distance_px)))
            squares = (planes.diff(dim=0)[:, 1:].square() + planes.diff(dim=1)[1:].square()).sum(-1)
            found.append(float(squares.square().mean().sqrt() / (squares.mean() + 1e-20)))
        sharpness = np.array(found)
        over_trend = np.log(sharpness + 1e-9) - ndimage.gaussian_filter1d(
            np.log(sharpness + 1e-9), 8, mode="nearest"
        )
        peaks = np.flatnonzero(over_trend == ndimage.maximum_filter1d(over_trend, 7))
        trials = [
            self.improve(self.start(distances_px[peak]), ROUNDS[0], TRIAL_STEPS, refocus=True)
            for peak in peaks[np.argsort(-over_trend[peaks])[:CANDIDATES]]
        ]
        return float(min(trials, key=lambda trial: trial[1])[0]["distance"]), (distances_px, sharpness)


def retrieve(
    data: Measurement, found: Estimate, model: Model, wavelength_px: float, distance_px: float | None
) -> Hologram:
    """First against the hologram that was found, which is cheap, and then against the data themselves."""
    scale, refocus = found.canvas.scale, distance_px is None
    background = float(np.median(found.intensity()[found.canvas.window(0, 0, data.shape)])) + 1e-6

    def retrieval(estimate: Estimate, part: tuple[slice, ...] = ()) -> _Retrieval:
        hologram, known = (
            tensor(estimate.intensity() / background),
            tensor(estimate.coverage(data.shape) > 0.25),
        )
        return _Retrieval(hologram[part], known[part], estimate.canvas.scale, wavelength_px, model.smoothing)

    focus = np.empty(0), np.empty(0)
    if distance_px is None:
        depths = np.abs(found.intensity() / background - 1) * (found.coverage(data.shape) > 0.25)
        distance_px, focus = retrieval(found, _most_fringes(depths, FOCUS_SIDE_PX * scale)).focus()
    whole = retrieval(found)
    values = whole.start(distance_px)
    for sizes in ROUNDS:
        values, _ = whole.improve(values, sizes, ROUND_STEPS, refocus)
    # Sharp edges have detail past the grid, which would fold back. Frames alone do not hold it.
    if len(data.events) and found.canvas.can_double(scale):
        found = found.on_canvas(data, 2 * scale)
        whole = retrieval(found)
        planes = torch.nn.functional.interpolate(
            values["field"].permute(2, 0, 1)[None], scale_factor=2, mode="bilinear"
        )
        values["field"] = planes[0].permute(1, 2, 0).contiguous()
    for _ in range(JOINT_ROUNDS):
        found, values = _against_data(Fit(data, found, model), whole, values, background, refocus)

    field = block_reduce(
        array(torch.view_as_complex(values["field"])[whole.inside]), found.canvas.scale // scale, np.mean
    )
    level = np.median(field.real) + 1j * np.median(field.imag)  # the phase of the whole is arbitrary
    field = (field * abs(level) / level).astype(np.complex64)
    return Hologram(found.binned_to(scale), field, float(values["distance"]), focus)


def _against_data(
    fit: Fit, whole: _Retrieval, start: Values, background: float, refocus: bool
) -> tuple[Estimate, Values]:
    # Thresholds and floor stay as they are: this prior would pay for a fainter object with lower ones.
    numbers, floor = {name: unknown.start for name, unknown in fit.unknowns.items()}, fit.start.floor
    prior, fixed = whole.prior(start["field"], *ROUNDS[-1]), whole.space.transfer(start["distance"])

    def felt(values: Values) -> Tensor:
        intensity = whole.intensity(
            values["field"], whole.space.transfer(values["distance"]) if refocus else fixed
        )
        return ((background * intensity + floor) / (1 + floor)).clamp(min=1e-4)

    def cost(values: Values) -> Tensor:
        return fit.data_cost(fit.lens(felt(values)), numbers) + JOINT_WEIGHT * prior(values["field"])

    ease = 1 / (4 * float(mean_spectrum(fit.curvatures()).max()))
    values, costs = solve(cost, whole.unknowns(start, refocus, ease), JOINT_STEPS)
    intensity = felt(values)
    return fit.estimate(numbers, intensity.log(), fit.lens(intensity), costs), start | values


def _most_fringes(depths: NDArray[Any], side: int) -> tuple[slice, slice]:
    sums = [depths.sum(axis) for axis in (1, 0)]
    top, left = (int(np.argmax(np.convolve(line, np.ones(min(side, len(line))), "valid"))) for line in sums)
    return slice(top, top + side), slice(left, left + side)
