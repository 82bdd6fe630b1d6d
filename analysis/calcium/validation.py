"""Score traces against the sCMOS's, and methods against each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import stdtr

from evrig.analysis.calcium.reconstruction import correlation, without_line
from evrig.analysis.calcium.trains import Array
from evrig.analysis.kernels.significance import holm

STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))


def scores(traces: Array, reference: Array, times_s: Array) -> dict[str, Array]:
    """For each ROI. Both lose their line first. A trace that is constant has no PCC."""
    own, true = (without_line(each, times_s) for each in (traces, reference))
    shared, own_power, true_power = (
        np.mean(a * b, axis=1) for a, b in ((own, true), (own, own), (true, true))
    )
    own_power, true_power = (np.where(power > 1e-16, power, np.nan) for power in (own_power, true_power))
    period_s = np.median(np.diff(times_s))
    return {
        "pcc": shared / np.sqrt(own_power * true_power),
        "gain": shared / true_power,
        "rmse": np.sqrt(np.mean((own - true) ** 2, axis=1)),
        "lag_s": np.array([_lag(a, b) for a, b in zip(own, true, strict=True)]) * period_s,
    }


def _lag(own: Array, true: Array) -> float:
    """In frames. It is reported, and never used to raise a PCC."""
    if not np.isfinite([own, true]).all():
        return np.nan
    match = correlation(own, true)
    lags = np.arange(1 - len(true), len(true))
    best = int(lags[match[lags].argmax()])
    before, top, after = match[[best - 1, best, best + 1]]
    return best + (after - before) / (2 * max(2 * top - before - after, 1e-30))


def paired_tests(pccs: Mapping[str, Array]) -> list[dict[str, Any]]:
    """The first method against each other one: two-sided t-tests on the ROIs' PCCs, with Holm's correction."""
    (name, own), *others = pccs.items()
    rows: list[dict[str, Any]] = []
    for other, theirs in others:
        both = np.isfinite(own) & np.isfinite(theirs)
        if both.sum() < 2 or not np.ptp((own - theirs)[both]):
            continue
        pair = np.array([own[both], theirs[both]])
        t, p = _t_test(pair)
        stars = next((mark for level, mark in STARS if p < level), "ns")
        rows.append(
            {"method": name, "against": other, "rois": int(both.sum()), "t": t, "p": p, "significance": stars}
        )
        rows[-1]["p_fisher_z"] = _t_test(np.arctanh(np.clip(pair, -1 + 1e-9, 1 - 1e-9)))[1]
    for row, corrected in zip(rows, holm(np.array([row["p"] for row in rows])), strict=True):
        row["p_holm"] = corrected
    return rows


def _t_test(pair: Array) -> tuple[float, float]:
    gaps = pair[0] - pair[1]
    t = gaps.mean() / gaps.std(ddof=1) * np.sqrt(len(gaps))
    return t, 2 * stdtr(len(gaps) - 1, -abs(t))
