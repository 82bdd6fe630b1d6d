"""What a course is expected to do: fall back towards rest, except at a few moments when it is driven."""

from typing import Any

import numpy as np
from scipy import linalg, ndimage

from evrig.analysis.calcium.likelihood.intervals import kernel
from evrig.analysis.calcium.trains import Array

K: dict[str, Any] = dict(  # noqa: C408
    w1=0.5,
    w2=0.5,
    sm=1.0,
    floor=0.02,
    pv=1.0,
    rounds=8,
    cg=10,
    silence=1,
    margin=1.0,
    haste=1,
    v0=0.02,
    gsd=0.2,
    bsd=0.1,
    esd=0.05,
    e0=0.15,
    debug=0,
    smooth=1.2,
    emin=0.04,
    qmin=0.03,
    out=0.3,
    nsd=2,
    stray=0.03,
    lem=1.3,
    br=3,
    er=30,
    ebg=1,
    kmax=0.985,
    k0=0.96,
    kit=2,
    w0=0.2,
    inf=0.5,
    neg=1.0,
    back=0,
    amp=0,
    rank=4,
)


class CoursePrior:
    """The drive u = x[t + 1] - kept x[t], and its change, are Gaussian with variances that are learnt knot by knot."""

    def __init__(self, course: Array, kept: float) -> None:
        self.kept = kept
        self._weights = np.ones(len(course) - 1)
        self.learn(course, np.zeros((3, len(course))))

    def learn(self, course: Array, covariance: Array) -> None:
        """`covariance[k, t]` is the posterior's, between knots t and t + k."""
        self.bands = np.zeros((3, len(course)))  # of the precision, laid out alike
        for stencil, share in (((-self.kept, 1), K["w1"]), ((self.kept, -1 - self.kept, 1), K["w2"])):
            count = len(course) - len(stencil) + 1
            pairs = [(i, j) for j in range(len(stencil)) for i in range(j + 1)]
            drive = np.correlate(course, stencil)
            power = drive**2 * (np.where(drive < 0, K["neg"], 1) if len(stencil) == 2 else 1)
            for i, j in pairs:
                power += K["pv"] * (1 + (i != j)) * stencil[i] * stencil[j] * covariance[j - i, i : i + count]
            local = ndimage.gaussian_filter1d(np.maximum(power, 0), K["sm"])
            weights = share / (local + K["floor"] ** 2 * power.mean() + 1e-10)
            for i, j in pairs:
                self.bands[j - i, i : i + count] += weights * stencil[i] * stencil[j]
            if len(stencil) == 2:
                self._weights = weights
        self.bands[0, 0] += 1 / (course[0] ** 2 + covariance[0, 0] + 1e-4)

    def learn_decay(self, course: Array) -> None:
        design = np.column_stack([course[:-1], np.ones(len(course) - 1)]) * np.sqrt(self._weights)[:, None]
        kept = np.linalg.lstsq(design, course[1:] * np.sqrt(self._weights))[0][0]
        self.kept = float(np.clip(kept, 0.5, K["kmax"]))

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
