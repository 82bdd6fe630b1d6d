"""What a course is expected to do: fall back towards rest, except at a few moments when it is driven."""

from typing import Any

import numpy as np
from scipy import linalg, ndimage

from evrig.analysis.calcium.likelihood.intervals import kernel
from evrig.analysis.calcium.reconstruction import correlation
from evrig.analysis.calcium.trains import Array

USUAL_DECAY_S, LONGEST_DECAY_S = 1.2, 3.3
NEAR_KNOTS = 1.0  # over which a drive's variance is shared
LEAST_DRIVE = 0.05  # of the drive's root mean square
BACKWARD_SHARE = 0.3  # of the variance, for a drive against the usual direction


class CoursePrior:
    """The drive u = x[t + 1] - kept x[t], and its change, are Gaussian with variances that are learnt knot by knot."""

    def __init__(self, course: Array, knot_s: float) -> None:
        memory = correlation(course - course.mean(), course - course.mean())
        own_knots = max(int(np.argmax(memory < memory[0] / np.e)), 2)  # a voltage indicator is far quicker
        self.kept = np.exp(-1 / min(USUAL_DECAY_S / knot_s, own_knots))
        self._most_kept = np.exp(-knot_s / LONGEST_DECAY_S)
        self._weights = np.ones(len(course) - 1)
        self.learn(course, np.zeros((3, len(course))))

    def learn(self, course: Array, covariance: Array) -> None:
        """`covariance[k, t]` is the posterior's, between knots t and t + k."""
        self.bands = np.zeros((3, len(course)))  # of the precision, laid out alike
        for stencil in ((-self.kept, 1), (self.kept, -1 - self.kept, 1)):
            count = len(course) - len(stencil) + 1
            pairs = [(i, j) for j in range(len(stencil)) for i in range(j + 1)]
            drive = np.correlate(course, stencil)
            backward = (drive * np.sum(drive**3) < 0) & (len(stencil) == 2)
            power = drive**2 * np.where(backward, BACKWARD_SHARE, 1)
            for i, j in pairs:
                power += (1 + (i != j)) * stencil[i] * stencil[j] * covariance[j - i, i : i + count]
            local = ndimage.gaussian_filter1d(np.maximum(power, 0), NEAR_KNOTS)
            weights = 0.5 / (local + LEAST_DRIVE**2 * power.mean() + 1e-10)
            for i, j in pairs:
                self.bands[j - i, i : i + count] += weights * stencil[i] * stencil[j]
            if len(stencil) == 2:
                self._weights = weights
        self.bands[0, 0] += 1 / (course[0] ** 2 + covariance[0, 0] + 1e-4)

    def learn_decay(self, course: Array) -> None:
        design = np.column_stack([course[:-1], np.ones(len(course) - 1)]) * np.sqrt(self._weights)[:, None]
        kept = np.linalg.lstsq(design, course[1:] * np.sqrt(self._weights))[0][0]
        self.kept = float(np.clip(kept, 0.5, self._most_kept))

    def times(self, course: Array) -> Array:
        return _banded_product(self.bands, course)

    def factor(self, information: Array) -> Array:
        """Cholesky's, of the posterior precision where the data's part is taken to be diagonal."""
        bands = self.bands.copy()
        bands[0] += np.maximum(information, 0) + 1e-9 * bands[0]
        return linalg.cholesky_banded(bands, lower=True, check_finite=False)


@kernel
def _banded_product(bands: Any, x: Any) -> Any:
    product = bands[0] * x
    for k in range(1, 3):
        for t in range(len(x) - k):
            product[t] += bands[k, t] * x[t + k]
            product[t + k] += bands[k, t] * x[t]
    return product


@kernel
def banded_inverse(lower: Any) -> Any:
    """The three middle bands of the inverse, from a Cholesky factor (Takahashi's recursion)."""
    knots = lower.shape[1]
    inverse = np.zeros((3, knots + 2))
    for t in range(knots - 1, -1, -1):
        near = lower[1, t] / lower[0, t] if t + 1 < knots else 0.0
        far = lower[2, t] / lower[0, t] if t + 2 < knots else 0.0
        inverse[2, t] = -near * inverse[1, t + 1] - far * inverse[0, t + 2]
        inverse[1, t] = -near * inverse[0, t + 1] - far * inverse[1, t + 1]
        inverse[0, t] = 1 / lower[0, t] ** 2 - near * inverse[1, t] - far * inverse[2, t]
    return inverse[:, :knots]
