"""What optics and sensor do to a picture. Each is a differentiable function of a torch image."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from torch import Tensor

from evrig.analysis.kernels import warping
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.measurement import FramePixels


class _Convolve(torch.autograd.Function):
    """The adjoint is the conjugate filter, which costs less than autograd's way through two transforms."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, transfer: Tensor) -> Tensor:
        ctx.transfer = transfer
        return torch.fft.irfft2(torch.fft.rfft2(image).mul_(transfer), image.shape)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        return torch.fft.irfft2(torch.fft.rfft2(slope).mul_(ctx.transfer.conj()), slope.shape), None


def convolve(image: Tensor, transfer: Tensor) -> Tensor:
    return _Convolve.apply(image, transfer)


class _Aperture(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, scale: int) -> Tensor:
        ctx.scale = scale
        return _box(image, scale, -1)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        return _box(slope, ctx.scale, 1), None


def _box(image: Tensor, scale: int, way: int) -> Tensor:
    for axis in (0, 1):
        total = image / scale
        for step in range(1, scale):
            total.add_(image.roll(way * step, axis), alpha=1 / scale)
        image = total
    return image


def aperture(image: Tensor, scale: int) -> Tensor:
    """What a sensor pixel collects with its first cell on each cell. Every `scale`th is the downsampled image."""
    return _Aperture.apply(image, scale)


def pixel_transfer(shape: tuple[int, ...], scale: int, size_px: float = 1) -> NDArray[Any]:
    """`aperture` as a filter, for a pixel of any size about the same centre."""
    across, down = (
        np.sinc(size_px * scale * f) / np.sinc(f) * np.exp(1j * np.pi * (scale - 1) * f)
        for f in (fft.rfftfreq(shape[1]), fft.fftfreq(shape[0]))
    )
    return np.outer(down, across)


def spline_transfer(shape: tuple[int, ...]) -> NDArray[Any]:
    """Takes samples to the coefficients of the cubic spline through them."""
    across, down = (3 / (2 + np.cos(2 * np.pi * f)) for f in (fft.rfftfreq(shape[1]), fft.fftfreq(shape[0])))
    return np.outer(down, across)


class _ReadSpline(torch.autograd.Function):
    """On the processor, with the compiled kernels and their adjoint."""

    @staticmethod
    def forward(ctx: Any, coefficients: Tensor, xy: Tensor) -> Tensor:
        ctx.shape, ctx.xy, ctx.slopes = coefficients.shape, array(xy), None
        if not xy.requires_grad:
            return torch.from_numpy(warping.sample(array(coefficients), *ctx.xy))
        found = torch.from_numpy(warping.sample_with_slopes(array(coefficients), *ctx.xy))
        ctx.slopes = found[1:]
        return found[0].clone()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, Tensor | None]:
        spread = torch.from_numpy(warping.splat(array(slope), ctx.xy[0], ctx.xy[1], ctx.shape))
        return spread, None if ctx.slopes is None else ctx.slopes * slope


def read_spline(coefficients: Tensor, xy: Tensor) -> Tensor:
    """The cubic spline at points given as a row of x and a row of y, in cells."""
    return gather_spline(coefficients, xy) if xy.is_cuda else _ReadSpline.apply(coefficients, xy)


def gather_spline(coefficients: Tensor, xy: Tensor) -> Tensor:
    """The same in plain torch, for any device: four bilinear readings make one cubic one."""
    whole, size = xy.detach().floor(), xy.new_tensor(coefficients.shape[::-1])[:, None]
    part, rest = xy - whole, 1 - (xy - whole)
    first, last = rest**3 / 6, part**3 / 6
    lower = first + 2 / 3 - part**2 * (1 + rest) / 2
    sides = [(lower, whole - first / lower), (1 - lower, whole + 1 + last / (1 - lower))]
    sides = [(weight, 2 * place / (size - 1) - 1) for weight, place in sides]
    grid = torch.stack([torch.stack([x[0], y[1]], -1) for _, x in sides for _, y in sides])
    weights = torch.stack([x[0] * y[1] for x, _ in sides for y, _ in sides])
    readings = torch.nn.functional.grid_sample(coefficients[None, None], grid[None], align_corners=True)
    return (readings[0, 0] * weights).sum(0)


class Exposure:
    """From the intensity to a frame: the mean over the places of the path and over each pixel, then downsampling."""

    def __init__(
        self,
        canvas: Canvas,
        sensor: tuple[int, ...],
        places_px: NDArray[Any],
        pixels: FramePixels | None = None,
    ) -> None:
        scale, self._sensor, self._scale = canvas.scale, sensor, canvas.scale
        cells = scale * (-places_px - [canvas.left, canvas.top])
        first = np.maximum(np.floor(cells.min(axis=0)).astype(int) - 3 * scale, 0)
        needed = np.ceil(cells.max(axis=0)).astype(int) - first + scale * (np.array(sensor[::-1]) + 4)
        size = np.minimum([fft.next_fast_len(int(side), True) for side in needed], canvas.shape[::-1])
        first = np.minimum(first, canvas.shape[::-1] - size)
        self._window = slice(first[1], first[1] + size[1]), slice(first[0], first[0] + size[0])
        shape, (x, y) = (int(size[1]), int(size[0])), (cells - first).T
        # Another camera's pixels may lie before the first of the grid, so the blurred image is made with a lead.
        lead = 3 * scale if pixels else 0
        self.kernel = warping.splat(np.full(len(x), 1 / len(x)), x, y, shape)
        transfer = fft.rfft2(np.roll(self.kernel, -lead, (0, 1))).conj() * spline_transfer(shape)
        transfer *= pixel_transfer(shape, scale, pixels.size_px if pixels else 1)
        self._xy = None
        if pixels:
            self._xy = tensor(scale * (np.indices(sensor)[::-1] + pixels.offsets_px).reshape(2, -1) + lead)
            transfer *= spline_transfer(shape)
        self._transfer = tensor(transfer, torch.complex64)

    def __call__(self, intensity: Tensor) -> Tensor:
        blurred = convolve(intensity[self._window], self._transfer)
        if self._xy is not None:
            return read_spline(blurred, self._xy).view(self._sensor)
        return blurred[:: self._scale, :: self._scale][: self._sensor[0], : self._sensor[1]]


class Lens:
    """A relay or an objective: magnification is in the grid's pitch, so what is left is a Gaussian blur."""

    def __init__(self, canvas: Canvas, blur_px: float = 0) -> None:
        across, down = canvas.frequencies()
        variance = (blur_px * canvas.scale) ** 2
        # The sampled Gaussian has no negative lobe, so that the logarithm of its image exists.
        self.transfer = np.exp(variance * (np.cos(2 * np.pi * across) + np.cos(2 * np.pi * down) - 2))
        self._transfer = tensor(self.transfer) if blur_px else None

    def __call__(self, image: Tensor) -> Tensor:
        return image if self._transfer is None else convolve(image, self._transfer)


class Propagation:
    """Free space, by the angular spectrum. Lengths are in any one unit."""

    def __init__(self, shape: tuple[int, ...], pitch: float, wavelength: float) -> None:
        squares = fft.fftfreq(shape[0], pitch)[:, None] ** 2 + fft.fftfreq(shape[1], pitch) ** 2
        # Without the plane wave's own phase, which is huge and the same everywhere, single precision is enough.
        along = np.sqrt(np.maximum(wavelength**-2 - squares, 0)) - 1 / wavelength
        self._radians, self._travels = tensor(2 * np.pi * along), tensor(squares < wavelength**-2)

    def transfer(self, distance: Tensor | float) -> Tensor:
        return torch.polar(self._travels, self._radians * distance)

    def __call__(self, field: Tensor, distance: Tensor | float) -> Tensor:
        return filtered(field, self.transfer(distance))


def filtered(field: Tensor, transfer: Tensor) -> Tensor:
    return torch.fft.ifft2(torch.fft.fft2(field) * transfer)
