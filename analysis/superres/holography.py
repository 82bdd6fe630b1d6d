"""Amplitude and phase of the object behind an in-line hologram."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from evrig.analysis.superres.canvas import array, tensor
from evrig.analysis.superres.costs import l2, sparsity, total_variation
from evrig.analysis.superres.fitting import Estimate, Fit, Model
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.operators import Propagation, aperture
from evrig.analysis.superres.solver import Unknown, Values, solve

PADDING = 0.1  # of each side, for what lies outside the field and sheds fringes into it
FOCUS_SIDE_PX = 256
FOCUS_STEPS = 120
ROUNDINGS = (0.03, 0.01, 0.003)  # of the priors, from round to round
ROUND_STEPS, JOINT_STEPS = 60, 40
TV_WEIGHT, L1_WEIGHT = 0.01, 0.001
JOINT_WEIGHT = 300


@dataclass(frozen=True)
class Hologram:
    estimate: Estimate  # of the intensity on the sensor
    field: NDArray[np.complex64]  # of the object, on the same canvas; the background is 1
    distance_px: float
    focus: tuple[NDArray[Any], NDArray[Any]]  # the distances tried, and how sharp each was


def retrieve(
    data: Measurement, found: Estimate, model: Model, wavelength_px: float, distance_px: float | None
) -> Hologram:
    """First against the hologram that was found, which is cheap, and then against the data themselves."""
    canvas, scale = found.canvas, found.canvas.scale
    window = canvas.window(0, 0, data.shape)
    background = float(np.exp(np.median(found.log_image[window])))
    amplitude = np.sqrt(np.exp(found.log_image) / background)
    focus = _focus(amplitude[window], scale, wavelength_px)
    start_px = distance_px or float(focus[0][np.argmax(focus[1])])

    shape = tuple(fft.next_fast_len(int((1 + 2 * PADDING) * side), True) for side in canvas.shape)
    inside = slice(0, canvas.shape[0]), slice(0, canvas.shape[1])
    space = Propagation(shape, 1 / scale, wavelength_px)
    seen, known = tensor(amplitude), tensor(found.coverage(data.shape) > 0.25)
    depth_px = 1 / wavelength_px  # of focus, for detail of one pixel

    def on_sensor(values: Values) -> Tensor:
        distance = values.get("distance", start_px)
        planes = torch.view_as_real(space(torch.view_as_complex(values["field"]), distance)[inside])
        return planes.square().sum(-1)

    def prior(values: Values, rounding: float) -> Tensor:
        field = torch.view_as_complex(values["field"])
        weight = model.smoothing
        return weight * (
            TV_WEIGHT * total_variation(field, rounding) + L1_WEIGHT * sparsity(field - 1, rounding)
        )

    def against_hologram(values: Values, rounding: float) -> Tensor:
        predicted = (aperture(on_sensor(values), scale) + 1e-6).sqrt()
        return (l2(predicted, aperture(seen.square(), scale).sqrt(), 1.0) * known).sum() + prior(
            values, rounding
        )

    wave = torch.ones(shape, dtype=torch.complex64, device=seen.device)
    wave[inside] += (seen - 1) * known
    values = {"field": torch.view_as_real(space(wave, -start_px)), "distance": tensor(start_px).sum()}
    for rounding in ROUNDINGS:
        unknowns = {"field": Unknown(values["field"], lambda slope: slope)}
        if distance_px is None:
            gain = 10 * depth_px**2 / float(((seen - 1) * known).square().sum() + 1e-6)
            unknowns["distance"] = Unknown(values["distance"], partial(torch.mul, other=gain), depth_px)
        values, _ = solve(partial(against_hologram, rounding=rounding), unknowns, ROUND_STEPS)
    start_px = float(values.get("distance", start_px))

    fit = Fit(data, found, model)
    stiffness = 4 * float(fit.data_curvature().max())
    unknowns = {"field": Unknown(values["field"], lambda slope: slope / stiffness), **fit.unknowns}
    values, costs = solve(
        lambda values: (
            fit.data_cost(fit.lens(background * on_sensor(values)), values)
            + JOINT_WEIGHT * prior(values, ROUNDINGS[-1])
        ),
        unknowns,
        JOINT_STEPS,
    )
    intensity = background * on_sensor(values)
    field = array(torch.view_as_complex(values["field"].clone()))[inside]
    field = field / np.exp(1j * np.angle(np.median(field.real) + 1j * np.median(field.imag)))
    estimate = fit.estimate(values, (intensity + 1e-6).log(), fit.lens(intensity), costs)
    return Hologram(estimate, field.astype(np.complex64), start_px, focus)


def _focus(amplitude: NDArray[Any], scale: int, wavelength_px: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """In focus the field's gradient is sparsest, whether the object absorbs or delays."""
    side = min(FOCUS_SIDE_PX * scale, *amplitude.shape)
    contrast = np.abs(amplitude - 1)
    top, left = (int(np.argmax(np.convolve(contrast.sum(axis), np.ones(side), "valid"))) for axis in (1, 0))
    part = amplitude[top : top + side, left : left + side] - 1
    wave = tensor(np.pad(part, (0, fft.next_fast_len(side + side // 4, True) - side)), torch.complex64)
    space = Propagation(wave.shape, 1 / scale, wavelength_px)
    distances_px = np.geomspace(2, side / scale, FOCUS_STEPS) / wavelength_px
    spectrum, sharpness = torch.fft.fft2(wave), []
    for distance_px in distances_px:
        field = torch.fft.ifft2(spectrum * space.transfer(-distance_px))
        slopes = (field.diff(dim=0)[:, 1:].abs().square() + field.diff(dim=1)[1:].abs().square()).sqrt()
        sharpness.append(float(slopes.std() / (slopes.mean() + 1e-12)))
    return distances_px, np.array(sharpness)
