"""The slope of a kymograph's streaks, hop by hop (docs/flow.md)."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.flow.correlation import EARLY, FOURTHS, LATE, PAIRS, PRODUCT, SQUARES, correlate

MIN_COLUMNS = 8
LEAST_HOPS = 3
NARROW_COLUMNS, NARROW_ZOOM = 24, 4
MAX_SHIFT_PX = 48
LONGEST_LAG_HOPS = 4.5
SHORT_POOL, LONG_POOL = np.array([0.5, 1, 0.5]), np.ones(9)
MARGIN_HOPS = 10  # what an estimate needs on either side
LEAST_SCORE = 5.0
LEAST_CONFIDENCE = 0.1
LEAST_COVERAGE = 0.4
ALIAS_MARGIN = 0.15
AGREEMENT = 0.35


class Speeds(NamedTuple):
    """For the middle of each hop."""

    px_per_row: NDArray[np.float64]  # towards the last column; NaN where no flow is seen
    confidence: NDArray[np.float64]  # 0 to 1
    energy: NDArray[np.float64]  # how much the kymograph changes there


def streak_speeds(kymograph: NDArray[Any], hop_rows: int) -> Speeds:
    """`kymograph` is [time, place], of signed event counts or of brightness."""
    hops = -(-len(kymograph) // hop_rows)
    if len(kymograph) < max(LEAST_HOPS * hop_rows, 8) or kymograph.shape[1] < MIN_COLUMNS:
        return Speeds(np.full(hops, np.nan), np.zeros(hops), np.zeros(hops))
    rows = np.array(kymograph, np.float32)
    rows -= rows.mean(axis=0)  # what stands still
    if rows.shape[1] < NARROW_COLUMNS:  # a streak may cross it in a row or two, so lags must be finer
        zoom, least_px, reach = NARROW_ZOOM, 2.0, rows.shape[1] - 1
        rows = ndimage.zoom(rows, (zoom, 1), mode="reflect", grid_mode=True)
    else:
        zoom, least_px, reach = 1, 3.0, min(round(0.7 * rows.shape[1]), MAX_SHIFT_PX)
        rows = _smoothed(rows)
    lags, sums, moments = correlate(rows, hop_rows * zoom, LONGEST_LAG_HOPS * hop_rows * zoom, reach)
    half_hop = np.abs(lags - hop_rows * zoom / 2).argmin()
    squared_change = moments[:, half_hop, SQUARES] - 2 * sums[:, half_hop, PRODUCT, reach]
    energy = np.maximum(squared_change, 0) / np.maximum(moments[:, half_hop, PAIRS], 1)
    speeds, confidence = np.full(hops, np.nan), np.zeros(hops)
    for pool, apart in ((SHORT_POOL, 2), (LONG_POOL, 0)):
        # A longer window must not carry a speed into a stall.
        wanted = np.isnan(speeds) & (energy > 0.3 * ndimage.convolve1d(energy, pool / pool.sum()))
        _search(lags, sums, moments, pool, wanted, rows.shape[1], least_px, speeds, confidence)
        if apart:
            speeds[~_is_confirmed(speeds, apart)] = np.nan
    speeds[~_is_confirmed(speeds, 3)] = np.nan
    if not _covers_most(np.isfinite(speeds), energy):
        speeds[:] = np.nan
    return Speeds(speeds * zoom, np.where(np.isnan(speeds), 0, confidence), energy)


def _is_confirmed(speeds: NDArray[np.float64], apart: int) -> NDArray[np.bool_]:
    """Noise makes a streak now and then, but not the same one again a window later."""
    if len(speeds) < 2 * apart:
        return np.isfinite(speeds)
    padded = np.pad(speeds, apart, constant_values=np.nan)
    nearest = np.fmin(np.abs(padded[2 * apart :] - speeds), np.abs(padded[: -2 * apart] - speeds))
    return nearest < AGREEMENT * np.abs(speeds)


def _covers_most(found: NDArray[np.bool_], energy: NDArray[np.float64]) -> bool:
    """Smooth blotches line up by chance for a while. In a vessel, streaks are there whenever anything changes."""
    if not found.any():
        return False
    weights = np.minimum(energy, np.median(energy[found]))
    return bool(weights[found].sum() >= LEAST_COVERAGE * weights.sum())


@numba.njit(cache=True, nogil=True, fastmath=True)
def _smoothed(rows: Any) -> Any:
    smooth = np.empty((rows.shape[0], rows.shape[1] - 2), np.float32)
    for row in range(len(rows)):
        values, out = rows[row], smooth[row]
        for s in range(len(out)):
            out[s] = values[s] + values[s + 1] + values[s + 1] + values[s + 2]
    return smooth


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _search(
    lags: Any, sums: Any, moments: Any, pool: Any, wanted: Any, columns: int, least_px: float,
    speeds: Any, confidence: Any,
) -> None:  # fmt: skip
    """Fills `speeds` and `confidence` where they are wanted and a streak is found."""
    width = sums.shape[3]
    reach = width // 2
    rho, samples = np.empty((len(lags), width), np.float32), np.empty(len(lags))
    pooled = np.empty((3, width), np.float32)
    overlap = 1 - np.arange(reach + 1) / columns
    scores = np.empty((len(lags), reach + 1), np.float32)
    for hop in range(len(wanted)):
        if not wanted[hop]:
            continue
        for lag in range(len(lags)):
            pooled[:] = 0
            pairs = squares = fourths = 0.0
            for other in range(max(hop - len(pool) // 2, 0), min(hop + len(pool) // 2 + 1, len(wanted))):
                weight = np.float32(pool[other - hop + len(pool) // 2])
                for kind in range(3):
                    for shift in range(width):
                        pooled[kind, shift] += weight * sums[other, lag, kind, shift]
                pairs += weight * moments[other, lag, PAIRS]
                squares += weight * moments[other, lag, SQUARES]
                fourths += weight * moments[other, lag, FOURTHS]
            floor = np.float32(0.01 * squares + 1e-15)  # an overlap that is nearly empty proves nothing
            for shift in range(width):
                early, late = max(pooled[EARLY, shift], floor), max(pooled[LATE, shift], floor)
                rho[lag, shift] = pooled[PRODUCT, shift] / (np.sqrt(early) * np.sqrt(late))
            # Sparse events are worth fewer samples than their bins, and neighbouring columns are alike.
            samples[lag] = min(pairs * columns, 1.5 * squares**2 / (fourths + 1e-30)) / 2
            for shift in range(reach + 1):
                one_way = rho[lag, reach + shift] - rho[lag, reach - shift]
                scores[lag, shift] = one_way * np.sqrt(samples[lag] * overlap[shift] / 2)
        speed, score = _best_ray(lags, scores)
        if score >= LEAST_SCORE:
            for _ in range(2):  # the second time, with the lags that suit the better speed
                speed, sure = _climb(lags, rho, samples, overlap, least_px, speed)
            if sure >= LEAST_CONFIDENCE and not _is_alias(lags, rho, samples, least_px, speed):
                speeds[hop], confidence[hop] = speed, min(sure, 1.0)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _best_ray(lags: Any, scores: Any) -> tuple[float, float]:
    """Flicker and standing patterns correlate alike both ways, so they score nothing."""
    reach = scores.shape[1] - 1
    best_speed = best = 0.0
    speed = 1 / lags[-1]
    while speed * lags[0] < reach - 1:
        total, count = 0.0, 0
        for lag in range(len(lags)):
            shift = speed * lags[lag]
            if 1 <= shift < reach - 1:
                whole = int(shift)
                total += scores[lag, whole] + (shift - whole) * (scores[lag, whole + 1] - scores[lag, whole])
                count += 1
        if count and abs(total) / np.sqrt(count) > best:
            best_speed, best = speed if total > 0 else -speed, abs(total) / np.sqrt(count)
        speed *= 1.03
    return best_speed, best


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _climb(
    lags: Any, rho: Any, samples: Any, overlap: Any, least_px: float, speed: float
) -> tuple[float, float]:
    """To the nearest top of the mean correlation: its speed, and its height less the mirrored ray's.

    Lags and weights stay fixed, or they would shift the top.
    """
    reach = len(overlap) - 1
    weights, longest = np.zeros(len(lags)), 0.0
    for lag in range(len(lags)):
        shift = abs(speed) * lags[lag]
        if least_px <= shift <= reach - 2:
            weights[lag], longest = samples[lag] * overlap[int(shift)], lags[lag]
    if not longest:
        return 0.0, 0.0
    step, start = 0.25 / longest, speed
    for _ in range(40):
        below, here, above = (
            _along(lags, rho, weights, speed - step),
            _along(lags, rho, weights, speed),
            _along(lags, rho, weights, speed + step),
        )
        if here >= max(below, above):
            speed += step * (above - below) / (2 * (2 * here - above - below) + 1e-30)
            if not (speed / start > 0.4 and abs(speed) * longest < reach + 4):
                break
            return speed, here - _along(lags, rho, weights, -speed)
        speed += step if above > below else -step
    return 0.0, 0.0


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _is_alias(lags: Any, rho: Any, samples: Any, least_px: float, speed: float) -> bool:
    """Whether, at the ray's first lag, the cells match clearly better at another shift."""
    reach, lag = rho.shape[1] // 2, 0
    while lag < len(lags) - 1 and abs(speed) * lags[lag] < least_px:
        lag += 1
    here = best = -1.0
    for shift in range(-reach * 3 // 4, reach * 3 // 4 + 1):
        if abs(shift) >= least_px:
            best = max(best, rho[lag, reach + shift])
    for shift in range(-reach, reach + 1):
        if abs(shift - speed * lags[lag]) < 1.5:
            here = max(here, rho[lag, reach + shift])
    return best - here > ALIAS_MARGIN + 3 / np.sqrt(samples[lag] + 1)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _along(lags: Any, rho: Any, weights: Any, speed: float) -> float:
    """The mean correlation on a ray, by a cubic B-spline: it is smooth, so tops do not stick to whole pixels."""
    last = rho.shape[1] - 1
    total = weight = 0.0
    for lag in range(len(lags)):
        if weights[lag]:
            place = min(max(last / 2 + speed * lags[lag], 0), last)
            whole = int(place)
            u = place - whole
            total += weights[lag] * (
                (1 - u) ** 3 * rho[lag, max(whole - 1, 0)]
                + (3 * u**3 - 6 * u**2 + 4) * rho[lag, whole]
                + (-3 * u**3 + 3 * u**2 + 3 * u + 1) * rho[lag, min(whole + 1, last)]
                + u**3 * rho[lag, min(whole + 2, last)]
            )
            weight += 6 * weights[lag]
    return total / weight
