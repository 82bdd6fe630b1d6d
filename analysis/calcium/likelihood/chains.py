"""A patch's events as rows for least squares. Levels are in thresholds, and times in knots."""

import numpy as np
from scipy import special

from evrig.analysis.calcium.likelihood import intervals
from evrig.analysis.calcium.likelihood.intervals import (
    BIAS,
    EARLY,
    GAINS,
    HASTE,
    LEAK,
    SHARED,
    TARGET,
    VARIANCE,
)
from evrig.analysis.calcium.likelihood.noise import NoiseEvents
from evrig.analysis.calcium.likelihood.system import Rows, System
from evrig.analysis.calcium.trains import Array, Pixels, Trains

SLOW = 0.02  # thresholds a knot; below it, speed hardly matters to how early a pixel fires
DWELL_KNOTS, DWELL_SHARE = 5, 0.6
LEAST_JITTER, LEAST_WALK = 0.04, 0.03
MISSED_SHARE = 0.003  # of crossings, which make no event
LITTLE_LEAK = 0.3
STRAY_DENSITY = 0.3  # of a noise event's distance from the threshold
PASSING_DOUBT = 0.7  # a variance that keeps early verdicts on single events open


class Chains:
    def __init__(self, trains: Trains, knots_s: Array, pixels: Pixels, resets: bool) -> None:
        self._knots, self._end = len(knots_s), len(knots_s) - 1 - 1e-6
        self._starts, times_s, self.signs = trains.of(pixels)
        self._times = np.clip((times_s - knots_s[0]) / (knots_s[1] - knots_s[0]), 0, self._end)
        self.owners = np.repeat(np.arange(len(pixels)), np.diff(self._starts))
        self._now = now = np.flatnonzero(np.diff(self.owners) == 0) + 1  # events that have one before
        self._spans, self._alike = (
            self._times[now] - self._times[now - 1],
            self.signs[now] == self.signs[now - 1],
        )
        self.noise = NoiseEvents(pixels[self.owners], self._times, self.signs, now, self._knots)
        self._resets = (
            resets or self.noise.rate * 2 * self._knots < len(now) / 8
        )  # little noise: it hardly matters
        self.crossing = np.ones(len(times_s))  # the chance that an event is no noise
        self.crossing[now] = self.noise.chances_by_rate()
        # A pixel that flickers between two references stays longer with the one that the level is nearer to.
        brief = DWELL_SHARE * np.log1p(DWELL_KNOTS / (self._spans + 0.05)) * ~self._alike
        self._dwell = np.zeros(len(times_s))
        self._dwell[now] += brief
        self._dwell[now - 1] -= brief
        # Variances. The level at an event has a jitter of its own, and walks with each event and with time.
        self._jitter, self._walk, self._wander = 0.2**2, 0.15**2, 1e-4

    def weigh(self, courses: Array, terms: Array) -> None:
        """Judge each event by what its pixel's other events predict for it."""
        now, own = self._now, terms[self.owners]
        ahead, behind = (
            intervals.sample(courses, np.clip(self._times + by, 0, self._end)) for by in (0.5, -0.5)
        )
        speeds = self.signs * (_dots(ahead - behind, own[:, GAINS:]) + own[:, LEAK])
        self._haste = np.log1p(np.maximum(speeds, 0) / SLOW) + self._dwell  # leaves noise less time to act
        _, rows, columns = self.event_rows()
        own, parts = own[now], intervals.factor(rows)
        misses = rows[:, TARGET] - _dots(columns, own[:, :GAINS]) - self._changes(courses, own)
        misses = intervals.solve(parts, misses) / parts[:-1, 2]
        crossing, signs = self.crossing[now], self.signs[now]
        if self._resets:
            misses -= (1 - crossing) * signs * (own[:, EARLY] - own[:, HASTE] * self._haste[now])
            variances = 1 / parts[:-1, 2] - rows[:, VARIANCE] + self._variances(self._spans)
            ratios = np.exp(-0.5 * misses**2 / variances) / np.sqrt(2 * np.pi * variances) / STRAY_DENSITY
        else:  # the reference has moved by one threshold, or not at all
            moved, variances = crossing - signs * misses, 1 / parts[:-1, 2] - crossing * (1 - crossing)
            ratios = np.exp(np.clip((moved - 0.5) / (variances + PASSING_DOUBT), -20, 20))
        self.crossing[now] = self.noise.chances(ratios)

    def event_rows(self) -> Rows:
        """From each event to the next, the level has moved one threshold, less how early the two came."""
        now, before, early = self._now, self._now - 1, self.signs * self.crossing
        crossing, linked = self.crossing[now], np.diff(now, prepend=-1) == 1
        if self._resets:  # noise says nothing of the change before it, and marks the start of the next
            moved, jitters = np.ones(len(now)), np.full(len(early), self._jitter)
            variances = self._variances(self._spans) / np.maximum(crossing, 1e-6)
        else:  # noise says nothing of the level, and the reference stays
            moved, jitters = crossing, self._jitter / np.maximum(self.crossing, 0.05) ** 2
            variances = self._variances(self._spans) + jitters[now] + jitters[before] - 2 * self._jitter
            variances += crossing * (1 - crossing)
        rows = (
            self._times[before],
            self._times[now],
            self.signs[now] * moved,
            variances,
            -jitters[before] * linked,
        )
        columns = self._spans, -moved, np.diff(early)[before], -np.diff(early * self._haste)[before]
        return Rows(self.owners[now], np.column_stack(rows), np.column_stack(columns))

    def silence_rows(self, courses: Array, terms: Array) -> Rows:
        """Between events the level stayed inside the thresholds: Newton's rows for that probit term."""
        calls = intervals.closest_calls(self._starts, self._times, self.signs, courses, terms)
        after, above = np.nonzero(calls[..., 0] * ((self.crossing > 0.8) | self._resets)[:, None])
        side, start, stop = 2.0 * above - 1, self._times[after], np.minimum(calls[after, above, 0], self._end)
        early, owners = (self.signs * self.crossing)[after], self.owners[after]
        columns = np.column_stack(
            [stop - start, -np.ones(len(side)), side - early, early * self._haste[after]]
        )
        reached = calls[after, above, 1] + _dots(columns[:, BIAS:], terms[owners, BIAS:GAINS])
        sds = np.sqrt(self._variances(stop - start))
        past = (side * reached - 1) / sds
        binds = (past > -2) & (past < 6)
        past, sds = past[binds], sds[binds]
        survival = special.ndtr(-past)
        hazard = np.exp(-(past**2) / 2) / np.sqrt(2 * np.pi) / survival
        variances = sds**2 / (hazard * (hazard - past)) * (1 + MISSED_SHARE / survival)
        targets = reached[binds] - side[binds] * sds / (hazard - past)
        rows = start[binds], stop[binds], targets, variances, np.zeros(len(past))
        return Rows(owners[binds], np.column_stack(rows), columns[binds])

    def learn(self, system: System, terms: Array, fitted_terms: float) -> None:
        """MacKay's updates: each variance is scaled by its observed over its expected share of the misses."""
        events, misses = system.order < len(self._now), system.misses(terms)
        self._misses, scores = misses[events], intervals.solve(system.parts, misses)[events]
        if not self._resets:  # doubt about the events outweighs all three
            self._jitter, self._walk, self._wander = 0.12**2, 0.08**2, 1e-5
            return
        scores /= np.sqrt(max(1 - fitted_terms / (self.crossing[self._now].sum() + 1), 0.3))
        expected, between = system.parts[:-1][events, 2:].T
        seen, expected = np.array([scores**2, expected]) / np.maximum(self.crossing[self._now], 1e-6)
        linked, spans = (
            np.sum(scores[1:] * scores[:-1] * (system.rows[events, SHARED][1:] != 0)),
            self._spans + 1e-9,
        )
        jitter = self._jitter * (seen.sum() - linked) / (expected.sum() - between.sum())
        self._jitter = np.clip(jitter, LEAST_JITTER**2, 1)
        self._walk = np.clip(self._walk * seen.sum() / expected.sum(), LEAST_WALK**2, 1)
        self._wander = np.clip(self._wander * (seen @ spans) / (expected @ spans), 1e-7, 1e-2)

    def leftover(self) -> Array:
        """The sum over pixels of what the courses miss, drawn straight from each event to the next."""
        stops, spans = np.maximum(self._times[self._now], 0.5), np.maximum(self._spans, 0.5)
        slopes = self._misses * self.noise.chances_by_rate() / spans
        bends = intervals.spread(np.append(stops - spans, stops), np.append(slopes, -slopes), self._knots)
        return np.append(0, bends.cumsum().cumsum()[:-1])

    def dilution(self, courses: Array, terms: Array) -> float:
        """Least squares shrinks the gains by this. Between like events, the mean change must be one threshold."""
        now, own = self._now, terms[self.owners[self._now]]
        driven = self._alike & (np.abs(own[:, LEAK]) * self._spans < LITTLE_LEAK)
        weights = self.crossing[now] * self.crossing[now - 1] * self.signs[now] * driven
        missed = weights @ self._misses / (abs(weights @ self._changes(courses, own)) + 30)
        return float(np.clip(1 + missed, 0.9, 1.25))

    def _variances(self, spans: Array) -> Array:
        return 2 * self._jitter + self._walk + self._wander * spans

    def _changes(self, courses: Array, terms: Array) -> Array:
        return _dots(np.diff(intervals.sample(courses, self._times), axis=0)[self._now - 1], terms[:, GAINS:])


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)
