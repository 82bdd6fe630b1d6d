"""The least variance of any unbiased estimate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evrig.analysis.bounds.polarity import Comparator


def frame_variance(
    photons_per_s: ArrayLike, exposure_s: ArrayLike, frames: ArrayLike, read_noise: float = 0
) -> Any:
    """Of the photon rate. Without read noise it is Poisson's."""
    return (np.multiply(photons_per_s, exposure_s) + read_noise**2) / np.multiply(
        frames, np.square(exposure_s)
    )


def event_variance(pixel: Comparator, change: ArrayLike, trials: ArrayLike) -> Any:
    """Of the change in one trial."""
    return 1 / np.multiply(trials, pixel.information(change))


def row_information(pixel: Comparator, intensities: ArrayLike, step_px: float, trials: float) -> NDArray[Any]:
    """Fisher's matrix for a row of pixels that moves along itself by `step_px` in each trial.

    It is singular, since events cannot tell a brighter row from a dimmer. Add a frame's information to invert it.
    """
    intensities = np.asarray(intensities, float)
    changes = -step_px * np.diff(np.eye(len(intensities)), axis=0)
    weights = trials * pixel.information(changes @ np.log(intensities))
    return (changes.T * weights) @ changes / np.outer(intensities, intensities)


def joint_variances(event_information: NDArray[Any], frame_variances: ArrayLike) -> NDArray[Any]:
    """Of each pixel's intensity, from events and frames together."""
    return np.diag(np.linalg.inv(event_information + np.diag(1 / np.asarray(frame_variances))))
