"""Put the characterization together."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evrig.analysis.characterization import panels, statistics
from evrig.analysis.characterization.measuring import Sweep
from evrig.analysis.figures import Plot, Series
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.roi_files import read_labels
from evrig.recordings.rois import Circle
from evrig.recordings.run import Run

if TYPE_CHECKING:
    from evrig.analysis.characterization import Characterization

MOST_DRIFT = 0.2
MOST_IRRADIANCE_ERROR = 0.1


def summarize(run: Run, params: "Characterization") -> Result:
    sweep, result = Sweep(run), Result()
    if params.rois:
        roi = read_labels(params.rois, sweep.hot.shape) > 0
    else:
        circle = Circle(*params.roi) if params.roi else sweep.find_grain()
        roi, result.numbers["roi"] = circle.mask(sweep.hot.shape), circle
    counted = roi & ~sweep.hot
    if not counted.any():
        raise BadInput(f"the ROI holds none of the {roi.shape[1]} x {roi.shape[0]} pixels")

    rows: list[dict[str, object]] = []
    for step in sweep.conditions:
        report_progress(len(rows) / len(sweep.conditions))
        rows.append(sweep.row(step, counted))
    played = pd.DataFrame(rows)
    steps, spoilt = played[played["used"]], int((~played["used"]).sum())
    if spoilt:
        result.notes.append(f"{spoilt} steps lost events or have saturated frames, and are left out.")
    background = statistics.backgrounds(steps, int(counted.sum()))
    table = statistics.conditions(steps, background)
    if not len(table):
        raise BadInput(
            f"{run.path} holds no usable condition with modulated light. {''.join(result.notes)}".strip()
        )
    targets = sorted(set(params.target_sbrs))
    minimums = statistics.minimum_dffs(table, targets)
    advice = statistics.recommendations(minimums, table, targets[len(targets) // 2])

    thresholds = sorted(set(table["threshold"]))
    main = thresholds[len(thresholds) // 2]
    clearest = max(
        (
            step
            for step in sweep.conditions
            if step.is_sound and step.tags["threshold"] == main and step.tags["dff"]
        ),
        key=lambda step: (step.tags["irradiance_uw_mm2"], step.tags["dff"]),
    )
    result.numbers |= {
        "conditions": len(table),
        "roi_pixels": int(counted.sum()),
        "hot_pixels": int(sweep.hot.sum()),
        "recommended_threshold_by_uw_mm2": {
            f"{row.irradiance_uw_mm2:g}": row.threshold for row in advice.itertuples()
        },
    }
    result.tables = {
        "recommended": advice,
        "min_dff": minimums,
        "conditions": table,
        "background": background.drop(columns="bound"),
        "steps": played,
    }
    result.images = {
        "roi": roi.astype(np.uint8),
        "hot_pixels": sweep.hot.astype(np.uint8),
        "flashes": sweep.flashes,
    }
    result.figures = panels.example(sweep, clearest, roi) + panels.sweep_plots(
        background, table, minimums, main
    )

    if table["sbr_is_lower_bound"].any():
        result.notes.append("Where steady light made no event, the SBR is a lower bound. Record for longer.")
    if (minimums["status"] == statistics.UPPER_BOUND).any():
        result.notes.append(
            "Where the least ΔF/F₀ tested already reached a target, its minimum is an upper bound."
        )
    missed = (
        steps["measured_irradiance_uw_mm2"] / steps["irradiance_uw_mm2"] - 1
    ).abs() > MOST_IRRADIANCE_ERROR
    if missed.any():
        result.notes.append(
            f"In {missed.sum()} steps the irradiance was over 10 % off its set value; see steps.csv."
        )
    if len(sweep.references) > 1:
        _add_drift(pd.DataFrame([sweep.row(step, counted) for step in sweep.references]), result)
    return result


def _add_drift(references: pd.DataFrame, result: Result) -> None:
    """One condition, repeated through the sweep, shows a drifting focus or room light."""
    rates = references["events"] / references["duration_ms"]
    drift = float((rates / max(rates[0], 1e-12) - 1).abs().max())
    result.numbers["reference_drift"] = drift
    result.tables["references"] = references
    course = [Series(np.arange(1, len(rates) + 1), rates, style="both"), Series([1], [0])]
    result.figures.append(
        Plot("The reference condition", "repeat", "events per ms", course, "It should stay level.")
    )
    if drift > MOST_DRIFT:
        result.notes.append(
            f"The reference condition drifted by {drift:.0%}: look at focus, room light and the grain."
        )
