"""Robust straight-line fits of place against time, and the pairing of a bead's two fronts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.beads.fronts import TIME, Fronts
from evrig.analysis.beads.linking import LEAST_FRONTS, PLACE

TUKEY = 4.0  # residuals beyond this many medians have no weight
FINEST_PX = 0.03  # no residual is taken for smaller
BEND = 0.4  # in diameters: a track that strays further from its line is cut in two
LEAST_WAY = 0.5  # in diameters
MOST_ERROR = 0.05  # of the speed
Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Fit:
    fronts: Fronts
    middle_ms: float
    middle_px: Vector
    px_per_ms: Vector
    variance: float  # of each component of the velocity
    residuals_px: Vector

    def at(self, time_ms: float) -> Vector:
        return self.middle_px + self.px_per_ms * (time_ms - self.middle_ms)


@dataclass(frozen=True)
class Track:
    """The ON front, and the OFF front if it was found. They share a velocity, but each has its own intercept."""

    on: Fit
    px_per_ms: Vector
    error_px_per_ms: float
    paired: bool


def fit_line(fronts: Fronts) -> Fit:
    """Tukey's biweight, from the median slope between the two halves."""
    times, places, half = fronts[:, TIME], fronts[:, PLACE], len(fronts) // 2
    slope = np.median((places[half:] - places[:-half]) / (times[half:] - times[:-half])[:, None], axis=0)
    middle_ms = float(times.mean())
    middle = np.median(places - np.outer(times - middle_ms, slope), axis=0)
    for _ in range(5):
        residuals = np.linalg.norm(places - middle - np.outer(times - middle_ms, slope), axis=1)
        typical = max(float(np.median(residuals)), FINEST_PX)
        weights = np.maximum(1 - (residuals / (TUKEY * typical)) ** 2, 0) ** 2
        middle_ms, middle = float(weights @ times / weights.sum()), weights @ places / weights.sum()
        leverage = weights @ (times - middle_ms) ** 2
        slope = (weights * (times - middle_ms)) @ (places - middle) / leverage
    variance = typical**2 / leverage * len(fronts) / (len(fronts) - 2)
    return Fit(fronts, middle_ms, middle, slope, variance, residuals)


def straight_runs(fronts: Fronts, diameter_px: float) -> Iterator[Fit]:
    waiting = [fronts]
    while waiting:
        if len(fronts := waiting.pop()) < LEAST_FRONTS:
            continue
        fit, times, places = fit_line(fronts), fronts[:, TIME], fronts[:, PLACE]
        if np.quantile(fit.residuals_px, 0.85) > BEND * diameter_px:
            chord = places[0] + np.outer((times - times[0]) / np.ptp(times), places[-1] - places[0])
            corner = int(np.linalg.norm(places - chord, axis=1).argmax())
            waiting += [fronts[:corner], fronts[corner + 1 :]]
        elif np.hypot(*fit.px_per_ms) * np.ptp(times) >= LEAST_WAY * diameter_px:
            yield fit


def paired(on_fits: list[Fit], off_fits: list[Fit], diameter_px: float) -> list[Track]:
    """Each ON front is a bead. An OFF front on the same line at the same time adds to its fit."""
    off = np.array(
        [[*fit.fronts[[0, -1], TIME], *fit.at(0), *fit.px_per_ms, fit.variance] for fit in off_fits]
    ).reshape(-1, 7)
    tracks = []
    for fit in sorted(on_fits, key=lambda fit: fit.fronts[0, TIME]):
        speed = float(np.hypot(*fit.px_per_ms))
        then = off[(off[:, 0] < fit.middle_ms) & (fit.middle_ms < off[:, 1])]
        x, y = (then[:, 2:4] + then[:, 4:6] * fit.middle_ms - fit.middle_px).T
        along_x, along_y = fit.px_per_ms / speed
        ahead, aside = np.abs(x * along_x + y * along_y), np.abs(y * along_x - x * along_y)
        agrees = ((then[:, 4:6] - fit.px_per_ms) ** 2).sum(axis=1) < 16 * (then[:, 6] + fit.variance)
        partners = np.flatnonzero(agrees & (aside < diameter_px / 2) & (ahead < 3 * diameter_px))
        velocity, variance = fit.px_per_ms, fit.variance
        if len(partners):
            partner = then[partners[ahead[partners].argmin()]]
            share = variance / (variance + partner[6])
            velocity, variance = velocity + share * (partner[4:6] - velocity), variance * (1 - share)
        if np.sqrt(variance) < MOST_ERROR * speed:
            tracks.append(Track(fit, velocity, float(np.sqrt(variance)), bool(len(partners))))
    return tracks
