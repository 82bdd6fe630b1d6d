"""The compiled loops of the event pixel. Light is in uW/mm2, and a level is its logarithm.

A piece of a row goes through all the steps of a stretch in one small array, whose planes lie at fixed distances.
That keeps it in the processor's nearest cache, and lets the compiler work on many pixels at once. The few pixels
that cross a threshold in a step are flagged, and followed one by one.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

# Planes of the sensor's state. EXCESS is the level less the reference; LEAK is per second.
STATE_PLANES = 7
LEVEL, EXCESS, BLIND_S, UNTIL_RESET_S, ON, OFF, LEAK = range(STATE_PLANES)
NEVER_S = 1e30  # fast arithmetic knows no infinity
NOISE_TABLE = 2**19
SAME_RESPONSE = (
    0.005  # bandwidth, noise and leak are worked out again when the light has changed by this share
)
PIECE = 320
# Where each plane of a piece begins. The state's come first, in their order.
(
    _LEVEL, _EXCESS, _BLIND_S, _UNTIL_RESET_S, _ON, _OFF, _LEAK,
    _FIRST, _LAST, _FIRST_GLOW, _LAST_GLOW, _UW_MM2, _TARGET, _RESPONDED,
    _GAIN, _SHAKE, _LEAKED, _CHANGE, _DUE_S, _END,
) = range(0, 20 * PIECE, PIECE)  # fmt: skip
f32 = np.float32
_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")


class Constants(NamedTuple):
    step_s: np.float32
    most_cycles: np.float32  # 2 pi f_max step_s
    half_bandwidth_uw_mm2: np.float32
    dark_uw_mm2: np.float32
    variance: np.float32
    photon_variance: np.float32  # over the light plus half_bandwidth_uw_mm2, it is the photon limit
    refractory_s: np.float32
    reset_hz: np.float32


@_inlined
def _next(seed: Any) -> Any:
    """Knuth's 64-bit congruential generator, whose high bits are the random ones."""
    return seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@_inlined
def _wait_s(seed: Any, rate_hz: Any) -> Any:
    return f32(-np.log(((seed >> np.uint64(32)) + 0.5) / 2.0**32) / rate_hz)


@_inlined
def _log(value: Any) -> Any:
    """Good to float32's precision. Unlike the library's, it vectorizes."""
    bits = f32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa within a factor of √2 of 1
    mantissa = np.int32(bits - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = f32(2) + s * s * (f32(2 / 3) + s * s * (f32(2 / 5) + s * s * f32(2 / 7)))
    return f32(exponent) * f32(0.6931471805599453) + s * series


@_inlined
def _add(found: Any, count: int, time_s: Any, pixel: int, is_on: Any) -> int:
    times_s, codes = found
    if count == len(codes):
        return count
    times_s[count], codes[count] = time_s, 2 * pixel + is_on
    return count + 1


@_inlined
def _copy(source: Any, target: Any, count: int) -> None:
    for x in range(count):
        target[x] = source[x]


@_compiled
def follow(
    state: Any, left: int, top: int, images: Any, weights: Any, constants: Constants, normal: Any, seed: Any,
    found: Any,
) -> int:  # fmt: skip
    """Step the pixels under four images, which `weights[step]` mixes. Returns how many events `found` got."""
    piece, flags = np.zeros(_END, f32), np.zeros(PIECE, np.uint8)
    eight_flags, count = flags.view(np.uint64), 0
    step_s, steps, (rows, columns) = constants.step_s, len(weights), images[0].shape
    relit = np.ones(steps, np.bool_)
    for step in range(1, steps):
        relit[step] = False
        for image in range(4):
            relit[step] |= weights[step, image] != weights[step - 1, image]
    for row in range(rows):
        for column in range(0, columns, PIECE):
            y, x0, width = top + row, left + column, min(PIECE, columns - column)
            for plane in range(STATE_PLANES):
                _copy(state[plane, y, x0:], piece[plane * PIECE :], width)
            for image in range(4):
                if images[image].size:
                    _copy(images[image][row, column:], piece[_FIRST + image * PIECE :], width)
            for x in range(width):
                piece[_DUE_S + x] = f32(0) if piece[_BLIND_S + x] > 0 else piece[_UNTIL_RESET_S + x]
            flags[width:] = 0
            for step in range(steps):
                if relit[step] and _light(piece, width, weights[step], constants.dark_uw_mm2) | (step == 0):
                    _respond(piece, width, constants)
                seed = _next(seed)
                kicks = normal[(seed >> np.uint64(32)) % np.uint64(NOISE_TABLE) :]
                if not _step(piece, width, kicks, f32(step + 1) * step_s, flags):
                    continue
                for word in range((width + 7) // 8):
                    if eight_flags[word]:
                        for x in range(8 * word, 8 * word + 8):
                            if flags[x]:
                                pixel = y * state.shape[2] + x0 + x
                                count, seed = _fire(piece, x, pixel, step, constants, seed, found, count)
            for x in range(width):
                piece[_UNTIL_RESET_S + x] -= f32(steps) * step_s
            for plane in range(ON):
                _copy(piece[plane * PIECE :], state[plane, y, x0:], width)
    return count


@_inlined
def _light(piece: Any, width: int, weights: Any, dark_uw_mm2: Any) -> Any:
    """The level that each pixel tends to. Returns whether any has moved from where `_respond` last saw it."""
    first, last, first_glow, last_glow, moved = weights[0], weights[1], weights[2], weights[3], False
    for x in range(width):
        piece[_UW_MM2 + x] = (
            dark_uw_mm2 + first * piece[_FIRST + x] + last * piece[_LAST + x]
            + first_glow * piece[_FIRST_GLOW + x] + last_glow * piece[_LAST_GLOW + x]
        )  # fmt: skip
    for x in range(width):
        piece[_TARGET + x] = _log(piece[_UW_MM2 + x])
        moved |= abs(piece[_TARGET + x] - piece[_RESPONDED + x]) > f32(SAME_RESPONSE)
    return moved


@_inlined
def _respond(piece: Any, width: int, constants: Constants) -> None:
    """The bandwidth, noise and leak in this light."""
    step_s, most_cycles, half_uw_mm2, _, variance, photon_variance, _, _ = constants
    one = f32(1)
    for x in range(width):
        uw_mm2 = piece[_UW_MM2 + x]
        per_light = one / (uw_mm2 + half_uw_mm2)
        cycles = most_cycles * uw_mm2 * per_light
        grown = cycles * (one + cycles * f32(1 / 2) * (one + cycles * f32(1 / 3)))
        gain = grown / (one + grown)  # 1 - exp(-cycles), in a form that vectorizes
        piece[_GAIN + x], piece[_RESPONDED + x] = gain, piece[_TARGET + x]
        piece[_SHAKE + x] = np.sqrt(max(variance, photon_variance * per_light) * gain * (one + one - gain))
        piece[_LEAKED + x] = piece[_LEAK + x] * step_s * (one + uw_mm2)


@_inlined
def _step(piece: Any, width: int, kicks: Any, end_s: Any, flags: Any) -> Any:
    """Light and noise pass the same pole, so one level holds both. Returns whether any pixel is flagged."""
    flagged = False
    for x in range(width):
        moved = piece[_GAIN + x] * (piece[_TARGET + x] - piece[_LEVEL + x]) + piece[_SHAKE + x] * kicks[x]
        change = moved + piece[_LEAKED + x]
        excess = piece[_EXCESS + x] + change
        piece[_LEVEL + x] += moved
        piece[_CHANGE + x], piece[_EXCESS + x] = change, excess
        flag = (excess >= piece[_ON + x]) | (excess <= -piece[_OFF + x]) | (piece[_DUE_S + x] < end_s)
        flags[x] = flag
        flagged |= flag
    return flagged


@_inlined
def _fire(
    piece: Any, x: int, pixel: int, step: int, constants: Constants, seed: Any, found: Any, count: int
) -> tuple[int, Any]:
    """Within a step the level is a straight line, so each event has its own time."""
    step_s, change, on, off = constants.step_s, piece[_CHANGE + x], piece[_ON + x], piece[_OFF + x]
    start_s, slope = f32(step) * step_s, change / step_s
    excess, awake_s, reset_s = piece[_EXCESS + x] - change, piece[_BLIND_S + x], piece[_UNTIL_RESET_S + x]
    while True:
        end = excess + slope * max(step_s - awake_s, f32(0))
        crossed = awake_s < step_s and slope != 0 and not -off < end < on
        at_s, is_on = step_s, end > 0
        if crossed:
            at_s = min(awake_s + max(((on if is_on else -off) - excess) / slope, f32(0)), step_s)
        if reset_s - start_s < at_s:
            at_s, seed = max(reset_s - start_s, f32(0)), _next(seed)
            is_on, seed = seed >> np.uint64(63) == 1, _next(seed)
            reset_s += _wait_s(seed, constants.reset_hz)
        elif not crossed:
            break
        count = _add(found, count, start_s + at_s, pixel, is_on)
        excess, awake_s = f32(0), at_s + constants.refractory_s
    piece[_EXCESS + x], piece[_BLIND_S + x] = end, max(awake_s - step_s, f32(0))
    piece[_UNTIL_RESET_S + x], piece[_DUE_S + x] = reset_s, f32(0) if awake_s > step_s else reset_s
    return count, seed


@_compiled
def drift(state: Any, lit: Any, seconds: Any, reset_hz: Any, seed: Any, found: Any, count: int) -> int:
    """The pixels outside the region `lit` are too slow for noise to fire them. They only leak, and reset."""
    left, top, width, height = lit
    columns = state.shape[2]
    for y in range(state.shape[1]):
        skip_from, skip_to = (left, left + width) if top <= y < top + height else (0, 0)
        for first, stop in ((0, skip_from), (skip_to, columns)):
            excess, on, leak = state[EXCESS, y, first:], state[ON, y, first:], state[LEAK, y, first:]
            reset_s, flagged = state[UNTIL_RESET_S, y, first:], False
            for x in range(stop - first):
                excess[x] += leak[x] * seconds
                reset_s[x] -= seconds
                flagged |= (excess[x] >= on[x]) | (reset_s[x] < 0)
            for x in range(stop - first if flagged else 0):
                pixel = y * columns + first + x
                if excess[x] >= on[x] and leak[x] > 0:
                    excess[x] = min(excess[x] - on[x], leak[x] * seconds)
                    count = _add(found, count, seconds - excess[x] / leak[x], pixel, True)
                while reset_s[x] < 0:
                    seed = _next(seed)
                    count = _add(found, count, seconds + reset_s[x], pixel, seed >> np.uint64(63) == 1)
                    excess[x], seed = -reset_s[x] * leak[x], _next(seed)
                    reset_s[x] += _wait_s(seed, reset_hz)
    return count
