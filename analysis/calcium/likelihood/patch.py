"""Fit a patch of pixels that share a few time courses. Levels are in thresholds, and times in knots."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, special

from evrig.analysis.calcium.likelihood import intervals
from evrig.analysis.calcium.likelihood.intervals import BIAS, EARLY, GAINS, HASTE, LEAK, SHARED, VARIANCE
from evrig.analysis.calcium.likelihood.noise import NoiseEvents
from evrig.analysis.calcium.likelihood.prior import CoursePrior, K, banded_inverse
from evrig.analysis.calcium.likelihood.start import first_guess
from evrig.analysis.calcium.likelihood.system import System
from evrig.analysis.calcium.trains import Array, Pixels, Trains

LEAST_PAIRS = 20  # of successive events; with fewer, the first guess stands


@dataclass(frozen=True)
class Patch:
    """ln I of its pixels is gains @ courses."""

    pixels: Pixels
    gains: Array
    courses: Array
    sd: Array  # of the pixels' mean, at each knot
    sensor: dict[str, float]  # what was learnt about the pixels


def fit_patch(trains: Trains, knots_s: Array, pixels: Pixels) -> Patch:
    courses, gains = first_guess(trains, pixels, knots_s)
    steps = trains.steps[:, pixels].mean(axis=0)
    sd, sensor = np.full(len(knots_s), 0.5), {}
    if np.maximum(trains.counts[pixels] - 1, 0).sum() >= LEAST_PAIRS:
        fit = _Fit(trains, knots_s, pixels, courses, gains)
        for number in range(K["rounds"]):
            fit.improve(number)
        courses, gains, sd, sensor = fit.courses, fit.terms[:, GAINS:], fit.sd(), fit.sensor()
    return Patch(
        pixels,
        (gains * steps[:, None]).astype(np.float32),
        signal.detrend(courses),
        sd * steps.mean(),
        sensor,
    )


class _Fit:
    def __init__(self, trains: Trains, knots_s: Array, pixels: Pixels, courses: Array, gains: Array) -> None:
        self._knots, self._knot_s = len(knots_s), knots_s[1] - knots_s[0]
        self._end = self._knots - 1 - 1e-6
        self._starts, times_s, self._signs = trains.of(pixels)
        self._times = np.clip((times_s - knots_s[0]) / self._knot_s, 0, self._end)
        self._owners = np.repeat(np.arange(len(pixels)), np.diff(self._starts))
        self._later = later = (
            np.flatnonzero(np.diff(self._owners) == 0) + 1
        )  # the events that have one before
        self._places = tuple(along - along.min() for along in np.divmod(pixels, trains.shape[1]))
        self._noise = NoiseEvents(
            self._times[later], self._signs[later], self._signs[later] == self._signs[later - 1], self._knots
        )
        self._crossing = np.ones(len(times_s))  # the chance that an event is no noise
        self._crossing[later] = 1 - 1 / (1 + self._noise.odds())

        self.courses = courses - np.median(courses, axis=1, keepdims=True)
        self._priors = [CoursePrior(course, K["k0"]) for course in self.courses]
        leak = np.median(np.bincount(self._owners, self._signs, len(pixels))) / self._knots
        self._usual = np.array([leak, 0, K["e0"] * self._crossing.mean(), 0])
        self._means = np.column_stack([np.tile(self._usual, (len(pixels), 1)), gains])
        self._sds = np.array(
            [0.3 * abs(leak) + 1 / self._knots, K["bsd"], K["esd"], 1e-3, *[K["gsd"]] * len(courses)]
        )
        self.terms = self._means.copy()
        # The level at an event is off by a jitter of its own, and by a walk that grows with events and with time.
        self._jitter, self._walk, self._wander = K["w0"] ** 2, 0.15**2, 1e-4

    def improve(self, number: int) -> None:
        self._haste = self._speeds()
        self._weigh_events()
        blocks = [self._event_rows(), *([self._silence_rows()] if number and K["silence"] else [])]
        owners, rows, columns = map(np.concatenate, zip(*blocks, strict=True))
        system = System(owners, rows, columns, len(self.terms))
        system.fit_terms(self.courses, self._means, self._sds)
        information = system.information(self._knots)
        factors = [prior.factor(each) for prior, each in zip(self._priors, information, strict=True)]
        # Noise taken for crossings would be explained away by these terms, so noise holds them tighter.
        crossings, strays = self._crossing.sum(), (1 - self._crossing).sum()
        precisions = np.array(
            [
                1e-6,
                100 + K["br"] * crossings + K["er"] * strays,
                100 + K["er"] * strays,
                1000 + K["er"] * strays,
            ]
        )
        change, shared = system.step(
            self.courses, self._priors, factors, self._means[0, :GAINS] - self._usual, precisions
        )
        self.courses = self.courses + change
        self._means[:, :GAINS] += shared
        self.terms = system.fit_terms(self.courses, self._means, self._sds)
        self._learn_variances(system)
        self._learn_pixels(np.einsum("ukk->uk", system.spreads))
        self._variances = []
        for prior, course, lower in zip(self._priors, self.courses, factors, strict=True):
            if number >= K["kit"]:
                prior.learn_decay(course)
            prior.learn(course, covariance := banded_inverse(lower))
            self._variances.append(covariance[0])
        if K["debug"]:
            print(
                number,
                len(self.courses),
                len(self._later),
                len(rows),
                np.sqrt([self._jitter, self._walk, self._wander]).round(3),
                self._means[0, :GAINS].round(3),
                self._sds.round(3),
                self._crossing.mean().round(2),
                self._priors[0].kept,
            )

    def _speeds(self) -> Array:
        """A level that comes fast leaves noise less time to fire the pixel early."""
        before, after = (
            intervals.sample(self.courses, np.clip(self._times + half, 0, self._end)) for half in (-0.5, 0.5)
        )
        terms = self.terms[self._owners]
        slopes = np.einsum("ij,ij->i", after - before, terms[:, GAINS:]) + terms[:, LEAK]
        return K["haste"] * np.log1p(np.maximum(self._signs * slopes, 0) / K["v0"])

    def _event_rows(self) -> tuple[Array, Array, Array]:
        """From each event to the next, the level has moved one threshold, less how early the two came."""
        now, before = self._later, self._later - 1
        spans, early = self._times[now] - self._times[before], self._signs * self._crossing
        late = -early * self._haste
        variances = (self._walk + self._wander * spans + 2 * self._jitter) / np.maximum(
            self._crossing[now], 1e-6
        )
        shared = -self._jitter * (np.diff(now, prepend=-1) == 1)
        rows = np.column_stack([self._times[before], self._times[now], self._signs[now], variances, shared])
        columns = np.column_stack(
            [spans, -np.ones(len(now)), early[now] - early[before], late[now] - late[before]]
        )
        return self._owners[now], rows, columns

    def _weigh_events(self) -> None:
        """Each event is judged by what its pixel's other events predict for it."""
        now = self._later
        owners, rows, columns = self._event_rows()
        terms, levels = self.terms[owners], intervals.sample(self.courses, self._times)
        columns = np.hstack([columns, levels[now] - levels[now - 1]])
        parts = intervals.factor(rows)
        misses = (
            intervals.solve(parts, self._signs[now] - np.einsum("ij,ij->i", columns, terms)) / parts[:-1, 2]
        )
        misses -= (
            (1 - self._crossing[now])
            * self._signs[now]
            * (terms[:, EARLY] - terms[:, HASTE] * self._haste[now])
        )
        own = self._walk + self._wander * columns[:, LEAK] + 2 * self._jitter
        self._crossing[now] = self._noise.chances(misses, 1 / parts[:-1, 2] - rows[:, VARIANCE] + own)

    def _silence_rows(self) -> tuple[Array, Array, Array]:
        """Between events the level stayed inside the thresholds: Newton's rows for that probit term, where it binds."""
        calls = intervals.closest_calls(self._starts, self._times, self._signs, self.courses, self.terms)
        after, above = np.nonzero(calls[..., 0])
        side, start, stop = 2.0 * above - 1, self._times[after], np.minimum(calls[after, above, 0], self._end)
        early = (self._signs * self._crossing)[after]
        columns = np.column_stack(
            [stop - start, -np.ones(len(side)), side - early, early * self._haste[after]]
        )
        terms = self.terms[self._owners[after], BIAS:GAINS]
        reached = calls[after, above, 1] + np.einsum("ij,ij->i", columns[:, BIAS:], terms)
        sds = np.sqrt(self._walk + self._wander * (stop - start) + 2 * self._jitter)
        past = (side * reached - 1) / sds - K["margin"]
        binds = (past > -2) & (past < 6)
        past, sds = past[binds], sds[binds]
        survival = special.ndtr(-past)
        hazard = np.exp(-(past**2) / 2) / np.sqrt(2 * np.pi) / survival
        weights = (
            hazard * (hazard - past) / sds**2 * survival / (survival + 0.003)
        )  # a few events do go missing
        targets = reached[binds] - side[binds] * sds / (hazard - past)
        rows = np.column_stack(
            [start[binds], stop[binds], targets, 1 / weights / K["silence"], np.zeros(len(past))]
        )
        return self._owners[after[binds]], rows, columns[binds]

    def _learn_variances(self, system: System) -> None:
        """MacKay's updates: each variance is scaled by its observed over its expected share of the misses."""
        events = system.order < len(self._later)
        scores = intervals.solve(system.parts, system.misses(self.terms))[events]
        expected, between = system.parts[:-1][events, 2:].T
        rows, inflation = system.rows[events], 1 / np.maximum(self._crossing[self._later], 1e-6)
        fitted = np.sum(1 - np.einsum("ukk->uk", system.spreads) / self._sds**2)
        seen = (
            scores**2
            * inflation
            / (unspent := max(1 - fitted / (self._crossing[self._later].sum() + 1), 0.3))
        )
        expected, spans = expected * inflation, rows[:, 1] - rows[:, 0] + 1e-9
        linked = np.sum(scores[1:] * scores[:-1] * (rows[1:, SHARED] != 0)) / unspent
        self._walk = np.clip(self._walk * seen.sum() / expected.sum(), K["qmin"] ** 2, 1)
        self._wander = np.clip(self._wander * (seen @ spans) / (expected @ spans), 1e-7, 1e-2)
        self._jitter = np.clip(
            self._jitter * (seen.sum() - linked) / (expected.sum() - between.sum()), K["emin"] ** 2, 1
        )

    def _learn_pixels(self, variances: Array) -> None:
        """Gains are expected near their neighbours'. The spread of every term is learnt."""
        for k in range(GAINS, len(self._sds)):
            own_precision = 1 / variances[:, k] - self._sds[k] ** -2 + 1e-6
            own = self._means[:, k] + (self.terms[:, k] - self._means[:, k]) / (
                variances[:, k] * own_precision
            )
            self._means[:, k] = self._smooth(own, 1 / (1 / own_precision + self._sds[k] ** 2))
        determined = np.sum(1 - variances / self._sds**2, axis=0)
        sds = np.sqrt((np.sum((self.terms - self._means) ** 2, axis=0) + 3 * self._sds**2) / (determined + 3))
        self._sds[:HASTE] = np.minimum(sds[:HASTE], [np.inf, 0.2, 0.1])
        if K["ebg"]:
            self._sds[GAINS:] = np.clip(sds[GAINS:], 0.15, 0.6)

    def _smooth(self, values: Array, weights: Array) -> Array:
        sums = np.zeros((*(along.max() + 1 for along in self._places), 2))
        sums[self._places] = np.column_stack([values * weights, weights])
        total, weight = ndimage.gaussian_filter(sums, K["smooth"], mode="constant", axes=(0, 1))[
            self._places
        ].T
        return total / weight

    def sd(self) -> Array:
        return np.sqrt(self.terms[:, GAINS:].mean(axis=0) ** 2 @ self._variances)

    def sensor(self) -> dict[str, float]:
        leak, bias, early, _ = self._means[0, :GAINS]
        return {
            "on_over_off_threshold": (1 + bias) / (1 - bias),
            "fires_early_by_thresholds": early,
            "drift_thresholds_per_s": leak / self._knot_s,
            "noise_events_hz_per_pixel": 2 * self._noise.rate / self._knot_s / len(self.terms),
        }
