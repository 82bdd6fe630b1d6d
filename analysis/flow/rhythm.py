"""The pulse and the stalls in one line's speed."""

import numpy as np
from scipy import fft, ndimage, special

from evrig.analysis.flow.tracing import Floats, Trace

PULSE_HZ = 1.0, 20.0
SEGMENT_S = 4.0
LEAST_BEATS = 3
LEAST_PULSATILITY = 0.02
FALSE_ALARMS = 1e-4  # for each frequency
STILL_SHARE = 0.2  # of the energy while it flows


def pulse(trace: Trace) -> tuple[float, float]:
    """Its frequency in Hz, and its amplitude over the mean speed. NaN where no peak stands out of the spectrum."""
    if trace.flowing.mean() < 0.5 or len(trace.time_s) < 16:
        return np.nan, np.nan
    swings = np.nan_to_num(trace.speed_mm_s / np.abs(trace.speed_mm_s[trace.flowing]).mean())
    swings -= swings[trace.flowing].mean() * trace.flowing
    count = max(round(len(swings) * trace.hop_s / SEGMENT_S), 1)
    segments = swings[: len(swings) // count * count].reshape(count, -1)
    taper, size = np.hanning(segments.shape[1]), fft.next_fast_len(16 * segments.shape[1])
    tapered = (segments - segments.mean(axis=1, keepdims=True)) * taper
    power = sum(np.abs(fft.rfft(segment, size)) ** 2 for segment in tapered) / count
    hz = fft.rfftfreq(size, trace.hop_s)
    band = (hz >= max(PULSE_HZ[0], LEAST_BEATS / (len(taper) * trace.hop_s))) & (hz <= PULSE_HZ[1])
    if band.sum() < 3:
        return np.nan, np.nan
    hz, power = hz[band], np.asarray(power)[band]
    peak = int(power.argmax())
    chance = special.gammainccinv(count, FALSE_ALARMS) / special.gammainccinv(count, 0.5)
    amplitude = float(2 * np.sqrt(power[peak]) / taper.sum() / trace.flowing.mean())
    stands_out = 0 < peak < len(hz) - 1 and power[peak] > max(chance, 3) * np.median(power)
    return (float(hz[peak]), amplitude) if stands_out and amplitude > LEAST_PULSATILITY else (np.nan, np.nan)


def stalls_s(trace: Trace, shortest_s: float) -> Floats:
    """Rows of start and stop: no streaks and hardly any change, in a line that flows at other times."""
    if not trace.flowing.any():
        return np.empty((0, 2))
    energy = ndimage.median_filter(trace.energy, 5)
    still = ~(trace.flowing | trace.aliased) & (energy < STILL_SHARE * np.median(trace.energy[trace.flowing]))
    hops = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
    spans_s = trace.time_s[0] + (hops - 0.5) * trace.hop_s
    return spans_s[spans_s[:, 1] - spans_s[:, 0] >= shortest_s - 1e-9]
