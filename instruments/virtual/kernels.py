"""The compiled loops of the optics and the readouts. They are imported where used, so a dry run loads no numba."""

from typing import Any

import numba
import numpy as np

ELECTRONS_PER_COUNT = 0.5
READ_NOISE_ELECTRONS = 1.6


@numba.njit(cache=True, nogil=True, fastmath=True)
def resample(image: Any, matrix: Any, left: int, top: int, samples: int, seen: Any) -> Any:
    """Bilinear, at `samples` x `samples` points in each pixel. The loops are apart so that two vectorize."""
    (height, width), columns, flat, f32 = image.shape, seen.shape[1], image.ravel(), np.float32
    seen[:] = 0
    if min(height, width) < 2:
        return f32(0)
    corners, (across, down, weights) = (
        np.empty(columns, np.uint32),
        [np.empty(columns, f32) for _ in range(3)],
    )
    upper_left, upper_right, lower_left, lower_right = [np.empty(columns, f32) for _ in range(4)]
    right, below = flat[1:], flat[width:]
    right_below, weight = below[1:], f32(1 / samples**2)
    fetched, touched = 0, f32(0)
    for row in range(seen.shape[0]):
        for point in range(samples**2):
            x = left + (point % samples + 0.5) / samples - 0.5
            y = top + row + (point // samples + 0.5) / samples - 0.5
            u0, du = f32(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]), f32(matrix[0, 0])
            v0, dv = f32(matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]), f32(matrix[1, 0])
            # A slanted line meets many rows, which the processor does not foresee. Read in order, they come quickly.
            u1, v1 = u0 + du * columns, v0 + dv * columns
            for ahead in range(max(fetched, int(min(v0, v1))), min(int(max(v0, v1)) + 3, height)):
                for column in range(max(int(min(u0, u1)), 0), min(int(max(u0, u1)), width), 16):
                    touched += image[ahead, column]
                fetched = ahead + 1
            for k in range(columns):
                u, v = u0 + du * f32(np.int32(k)), v0 + dv * f32(np.int32(k))
                inside = (u >= 0) & (u < f32(width - 1)) & (v >= 0) & (v < f32(height - 1))
                u, v = u if inside else f32(0), v if inside else f32(0)
                corners[k] = np.int32(v) * np.int32(width) + np.int32(u)
                across[k], down[k] = u - f32(np.int32(u)), v - f32(np.int32(v))
                weights[k] = weight if inside else f32(0)
            for k in range(columns):
                corner = corners[k]
                upper_left[k], upper_right[k] = flat[corner], right[corner]
                lower_left[k], lower_right[k] = below[corner], right_below[corner]
            sums = seen[row]
            for k in range(columns):
                upper = upper_left[k] + across[k] * (upper_right[k] - upper_left[k])
                lower = lower_left[k] + across[k] * (lower_right[k] - lower_left[k])
                sums[k] += weights[k] * (upper + down[k] * (lower - upper))
    return touched  # or else the compiler would leave those reads out


@numba.njit(cache=True, nogil=True, error_model="numpy")
def in_ticks(parts: Any, heard: Any, start_us: float, stop_us: float, us_per_s: float, tick_us: int) -> Any:
    """The columns of the events, each at the next tick of the readout. A counting sort puts them in order."""
    first_tick, width, is_heard = int(np.ceil(start_us / tick_us)), np.uint32(heard.shape[1]), heard.ravel()
    last, lead = int(np.ceil(stop_us / tick_us)) - first_tick, start_us / tick_us - first_tick
    ticks_per_s = us_per_s / tick_us
    places = np.zeros(last + 2, np.int64)
    for times_s, codes in parts:
        for k in range(len(codes)):
            tick = min(max(int(np.ceil(lead + times_s[k] * ticks_per_s)), 0), last)
            places[tick + 1] += is_heard[codes[k] >> 1]
    for tick in range(last + 1):
        places[tick + 1] += places[tick]
    count = places[-1]
    t_us, on = np.empty(count, np.int64), np.empty(count, np.bool_)
    x, y = np.empty(count, np.uint16), np.empty(count, np.uint16)
    for tick in range(last + 1):
        t_us[places[tick] : places[tick + 1]] = (first_tick + tick) * tick_us
    for times_s, codes in parts:
        for k in range(len(codes)):
            if is_heard[codes[k] >> 1]:
                tick = min(max(int(np.ceil(lead + times_s[k] * ticks_per_s)), 0), last)
                place, pixel = places[tick], np.uint32(codes[k] >> 1)
                y[place], x[place], on[place] = pixel // width, pixel % width, codes[k] & 1
                places[tick] += 1
    return t_us, x, y, on


@numba.njit(cache=True, nogil=True, fastmath=True)
def frame_counts(electrons: Any, normal: Any, starts: Any, dark_counts: float, full_scale: float) -> Any:
    """Photon noise is drawn as a Gaussian, which read noise makes a fair likeness even near darkness."""
    image, f32 = np.empty(electrons.shape, np.uint16), np.float32
    for y in range(len(electrons)):
        mean, draws, row = electrons[y], normal[starts[y] :], image[y]
        for x in range(len(row)):
            found = mean[x] + draws[x] * np.sqrt(mean[x] + f32(READ_NOISE_ELECTRONS**2))
            counts = found * f32(1 / ELECTRONS_PER_COUNT) + f32(dark_counts + 0.5)
            row[x] = np.int32(min(max(counts, f32(0)), f32(full_scale)))
    return image
