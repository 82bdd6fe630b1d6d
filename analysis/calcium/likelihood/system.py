"""One round's weighted least squares: the rows, with each pixel's own terms integrated out."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from evrig.analysis.calcium.likelihood import intervals
from evrig.analysis.calcium.likelihood.intervals import FROM, GAINS, TARGET, TO
from evrig.analysis.calcium.likelihood.prior import CoursePrior
from evrig.analysis.calcium.trains import Array

CG_STEPS = 8
DIAGONAL_SHARE = 0.5  # the rest of a row's weight goes to fixing its pixel's terms and its other end


class Rows(NamedTuple):
    owners: Array  # the pixel of each
    rows: Array
    sensor_columns: Array  # how each depends on its pixel's terms, other than the gains


class System:
    def __init__(self, blocks: list[Rows], pixels: int) -> None:
        owners, rows, sensor_columns = map(np.concatenate, zip(*blocks, strict=True))
        self.order = np.argsort(owners, kind="stable")
        self.owners, self.rows = owners[self.order], rows[self.order]
        self._sensor_columns = sensor_columns[self.order]
        self._starts = np.searchsorted(self.owners, np.arange(pixels + 1))
        self.parts = intervals.factor(self.rows)

    def fit_terms(self, courses: Array, means: Array, sds: Array) -> Array:
        """The pixels' terms [pixel, term] that fit these courses, under a Gaussian prior."""
        start, stop = (intervals.sample(courses, self.rows[:, end].copy()) for end in (FROM, TO))
        self._columns = np.hstack([self._sensor_columns, stop - start])
        self._misses = self.misses(means)
        white = intervals.whiten(self.parts, np.column_stack([self._columns, self._misses]))
        moments = intervals.moments(self._starts, white)
        self._white, self._moments = np.ascontiguousarray(white[:, :-1].T), moments[:, :-1, :-1]
        self.spreads = np.linalg.inv(self._moments + np.diag(sds**-2.0))
        terms = means + (self.spreads @ moments[:, :-1, -1:])[..., 0]
        self._gains = np.ascontiguousarray(terms[:, GAINS:])
        return terms

    def misses(self, terms: Array) -> Array:
        return self.rows[:, TARGET] - np.einsum("ij,ij->i", self._columns, terms[self.owners])

    def information(self, knots: int) -> Array:
        """[course, knot]: about the diagonal of the data's precision."""
        own, before, after = self.parts[:-1, 2], self.parts[:-1, 3], self.parts[1:, 3]
        times, weights = self.rows[:, [TO, FROM]].T.ravel(), np.concatenate([own - after, own - before])
        squares = np.tile(self._gains[self.owners].T ** 2, 2) * weights * DIAGONAL_SHARE
        return np.array([intervals.spread(times, each, knots) for each in squares])

    def step(
        self,
        courses: Array,
        priors: list[CoursePrior],
        factors: list[Array],
        offsets: Array,
        precisions: Array,
    ) -> tuple[Array, Array]:
        """The Gauss-Newton change of the courses, and of the sensor's terms that all pixels share.

        Those are `offsets` from their prior's mean, which has these `precisions`.
        """

        def split(vector: Array) -> tuple[Array, Array]:
            return vector[:-GAINS].reshape(courses.shape), vector[-GAINS:]

        def data(change: Array, added: Array) -> Array:
            pulled, values = intervals.pull(
                self._starts, self.rows, self.parts, self._white, self.spreads, self._gains, change, added
            )
            return np.append(pulled, values @ self._sensor_columns)

        def prior(change: Array, shared: Array) -> Array:
            return np.append(
                [each.times(row) for each, row in zip(priors, change, strict=True)], precisions * shared
            )

        def curvature(vector: Array) -> Array:
            change, shared = split(vector)
            return data(change, self._sensor_columns @ shared) + prior(change, shared)

        left = (self._moments - self._moments @ self.spreads @ self._moments).sum(axis=0)[:GAINS, :GAINS]
        shared_inverse = np.linalg.inv(left + np.diag(precisions))

        def near_inverse(vector: Array) -> Array:
            change, shared = split(vector)
            rows = [
                linalg.cho_solve_banded((lower, True), row, check_finite=False)
                for lower, row in zip(factors, change, strict=True)
            ]
            return np.append(rows, shared_inverse @ shared)

        gradient = data(np.zeros_like(courses), self._misses) - prior(courses, offsets)
        matrix, guide = (
            LinearOperator((len(gradient),) * 2, each, dtype=float) for each in (curvature, near_inverse)
        )
        return split(cg(matrix, gradient, M=guide, maxiter=CG_STEPS, rtol=1e-3)[0])
