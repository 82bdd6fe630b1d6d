"""Interpolate a characterization. Nothing is extrapolated: past what was measured there are only bounds."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evrig.analysis.characterization import Characterization, characterization
from evrig.analysis.characterization.statistics import clear_sbrs, first_crossing, monotone_curve
from evrig.analysis.figures import Plot, Series
from evrig.analysis.planner.cameras import add_comparison
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.run import Run

if TYPE_CHECKING:
    from evrig.analysis.planner import Planner

TOLERANCE = 0.05  # this far past the measured range still counts as its edge
MARGIN = 1.5  # nearer to the target than this factor, the interpolation cannot decide


def advise(run: Run, params: "Planner") -> Result:
    sweep = characterization(run, Characterization(roi=params.roi))
    table = sweep.tables["conditions"].dropna(subset=["sbr", "dff"])
    rows, curves = [], []
    for threshold, measured in table.groupby("threshold"):
        if (curve := sbr_curve(measured, params.irradiance_uw_mm2)) is not None:
            rows.append({"threshold": threshold, **_forecast(*curve, measured, params)})
            curves.append(Series(*curve, f"threshold {threshold}"))
    if not rows:
        lights = ", ".join(f"{value:g}" for value in sorted(set(table["irradiance_uw_mm2"])))
        raise BadInput(
            f"irradiance_uw_mm2 = {params.irradiance_uw_mm2:g} lies outside what this run measured ({lights}); "
            "run characterize with irradiances on both sides of it"
        )
    best = max(rows, key=lambda row: row["sbr"])
    verdict, notes = _verdict(best, params)
    reach = [0, max(params.dff, table["dff"].max())]
    curves += [
        Series(reach, [params.target_sbr] * 2, "target", "dashed", 7),
        Series([params.dff], [best["sbr"]], "this indicator", "points", 5),
    ]
    frequency_hz = run.record.parameters["frequency_hz"]
    notes.append(
        f"It holds for light that rises in {500 / frequency_hz:g} ms, as the sweep's triangle did. A slower signal "
        "spreads its events over more background: characterize with a frequency_hz that suits it."
    )
    result = Result(
        numbers={"feasible": verdict, **best},
        tables={"thresholds": rows},
        figures=[Plot(f"SBR at {params.irradiance_uw_mm2:g} µW/mm²", "ΔF/F₀", "SBR", curves, log_y=True)],
        notes=notes,
    )
    add_comparison(result, run, sweep, params)
    return result


def sbr_curve(measured: pd.DataFrame, irradiance_uw_mm2: float) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """SBR against ΔF/F₀ for one threshold, interpolated in ln(SBR): a straight line would overstate a weak signal."""
    fits = {
        light: monotone_curve(rows["dff"], clear_sbrs(rows))
        for light, rows in measured.groupby("irradiance_uw_mm2")
    }
    if not min(fits) * (1 - TOLERANCE) <= irradiance_uw_mm2 <= max(fits) * (1 + TOLERANCE):
        return None
    dffs = np.linspace(0, min(fit[0][-1] for fit in fits.values()), 201)
    weights = [np.interp(np.log(irradiance_uw_mm2), np.log(list(fits)), row) for row in np.eye(len(fits))]
    return dffs, np.exp(np.array(weights) @ [np.interp(dffs, x, np.log(y)) for x, y in fits.values()])


def _forecast(
    dffs: NDArray[Any], sbrs: NDArray[Any], measured: pd.DataFrame, params: "Planner"
) -> dict[str, Any]:
    """SBR never falls as ΔF/F₀ grows, so the nearest that was tested is a bound."""
    least = measured.groupby("irradiance_uw_mm2")["dff"].min().max()
    kind = "estimate"
    if params.dff < least * (1 - TOLERANCE):
        kind = "upper bound"
    elif params.dff > dffs[-1] * (1 + TOLERANCE) or measured["sbr_is_lower_bound"].any():
        kind = "lower bound"
    return {
        "sbr": float(np.interp(max(params.dff, least), dffs, sbrs)),
        "sbr_is": kind,
        "min_dff": float(np.maximum(first_crossing(dffs[1:], sbrs[1:], params.target_sbr), least)),
    }


def _verdict(best: dict[str, Any], params: "Planner") -> tuple[str, list[str]]:
    ratio = best["sbr"] / params.target_sbr
    if best["sbr_is"] == ("upper bound" if ratio >= 1 else "lower bound"):
        return "unknown", [
            f"The sweep gives only a bound here; characterize with dffs around {params.dff:g}."
        ]
    if 1 / MARGIN < ratio < MARGIN:
        return "marginal", ["The SBR is near the target; characterize this very condition to decide."]
    return "yes" if ratio >= 1 else "no", []
