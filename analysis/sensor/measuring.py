"""From the recordings of one threshold setting to its maps and figures."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from evrig.analysis.kernels.binning import count_image, label_counts
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.sensor.thresholds import ramp_equation, solve_maps
from evrig.recordings.data import Events
from evrig.recordings.errors import EvrigError
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.sensor_maps import SensorMaps

TURN_SHARE = 0.03  # of a ramp, left out at either end
MAINS_FLICKER_HZ = (100, 120)
FLICKER_OVER_NOISE = 30
LEAST_STEP_PIXELS = 20
MOST_RANKS = 12
FITTED_SHARE = 0.7  # of a step; in the rest, noise sets the time of an event


def measure_sensor(
    steady: list[Recording], ramps: Recording, steps: list[Recording]
) -> tuple[SensorMaps, dict[str, Any]]:
    """`steady` begins with darkness, and `steps` has one recording for each of the others."""
    for recording in (*steady, ramps, *steps):
        clock, name = recording.metadata.clock, recording.metadata.step
        if recording.metadata.event_gaps:
            raise EvrigError(f"the event camera lost data in {name}; lower ramp_hz, or raise the threshold")
        if not (clock and clock.pulses):
            raise EvrigError(f"no sync pulse reached the event camera in {name}; look at its trigger cable")
    counts = [count_image(recording.events(*_settled_us(recording)), ramps.shape) for recording in steady]
    seconds = [float(np.ptp(_settled_us(recording))) / 1e6 for recording in steady]
    hot = hot_pixels(np.sum(counts, axis=(0, 1)), sum(seconds))
    off_hz, on_hz = np.transpose([count[:, ~hot].mean(axis=1) for count in counts]) / seconds
    irradiances = np.array([recording.metadata.tags["irradiance_uw_mm2"] for recording in steady])
    maps = _ramp_maps(ramps, hot, irradiances, on_hz - off_hz)
    responses = [(np.nan, np.nan), *(_step_response(step, maps) for step in steps)]
    latencies_s, time_constants_s = np.transpose(responses)
    assert ramps.metadata.events
    on, off = maps.on[maps.measured], maps.off[maps.measured]
    return maps, {
        "threshold": ramps.metadata.events.threshold,
        "contrast": maps.contrast,
        "nominal_contrast": ramps.metadata.events.nominal_contrast,
        "on_threshold": float(np.median(on)),
        "off_threshold": float(np.median(off)),
        "threshold_spread": float(max(np.log(on).std(), np.log(off).std())),
        "measured_share": float(maps.measured.mean()),
        "hot_pixels": int(hot.sum()),
        "dead_pixels": int(maps.dead.sum()),
        "flicker_hz": next(filter(None, (flicker_hz(recording, hot) for recording in steady)), None),
        "by_irradiance": {
            "irradiance_uw_mm2": irradiances.tolist(),
            "background_hz_per_pixel": (on_hz + off_hz).tolist(),
            "latency_ms": _listed(1000 * latencies_s),
            "bandwidth_hz": _listed(1 / (2 * np.pi * time_constants_s)),
        },
    }


def _listed(values: NDArray[Any]) -> list[float | None]:
    return [float(value) if np.isfinite(value) else None for value in values]


def _settled_us(recording: Recording) -> tuple[int, int]:
    start_us, stop_us = recording.span_us
    return start_us + round(recording.metadata.tags["settle_s"] * 1e6), stop_us


def _ramp_maps(ramps: Recording, hot: Mask, irradiances: NDArray[Any], net_hz: NDArray[Any]) -> SensorMaps:
    """Leak would make ON look low and OFF high, so it enters the level."""
    tags, clock, setup = ramps.metadata.tags, ramps.metadata.clock, ramps.metadata.events
    assert clock and setup and setup.nominal_contrast
    half_s, share = 0.5 / tags["ramp_hz"], np.linspace(0, 1, 501)
    rise = np.interp(share, np.linspace(0, 1, len(tags["ramp_uw_mm2"])), tags["ramp_uw_mm2"])
    leak_per_s = np.interp(rise, irradiances, net_hz).mean() * np.log1p(setup.nominal_contrast)
    sums = np.zeros((2, 3, *ramps.shape))
    for number in range(2 * tags["cycles"]):
        times_s = (number + share) * half_s
        levels = np.log(rise[::-1] if number % 2 else rise) + leak_per_s * times_s
        start_s = max((number + TURN_SHARE) * half_s, tags["settle_s"])
        start_us, stop_us = clock.to_us([start_s, (number + 1 - TURN_SHARE) * half_s])
        if start_us < stop_us:
            level: Any = partial(np.interp, xp=clock.to_us(times_s), fp=levels)
            sums[number % 2] += ramp_equation(ramps.events(start_us, stop_us), level, ramps.shape)
    return solve_maps(sums[0], sums[1], hot)


def _step_response(recording: Recording, maps: SensorMaps) -> tuple[float, float]:
    """The median time to a pixel's first event after a step up, and the time constant of its photoreceptor."""
    tags, clock = recording.metadata.tags, recording.metadata.clock
    assert clock
    answers = []
    for onset_us in clock.to_us(tags["onsets_s"]):
        events = Events.join(list(recording.events(onset_us, onset_us + round(tags["step_s"] * 1e6))))
        events = events[events.on & ~maps.hot[events.y, events.x]].in_time_order()
        answers.append(Events(events.t_us - onset_us, events.x, events.y, events.on))
    density = ndimage.uniform_filter(count_image(answers, recording.shape)[1].astype(float), 5)
    lit = (density > density.max() / 2) & maps.measured
    if lit.sum() < LEAST_STEP_PIXELS:
        return np.nan, np.nan
    answers = [events[lit[events.y, events.x]] for events in answers]
    delays_us = Events.join(answers).t_us
    ranks = np.concatenate([_ranks(events.y.astype(int) * recording.width + events.x) for events in answers])
    times_s = [_median_s(delays_us[ranks == rank], lit.sum() * len(answers)) for rank in range(MOST_RANKS)]
    share = float(np.median(maps.on[lit])) / np.log(tags["step_ratio"])
    return times_s[0], _time_constant_s(np.array(times_s[: int(FITTED_SHARE / share)]), share)


def _ranks(pixels: NDArray[Any]) -> NDArray[np.int64]:
    """How many events its pixel had made before each."""
    order, ranks = np.argsort(pixels, kind="stable"), np.empty(len(pixels), np.int64)
    ranks[order] = np.arange(len(pixels)) - np.searchsorted(pixels[order], pixels[order])
    return ranks


def _median_s(delays_us: NDArray[Any], expected: int) -> float:
    """Interpolated between the readout's ticks. NaN if under half of those expected came."""
    if len(delays_us) <= expected / 2:
        return np.nan
    ticks_us, counts = np.unique(delays_us, return_counts=True)
    return float(np.interp(expected / 2, np.cumsum(counts), ticks_us)) / 1e6


def _time_constant_s(times_s: NDArray[Any], share: float) -> float:
    """From the end of one event's refractory time to the next event, a one-pole response covers `share` of the step."""
    times_s = times_s[np.isfinite(times_s)]
    if len(times_s) < 3 or not (span_s := times_s[-1] - times_s[0]) > 0:
        return np.nan
    times = times_s / span_s

    def misfit(values: NDArray[Any]) -> NDArray[Any]:
        constant, blind = values
        return np.exp(-(times[:-1] + blind) / constant) - np.exp(-times[1:] / constant) - share

    return float(optimize.least_squares(misfit, [1, 0.01], bounds=([0.01, 0], [100, 1])).x[0] * span_s)


def flicker_hz(recording: Recording, hot: Mask) -> int | None:
    """Room lamps flicker at twice the mains frequency."""
    start_us, stop_us = _settled_us(recording)
    bins = (stop_us - start_us) // 1000
    off, on = label_counts(recording.events(start_us, stop_us), ~hot, start_us, 1000, bins)[0]
    power = np.abs(np.fft.rfft((on - off - np.mean(on - off)) * np.hanning(bins))) ** 2
    frequencies_hz = np.fft.rfftfreq(bins, 0.001)
    noise = max(np.median(power[(frequencies_hz > 60) & (frequencies_hz < 200)]), 10)
    peaks = {hz: power[np.abs(frequencies_hz - hz).argmin()] for hz in MAINS_FLICKER_HZ}
    strongest = max(peaks, key=lambda hz: peaks[hz])
    return strongest if peaks[strongest] > FLICKER_OVER_NOISE * noise else None
