"""Fit a patch of pixels that share a few time courses. Levels are in thresholds, and times in knots."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from evrig.analysis.calcium.likelihood.chains import Chains
from evrig.analysis.calcium.likelihood.intervals import BIAS, GAINS, HASTE
from evrig.analysis.calcium.likelihood.prior import CoursePrior, banded_inverse
from evrig.analysis.calcium.likelihood.start import first_guess
from evrig.analysis.calcium.likelihood.system import System
from evrig.analysis.calcium.reconstruction import without_line
from evrig.analysis.calcium.trains import Array, Pixels, Trains

LEAST_PAIRS = 20  # of successive events; with fewer, the first guess stands
ROUNDS, ROUNDS_BEFORE_DECAY = 6, 3
USUAL_EARLY = 0.15
FAINT_SD = 0.16  # of a course that is no larger than the pixels' noise
NEIGHBOURS_PX = 1.0
MANY_COURSES = 3  # as in motion, where a few courses never describe the pixels wholly
SCALE_SD, LEVEL_SD = 0.04, 0.025  # what the posterior leaves out: a share of the trace, and thresholds


@dataclass(frozen=True)
class Patch:
    """ln I of its pixels is gains @ courses."""

    pixels: Pixels
    gains: Array
    courses: Array
    sd: Array  # of the pixels' mean, at each knot
    sensor: dict[str, float]  # what was learnt about the pixels


def fit_patch(trains: Trains, knots_s: Array, resets: bool, pixels: Pixels) -> Patch:
    courses, gains = first_guess(trains, pixels, knots_s)
    steps, sd, sensor = trains.steps[:, pixels].mean(axis=0), np.full(len(knots_s), 0.5), {}
    if np.maximum(trains.counts[pixels] - 1, 0).sum() >= LEAST_PAIRS:
        fit = _Fit(
            Chains(trains, knots_s, pixels, resets),
            np.divmod(pixels, trains.shape[1]),
            knots_s,
            courses,
            gains,
        )
        for number in range(ROUNDS):
            fit.improve(number)
        courses, gains, sd = fit.outcome()
        # The stated ON threshold sets the scale, and the OFF threshold is whatever the events make it.
        steps, sensor = steps * trains.steps[1, pixels].mean() / steps.mean() / (1 + fit.bias), fit.sensor()
    gains = (gains * steps[:, None]).astype(np.float32)
    return Patch(pixels, gains, without_line(courses), sd * steps.mean(), sensor)


class _Fit:
    def __init__(
        self, chains: Chains, places: tuple[Array, Array], knots_s: Array, courses: Array, gains: Array
    ) -> None:
        self._knots, self._knot_s = len(knots_s), knots_s[1] - knots_s[0]
        self._chains = chains
        self._places = tuple(along - along.min() for along in places)
        self._courses = courses - np.median(courses, axis=1, keepdims=True)
        faint = np.clip((FAINT_SD - courses[0].std()) / (FAINT_SD / 3), 0, 1)
        self._faintness = float(faint * (np.ptp(courses[0]) < 1))
        self._priors = [CoursePrior(course, self._knot_s) for course in self._courses]
        # Each pixel's terms have a Gaussian prior, whose means and spreads are learnt.
        leak = np.median(np.bincount(chains.owners, chains.signs, len(gains))) / self._knots
        self._usual = np.array([leak, 0, USUAL_EARLY * chains.crossing.mean(), 0])
        self._means = np.column_stack([np.tile(self._usual, (len(gains), 1)), gains])
        self._sds = np.array([0.3 * abs(leak) + 1 / self._knots, 0.1, 0.05, 1e-3, *[0.2] * len(courses)])
        self._terms = self._means.copy()

    def improve(self, number: int) -> None:
        chains = self._chains
        chains.weigh(self._courses, self._terms)
        blocks = [chains.event_rows(), *([chains.silence_rows(self._courses, self._terms)] if number else [])]
        system = System(blocks, len(self._terms))
        system.fit_terms(self._courses, self._means, self._sds)
        information = system.information(self._knots)
        factors = [prior.factor(each) for prior, each in zip(self._priors, information, strict=True)]
        offsets = self._means[0, :GAINS] - self._usual
        change, shared = system.step(self._courses, self._priors, factors, offsets, self._shared_precisions())
        self._courses = self._courses + change
        self._means[:, :GAINS] += shared
        self._terms = system.fit_terms(self._courses, self._means, self._sds)

        variances = np.einsum("ukk->uk", system.spreads)
        determined = np.sum(1 - variances / self._sds**2, axis=0)
        chains.learn(system, self._terms, determined.sum())
        self._learn_pixels(variances, determined)
        self._covariances = [banded_inverse(lower) for lower in factors]
        for prior, course, covariance in zip(self._priors, self._courses, self._covariances, strict=True):
            if number >= ROUNDS_BEFORE_DECAY:
                prior.learn_decay(course)
            prior.learn(course, covariance)

    def _shared_precisions(self) -> Array:
        """Thresholds of zero would explain any events, so these terms are held tighter the more noise there is."""
        crossings = self._chains.crossing.sum()
        held = 30 * (len(self._chains.crossing) - crossings)
        early = 20 * crossings * self._faintness  # a faint course and a late firing trade against each other
        return np.array([1e-6, 100 + 3 * crossings + held, 100 + held + early, 1000 + held])

    def _learn_pixels(self, variances: Array, determined: Array) -> None:
        """Gains are expected near their neighbours'."""
        for k in range(GAINS, len(self._sds)):
            own_precision = 1 / variances[:, k] - self._sds[k] ** -2 + 1e-6
            moved = (self._terms[:, k] - self._means[:, k]) / (variances[:, k] * own_precision)
            self._means[:, k] = self._smooth(
                self._means[:, k] + moved, 1 / (1 / own_precision + self._sds[k] ** 2)
            )
        squares = np.sum((self._terms - self._means) ** 2, axis=0)
        sds = np.sqrt((squares + 3 * self._sds**2) / (determined + 3))
        self._sds[:HASTE] = np.minimum(sds[:HASTE], [np.inf, 0.2, 0.1])
        self._sds[GAINS:] = np.clip(sds[GAINS:], 0.15, 0.6)

    def _smooth(self, values: Array, weights: Array) -> Array:
        sums = np.zeros((*(along.max() + 1 for along in self._places), 2))
        sums[self._places] = np.column_stack([values * weights, weights])
        sums = ndimage.gaussian_filter(sums, NEIGHBOURS_PX, mode="constant", axes=(0, 1))[self._places]
        return sums[:, 0] / sums[:, 1]

    def outcome(self) -> tuple[Array, Array, Array]:
        """Courses, gains, and the s.d. of the pixels' mean."""
        courses, gains = self._courses, self._terms[:, GAINS:]
        shares = gains.mean(axis=0)
        posterior = shares**2 @ [covariance[0] for covariance in self._covariances]
        level_sd = LEVEL_SD * (1 + self._faintness + 3 * (1 - self._chains.crossing.mean()))
        sd = np.sqrt(posterior + (SCALE_SD * shares @ courses) ** 2 + level_sd**2)
        if len(courses) < MANY_COURSES:
            return courses * self._chains.dilution(courses, self._terms), gains, sd
        courses = np.vstack([courses, self._chains.leftover() / len(gains)])
        return courses, np.column_stack([gains, np.ones(len(gains))]), sd

    @property
    def bias(self) -> float:
        return float(np.clip(self._means[0, BIAS], -0.3, 0.3))

    def sensor(self) -> dict[str, float]:
        leak, _, early, _ = self._means[0, :GAINS]
        return {
            "on_over_off_threshold": (1 + self.bias) / (1 - self.bias),
            "fires_early_by_thresholds": early,
            "drift_thresholds_per_s": leak / self._knot_s,
            "noise_events_hz_per_pixel": 2 * self._chains.noise.rate / self._knot_s / len(self._terms),
        }
