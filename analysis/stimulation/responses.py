"""What each target's pulses did in each ROI."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from evrig.analysis.kernels.significance import holm
from evrig.analysis.stimulation.pulses import CLEAR, Group, Pulses
from evrig.analysis.stimulation.traces import Array
from evrig.analysis.stimulation.trials import Trials, mean, p_of_rise, standard_error

WORST_CONDITION = 30  # unmixing magnifies noise by up to this


def target_name(target: Group) -> Any:
    return target[0] if len(target) == 1 else " & ".join(map(str, target)) or 0


class Crosstalk:
    """By [target, ROI]. `shares` is NaN where a target's own light was not seen, or a rise is too small to measure."""

    def __init__(self, trials: Trials, pulses: Pulses) -> None:
        self._pulses = pulses
        self.peaks = np.full((len(pulses.targets), len(pulses.numbers)), np.nan)
        self.shares, self.errors = self.peaks.copy(), self.peaks.copy()
        for row, target in enumerate(pulses.targets):
            chosen, lit = pulses.given(target) & trials.whole, pulses.places(target)
            if chosen.any() and pulses.are_measured_by(trials):
                rises = trials.rises(chosen, lit)
                self.peaks[row], errors = rises.mean(axis=0), standard_error(rises)
                own = self.peaks[row, lit].mean()
                if own > CLEAR * trials.noise[lit].mean() / np.sqrt(chosen.sum()):
                    self.shares[row], self.errors[row] = self.peaks[row] / own, errors / own
        self.lit = np.array([np.isin(pulses.numbers, target) for target in pulses.targets])
        too_small = ~self.lit & (np.abs(self.peaks) < trials.least_dff)
        self.shares[too_small] = self.errors[too_small] = np.nan

    def table(self, values: Array) -> dict[str, Any]:
        columns = {
            f"roi_{number}": column for number, column in zip(self._pulses.numbers, values.T, strict=True)
        }
        return {"roi": list(map(target_name, self._pulses.targets))} | columns

    def distances_um(self, centres_um: Array) -> Array:
        """To the nearest lit ROI."""
        apart_um = np.linalg.norm(centres_um[:, None] - centres_um, axis=-1)
        return np.array([apart_um[lit].min(axis=0) for lit in self.lit])

    def outshone(self) -> list[Group]:
        """The targets that a ROI beside them outdid."""
        rows = np.nanmax(np.where(self.lit, 0, self.shares), axis=1) >= 1
        return [target for target, beaten in zip(self._pulses.targets, rows, strict=True) if beaten]

    def unmixed(self, dff: Array) -> Array | None:
        """Possible where each ROI was lit alone, and no two of them see the same light."""
        alone = self.shares[self.lit.sum(axis=1) == 1]
        if len(alone) != len(dff) or not np.isfinite(alone).all():
            return None
        mixing = alone[np.argsort(np.argsort(self._pulses.numbers))].T
        return np.linalg.inv(mixing) @ dff if np.linalg.cond(mixing) < WORST_CONDITION else None


def fall_with_distance(distances_um: Array, shares: Array) -> tuple[float, float] | None:
    """a and σ of a exp(-d² / 2σ²), where the pairs show both a rise and a fall."""
    if len(np.unique(distances_um)) < 3 or shares.max() < 0.01 or shares.min() > shares.max() / 2:
        return None
    fit = least_squares(
        lambda guess: guess[0] * np.exp(-0.5 * (distances_um / guess[1]) ** 2) - shares,
        [min(shares.max(), 1), max(distances_um.min(), 1)],
        bounds=([0, 0.1], [1, np.inf]),
    )
    return (fit.x[0], fit.x[1]) if np.sum(fit.fun**2) < 0.25 * np.sum((shares - shares.mean()) ** 2) else None


def tested_responses(trials: Trials, pulses: Pulses, significance: float) -> pd.DataFrame:
    """The mean ΔF/F₀ during and after the pulse, for each target and ROI."""
    parts = []
    for window, samples in (("during", trials.during), ("after", trials.after)):
        levels = mean(trials.dff[..., samples], axis=-1)
        recorded = trials.whole & np.isfinite(levels[:, 0])
        shams = levels[pulses.aimed_at(()) & recorded]
        for target in pulses.targets:
            if len(responses := levels[pulses.given(target) & recorded]):
                columns = {
                    "lit": target_name(target),
                    "roi": pulses.numbers,
                    "window": window,
                    "trials": len(responses),
                    "dff": responses.mean(axis=0),
                    "standard_error": standard_error(responses),
                    "share_above_3_sd": (responses > 3 * trials.noise).mean(axis=0),
                    "against": "sham" if len(shams) >= 2 else "baseline",
                    "p": p_of_rise(responses, shams),
                }
                parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({"p": []})
    table["p_holm"] = holm(table["p"].to_numpy(float))
    table["significant"] = table["p_holm"] < significance
    return table


def trial_averages(trials: Trials, pulses: Pulses) -> pd.DataFrame:
    targets = pulses.targets + [()] * bool(pulses.aimed_at(()).any())
    names = [f"roi_{number}" for number in pulses.numbers]
    return pd.concat(
        pd.DataFrame(
            {"lit": target_name(target), "time_s": trials.time_s}
            | dict(zip(names, trials.average(pulses.given(target))[0], strict=True))
        )
        for target in targets
    )
