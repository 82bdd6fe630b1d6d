"""A kymograph's correlation with itself, over shifts along the line and lags from one row to hundreds.

Long lags are taken between sums of rows, as in a multi-tau correlator. A sum then smears a streak by at most a
quarter of its shift, whatever its speed, and all lags together cost about as much as eleven.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft

PRODUCT, EARLY, LATE = range(3)
PAIRS, SQUARES, FOURTHS = range(3)


class Correlation(NamedTuple):
    """Sums over the pairs of rows whose middle lies in each hop. Hops are pooled by adding them."""

    lags: NDArray[np.float64]  # in rows
    sums: NDArray[np.float32]  # [hop, lag, PRODUCT or the EARLY or LATE row's energy in the overlap, shift]
    moments: NDArray[np.float64]  # [hop, lag, PAIRS, SQUARES or FOURTHS]


def correlate(rows: NDArray[np.float32], hop_rows: int, longest_lag: float, reach: int) -> Correlation:
    """Shifts run from -`reach` to `reach` columns."""
    hops, size = -(-len(rows) // hop_rows), fft.next_fast_len(rows.shape[1] + reach, real=True)
    shifts = np.arange(-reach, reach + 1)
    parts, summed = [], 1
    while len(lags := _lags(summed, longest_lag, len(rows))):
        spectra = fft.rfft(rows, size)
        cross = np.zeros((hops, len(lags), spectra.shape[1]), np.complex64)
        sums = np.empty((hops, len(lags), 3, len(shifts)), np.float32)
        moments = np.zeros((hops, len(lags), 3))
        _add_pairs(
            rows, spectra.real.copy(), spectra.imag.copy(), lags, hop_rows / summed, cross, sums, moments
        )
        sums[:, :, PRODUCT] = fft.irfft(cross, size)[..., shifts]
        parts.append((lags * float(summed), sums, moments))
        rows, summed = rows[: len(rows) - 1 : 2] + rows[1::2], 2 * summed
    all_lags, all_sums, all_moments = zip(*parts, strict=True)
    return Correlation(np.concatenate(all_lags), np.concatenate(all_sums, 1), np.concatenate(all_moments, 1))


def _lags(summed: int, longest_lag: float, rows: int) -> NDArray[np.int64]:
    return np.arange(1 if summed == 1 else 4, min(8, int(longest_lag / summed) + 1, rows), dtype=np.int64)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_pairs(
    rows: Any, real: Any, imaginary: Any, lags: Any, hop_rows: float, cross: Any, sums: Any, moments: Any
) -> None:
    count, columns = rows.shape
    reach = sums.shape[3] // 2
    fourths = np.zeros(count)
    for row in range(count):
        total = np.float32(0)
        for s in range(columns):
            square = rows[row, s] * rows[row, s]
            total += square * square
        fourths[row] = total
    both = np.empty((2, real.shape[1]), np.float32)
    energy = np.empty((2, columns + 1), np.float32)
    re, im, early, late = both[0], both[1], energy[0, 1:], energy[1, 1:]
    for hop in range(len(cross)):
        for place, lag in enumerate(lags):
            first = max(int(np.ceil(hop * hop_rows - (lag + 1) / 2)), 0)
            stop = min(int(np.ceil((hop + 1) * hop_rows - (lag + 1) / 2)), count - lag)
            both[:], energy[:] = 0, 0
            for row in range(first, stop):
                a, b, c, d = real[row], imaginary[row], real[row + lag], imaginary[row + lag]
                for k in range(len(re)):
                    re[k] += a[k] * c[k] + b[k] * d[k]
                for k in range(len(re)):
                    im[k] += a[k] * d[k] - b[k] * c[k]
                a, c = rows[row], rows[row + lag]
                for s in range(columns):
                    early[s] += a[s] * a[s]
                for s in range(columns):
                    late[s] += c[s] * c[s]
                moments[hop, place, PAIRS] += 1
                moments[hop, place, FOURTHS] += fourths[row] + fourths[row + lag]
            for k in range(len(re)):
                cross[hop, place, k] = complex(re[k], im[k])
            for s in range(1, columns):
                early[s] += early[s - 1]
                late[s] += late[s - 1]
            moments[hop, place, SQUARES] = early[-1] + late[-1]
            for shift in range(reach + 1):
                sums[hop, place, EARLY, reach + shift] = energy[0, columns - shift]
                sums[hop, place, LATE, reach + shift] = late[-1] - energy[1, shift]
                sums[hop, place, EARLY, reach - shift] = early[-1] - energy[0, shift]
                sums[hop, place, LATE, reach - shift] = energy[1, columns - shift]
