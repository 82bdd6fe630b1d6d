"""From steps to conditions, the least detectable ΔF/F₀ and the best threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

SETTING = ["threshold", "irradiance_uw_mm2"]
ZERO_EVENTS_BOUND = 3  # with no event seen, the mean is under 3 at 95 % confidence
DRAWS = 200
CLEAR_ERRORS = 3  # a rate counts as signal when it is this many standard errors above the background
NOT_REACHED, UPPER_BOUND = "not reached", "upper bound"


def _pooled(steps: pd.DataFrame) -> dict[str, Any]:
    """The rate's error is that of counting, or the scatter of the repeats where that is larger."""
    events, duration_ms = steps["events"].sum(), steps["duration_ms"].sum()
    scatter = (steps["events"] / steps["duration_ms"]).sem() if len(steps) > 1 else 0
    return {
        "rate": events / duration_ms,
        "error": max(np.sqrt(max(events, 1)) / duration_ms, scatter),
        "bound": ZERO_EVENTS_BOUND / duration_ms,
        "irradiance": steps["measured_irradiance_uw_mm2"].mean(),
    }


def backgrounds(steps: pd.DataFrame, pixels: int) -> pd.DataFrame:
    rows = []
    for setting, repeats in steps[steps["set_dff"] == 0].groupby(SETTING):
        pooled = _pooled(repeats)
        rows.append(
            (
                *setting,
                pooled["irradiance"],
                pooled["rate"],
                pooled["error"],
                1000 * pooled["rate"] / pixels,
                pooled["bound"],
            )
        )
    names = [
        "measured_irradiance_uw_mm2",
        "background_per_ms",
        "background_error_per_ms",
        "background_hz_per_pixel",
        "bound",
    ]
    return pd.DataFrame(rows, columns=SETTING + names)


def conditions(steps: pd.DataFrame, background: pd.DataFrame) -> pd.DataFrame:
    """Repeats are pooled. A condition whose steady light was not recorded yet has no SBR."""
    rows, by_setting = [], background.set_index(SETTING)
    for (threshold, irradiance, set_dff), repeats in steps[steps["set_dff"] > 0].groupby(
        [*SETTING, "set_dff"]
    ):
        signal = _pooled(repeats)
        steady = by_setting.reindex([(threshold, irradiance)]).iloc[0].astype(float)
        floor = steady["background_per_ms"] or steady["bound"]
        sbr = signal["rate"] / floor
        rows.append(
            {
                "threshold": threshold,
                "irradiance_uw_mm2": irradiance,
                "dff": repeats["dff"].mean(),
                "event_rate_per_ms": signal["rate"],
                "background_per_ms": steady["background_per_ms"],
                "sbr": sbr,
                "sbr_error": np.hypot(signal["error"], sbr * steady["background_error_per_ms"]) / floor,
                "sbr_is_lower_bound": steady["background_per_ms"] == 0,
                "excess_sbr": sbr - 1,
                "event_rate_error_per_ms": signal["error"],
                "background_error_per_ms": steady["background_error_per_ms"],
                "set_dff": set_dff,
                "dff_error": np.sqrt((repeats["dff_error"] ** 2).sum()) / len(repeats),
                "measured_irradiance_uw_mm2": signal["irradiance"],
                "repeats": len(repeats),
            }
        )
    return pd.DataFrame(rows)


def is_clear(table: pd.DataFrame) -> Any:
    """Two events against one make an SBR of 2 by chance."""
    error = np.hypot(table["event_rate_error_per_ms"], table["background_error_per_ms"])
    return (table["event_rate_per_ms"] - table["background_per_ms"] > CLEAR_ERRORS * error).to_numpy()


def clear_sbrs(table: pd.DataFrame) -> Any:
    return np.where(is_clear(table), table["sbr"], 1)


def monotone_curve(dffs: Any, sbrs: Any) -> tuple[Any, Any]:
    """A fit that never falls. It starts at no signal, where the SBR is 1."""
    order = np.argsort(np.asarray(dffs))
    fit = np.maximum(isotonic_regression(np.asarray(sbrs)[order]).x, 1)
    return np.append(0, np.asarray(dffs)[order]), np.append(1, fit)


def first_crossing(dffs: Any, sbrs: Any, target: float) -> float:
    """On the monotone fit, interpolated in ln(SBR). It is NaN if not reached.

    Below the least ΔF/F₀ tested lies the threshold's dead zone, of unknown width, so that ΔF/F₀ is given as a bound.
    """
    dffs, fit = (values[1:] for values in monotone_curve(dffs, sbrs))
    if fit[-1] < target:
        return np.nan
    above = int(np.argmax(fit >= target))
    around = slice(max(above - 1, 0), above + 1)
    return float(np.interp(np.log(target), np.log(fit[around]), dffs[around]))


def minimum_dffs(table: pd.DataFrame, targets: Sequence[float]) -> pd.DataFrame:
    """Its range holds 68 % of the crossings when signal and background are drawn again within their errors."""
    rows, random = [], np.random.default_rng(0)
    for (threshold, irradiance), curve in table.dropna(subset=["sbr", "dff"]).groupby(SETTING):
        dffs, sbrs, steady = curve["dff"].to_numpy(), clear_sbrs(curve), curve.iloc[0]
        rates = random.normal(
            curve["event_rate_per_ms"], curve["event_rate_error_per_ms"], (DRAWS, len(curve))
        )
        floor = steady["background_per_ms"] or ZERO_EVENTS_BOUND * steady["background_error_per_ms"]
        drawn = rates / (
            floor * np.exp(random.normal(0, steady["background_error_per_ms"] / floor, (DRAWS, 1)))
        )
        drawn[:, ~is_clear(curve)] = 1
        for target in targets:
            least = first_crossing(dffs, sbrs, target)
            crossings = np.nan_to_num([first_crossing(dffs, draw, target) for draw in drawn], nan=np.inf)
            ends = np.quantile(crossings, [0.16, 0.84], method="nearest")
            status = NOT_REACHED if np.isnan(least) else UPPER_BOUND if least <= dffs.min() else "reached"
            low, high = np.where(np.isfinite(ends) & (status == "reached"), ends, np.nan)
            rows.append((threshold, irradiance, target, least, low, high, status))
    return pd.DataFrame(
        rows, columns=[*SETTING, "target_sbr", "min_dff", "min_dff_low", "min_dff_high", "status"]
    )


def recommendations(minimums: pd.DataFrame, table: pd.DataFrame, target: float) -> pd.DataFrame:
    """For each irradiance, the threshold that reaches the target with the smallest ΔF/F₀.

    Among those that reach it at the least ΔF/F₀ tested, it is the one with the highest SBR there.
    """
    rows, faintest = [], table.sort_values("set_dff").groupby(SETTING)["sbr"].first().reset_index()
    for irradiance, choices in minimums[minimums["target_sbr"] == target].merge(faintest).groupby(SETTING[1]):
        bounded = choices[choices["status"] == UPPER_BOUND]
        best = bounded.sort_values("sbr").iloc[-1] if len(bounded) else choices.sort_values("min_dff").iloc[0]
        threshold = NOT_REACHED if np.isnan(best["min_dff"]) else int(best["threshold"])
        rows.append((irradiance, target, threshold, best["min_dff"], best["status"]))
    return pd.DataFrame(rows, columns=["irradiance_uw_mm2", "target_sbr", "threshold", "min_dff", "status"])
