"""How frames and events spend a budget of samples. Slopes are of ln(intensity), per pixel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def frame_rate_hz(samples_per_s: float, pixels: int) -> float:
    return samples_per_s / pixels


def changes_per_s(log_image: ArrayLike, velocity_px_s: tuple[float, float]) -> NDArray[Any]:
    """Of each pixel, while the picture moves with this x and y speed."""
    down, across = np.gradient(np.asarray(log_image, float))
    return -(across * velocity_px_s[0] + down * velocity_px_s[1])


def active_share(changes_per_s: ArrayLike, threshold: float, interval_s: float) -> float:
    """Of the pixels, those that change by over a threshold within the interval."""
    return float(np.mean(np.abs(changes_per_s) * interval_s > threshold))


def events_per_s(changes_per_s: ArrayLike, threshold: float) -> float:
    return float(np.abs(changes_per_s).sum() / threshold)


def texture(mean_slope: float, samples: int = 1000) -> NDArray[Any]:
    """Sizes of the slopes along the motion, spread exponentially as in most pictures."""
    return -mean_slope * np.log1p(-(np.arange(samples) + 0.5) / samples)


def photons_per_s(irradiance_uw_mm2: float, pixel_um: float, wavelength_nm: float = 520) -> float:
    photon_j = 6.62607e-34 * 2.99792e8 / (wavelength_nm * 1e-9)
    return irradiance_uw_mm2 * 1e-6 * (pixel_um / 1000) ** 2 / photon_j
