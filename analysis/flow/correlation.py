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
    hops, columns = -(-len(rows) // hop_rows), rows.shape[1]
    size = fft.next_fast_len(columns + reach, real=True)
    padded = np.zeros((len(rows), size), np.float32)
    padded[:, :columns] = rows
    spectra, parts, summed = fft.rfft(padded), [], 1
    while len(lags := _lags(summed, longest_lag, len(rows))):
        cross = np.empty((hops, len(lags), spectra.shape[1]), np.complex64)
        sums = np.empty((hops, len(lags), 3, 2 * reach + 1), np.float32)
        moments = np.empty((hops, len(lags), 3))
        _cross_spectra(spectra.view(np.float32), lags, hop_rows / summed, cross.view(np.float32))
        _energies(rows, lags, hop_rows / summed, sums, moments)
        products = fft.irfft(cross, size)
        sums[:, :, PRODUCT, :reach], sums[:, :, PRODUCT, reach:] = (
            products[..., -reach:],
            products[..., : reach + 1],
        )
        parts.append((lags * float(summed), sums, moments))
        rows, spectra = (both[: len(both) - 1 : 2] + both[1::2] for both in (rows, spectra))
        summed *= 2
    all_lags, all_sums, all_moments = zip(*parts, strict=True)
    return Correlation(np.concatenate(all_lags), np.concatenate(all_sums, 1), np.concatenate(all_moments, 1))


def _lags(summed: int, longest_lag: float, rows: int) -> NDArray[np.int64]:
    return np.arange(1 if summed == 1 else 4, min(8, int(longest_lag / summed) + 1, rows), dtype=np.int64)


@numba.njit(cache=True, nogil=True)
def _early_rows(hop: int, hop_rows: float, lag: int, count: int) -> tuple[int, int]:
    """First and stop, of the pairs whose middle lies in the hop."""
    first = min(max(int(np.ceil(hop * hop_rows - (lag + 1) / 2)), 0), count - lag)
    return first, max(min(int(np.ceil((hop + 1) * hop_rows - (lag + 1) / 2)), count - lag), first)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _cross_spectra(spectra: Any, lags: Any, hop_rows: float, cross: Any) -> None:
    """Real and imaginary parts alternate in both arrays. A hop's are parted first, so that loops vectorize."""
    count, size = spectra.shape
    rows = int(hop_rows) + 2 * lags[-1] + 4
    real, imaginary = np.zeros((rows, size // 2), np.float32), np.zeros((rows, size // 2), np.float32)
    re, im = np.empty(size // 2, np.float32), np.empty(size // 2, np.float32)
    for hop in range(len(cross)):
        top, bottom = _early_rows(hop, hop_rows, lags[-1], count)
        for row in range(top, min(bottom + lags[-1] + 1, count)):
            both, a, b = spectra[row], real[row - top], imaginary[row - top]
            for k in range(len(re)):
                a[k], b[k] = both[2 * k], both[2 * k + 1]
        for place, lag in enumerate(lags):
            first, stop = _early_rows(hop, hop_rows, lag, count)
            re[:], im[:] = 0, 0
            for row in range(first - top, stop - top):
                a, b, c, d = real[row], imaginary[row], real[row + lag], imaginary[row + lag]
                for k in range(len(re)):
                    re[k], im[k] = re[k] + a[k] * c[k] + b[k] * d[k], im[k] + a[k] * d[k] - b[k] * c[k]
            both = cross[hop, place]
            for k in range(len(re)):
                both[2 * k], both[2 * k + 1] = re[k], im[k]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _energies(rows: Any, lags: Any, hop_rows: float, sums: Any, moments: Any) -> None:
    count, columns = rows.shape
    reach = sums.shape[3] // 2
    squares = np.zeros((int(hop_rows) + 2 * lags[-1] + 5, columns), np.float32)  # summed down a hop's rows
    fourths = np.zeros(len(squares))
    for hop in range(len(sums)):
        top, bottom = _early_rows(hop, hop_rows, lags[-1], count)
        for row in range(min(bottom + lags[-1] + 1, count) - top):
            values, above, here, total = rows[top + row], squares[row], squares[row + 1], np.float32(0)
            for s in range(columns):
                square = values[s] * values[s]
                here[s] = above[s] + square
                total += square * square
            fourths[row + 1] = fourths[row] + total
        for place, lag in enumerate(lags):
            first, stop = _early_rows(hop, hop_rows, lag, count)
            moments[hop, place, PAIRS], moments[hop, place, SQUARES], moments[hop, place, FOURTHS] = (
                stop - first,
                0,
                0,
            )
            for kind, start in ((EARLY, first - top), (LATE, first - top + lag)):
                above, below, out = squares[start], squares[start + stop - first], sums[hop, place, kind]
                total = np.float32(0)
                for s in range(columns):
                    total += below[s] - above[s]
                moments[hop, place, SQUARES] += total
                moments[hop, place, FOURTHS] += fourths[start + stop - first] - fourths[start]
                out[reach] = without_last = without_first = total
                ahead = 1 if kind == EARLY else -1  # a shift ahead leaves out the early row's end
                for shift in range(1, reach + 1):
                    without_last -= below[columns - shift] - above[columns - shift]
                    without_first -= below[shift - 1] - above[shift - 1]
                    out[reach + ahead * shift], out[reach - ahead * shift] = without_last, without_first
