"""Whether a speed from frames follows each cell, or takes it for one further down the line."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

CLOSEST_CELLS_UM = 7.0
REACH = 0.9  # of the line
LEAST_LEAD = 0.35  # of the way from a wrong pairing's correlation to what the noise allows
MARGIN, NOISE_MARGIN = 0.02, 0.1
MOST_DOUBTED = 0.3  # of a line's speeds; with more, the others passed by chance


def is_aliased(
    kymograph: NDArray[Any],
    px_per_row: NDArray[np.float64],
    hop_rows: int,
    fastest_px: float,
    um_per_px: float,
) -> NDArray[np.bool_]:
    """For each hop. Cells move at most `fastest_px` from row to row.

    Rows that are paired wrongly match no better than a row matches itself some cells further on. So where flow that
    fast could pair them wrongly, they must match clearly better than that.
    """
    found = np.isfinite(px_per_row)
    aliased = np.zeros_like(found)
    if not found.any() or 2 * fastest_px * um_per_px < CLOSEST_CELLS_UM:
        return aliased
    raw = kymograph - kymograph.mean(axis=0)
    rows = raw[:, :-2] + 2 * raw[:, 1:-1] + raw[:, 2:]
    noise = np.diff(raw, 2).var() / rows.var()  # both filters pass white noise alike
    farthest_px, reach_px = fastest_px + np.nanmax(np.abs(px_per_row)), REACH * rows.shape[1]
    alike = np.array(
        [_correlation(rows, rows, shift) for shift in range(int(min(farthest_px, reach_px)) + 1)]
    )
    rivals = alike[np.minimum.accumulate(alike) < 0]  # past a cell's own width
    if not len(rivals) and farthest_px < reach_px:
        return aliased
    rival = _peak(rivals) if len(rivals) else 0
    least = rival + max(LEAST_LEAD * (1 - noise - rival), MARGIN + NOISE_MARGIN * noise)
    for hop in np.flatnonzero(found):
        window, step = (
            rows[max(int(hop) - 1, 0) * hop_rows : (hop + 2) * hop_rows],
            round(float(px_per_row[hop])),
        )
        matches = [_correlation(window[:-1], window[1:], shift) for shift in range(step - 2, step + 3)]
        aliased[hop] = _peak(np.array(matches)) < least
    return found if aliased.sum() > MOST_DOUBTED * found.sum() else aliased


def _correlation(early: NDArray[Any], late: NDArray[Any], shift: int) -> float:
    """Over the columns that overlap."""
    overlap = max(early.shape[1] - abs(shift), 0)
    a, b = early[:, max(-shift, 0) :][:, :overlap].ravel(), late[:, max(shift, 0) :][:, :overlap].ravel()
    return float(a @ b) / (float(a @ a) * float(b @ b) + 1e-30) ** 0.5


def _peak(values: NDArray[Any]) -> float:
    """The top of the parabola through the greatest and its neighbours."""
    top = int(values.argmax())
    if not 0 < top < len(values) - 1:
        return float(values[top])
    before, here, after = values[top - 1 : top + 2]
    return float(here + (after - before) ** 2 / (8 * (2 * here - before - after) + 1e-30))
