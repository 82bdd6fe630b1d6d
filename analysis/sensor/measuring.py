"""From the recordings of one threshold setting to its maps and figures."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from evrig.analysis.kernels.binning import count_image, label_counts
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.sensor.thresholds import lit_pixels, ramp_equation, solve_maps
from evrig.recordings.data import Events
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.sensor_maps import SensorMaps

TURN_SHARE = 0.03  # of a ramp, left out at either end
MAINS_FLICKER_HZ = (100, 120)
FLICKER_OVER_NOISE = 30
LEAST_STEP_PIXELS = 20
EARLY_SHARE, FULL_SHARE = 0.3, 0.65  # of a step's events; of their highest density
FITTED_SHARES = 0.2, 0.9  # of the answer to a step; before, all pixels fire together, and after, noise rules
LEAST_FITTED_TICKS = 5


def measure_sensor(
    region: Region, steady: list[Recording], ramps: Recording, steps: list[Recording]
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
    active = np.zeros(ramps.shape, bool)
    active[region.slices] = True
    rising, falling = _ramp_equations(ramps)
    lit = lit_pixels(rising, falling, active)
    off_hz, on_hz = np.transpose([count[:, lit & ~hot].mean(axis=1) for count in counts]) / seconds
    irradiances = np.array([recording.metadata.tags["irradiance_uw_mm2"] for recording in steady])
    setup = ramps.metadata.events
    assert setup and setup.nominal_contrast
    leak_hz = np.interp(ramps.metadata.tags["ramp_uw_mm2"], irradiances, on_hz - off_hz).mean()
    maps = solve_maps(rising, falling, leak_hz * np.log1p(setup.nominal_contrast), lit, hot)
    responses = [(np.nan, np.nan), *(_step_response(step, maps) for step in steps)]
    latencies_s, time_constants_s = np.transpose(responses)
    on, off = maps.on[maps.measured], maps.off[maps.measured]
    return maps, {
        "threshold": setup.threshold,
        "contrast": maps.contrast,
        "nominal_contrast": setup.nominal_contrast,
        "on_threshold": float(np.median(on)),
        "off_threshold": float(np.median(off)),
        "threshold_spread": float(max(np.log(on).std(), np.log(off).std())),
        "measured_share": float(maps.measured[active].mean()),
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


def _ramp_equations(ramps: Recording) -> NDArray[np.float64]:
    """Summed over the rising ramps, and over the falling."""
    tags, clock = ramps.metadata.tags, ramps.metadata.clock
    assert clock
    half_s, share = 0.5 / tags["ramp_hz"], np.linspace(0, 1, 501)
    rise = np.interp(share, np.linspace(0, 1, len(tags["ramp_uw_mm2"])), tags["ramp_uw_mm2"])
    sums = np.zeros((2, 4, *ramps.shape))
    for number in range(2 * tags["cycles"]):
        times_s = (number + share) * half_s
        levels = np.log(rise[::-1] if number % 2 else rise)
        start_s = max((number + TURN_SHARE) * half_s, tags["settle_s"])
        start_us, stop_us = clock.to_us([start_s, (number + 1 - TURN_SHARE) * half_s])
        if start_us < stop_us:
            level: Any = partial(np.interp, xp=clock.to_us(times_s), fp=levels)
            sums[number % 2] += ramp_equation(ramps.events(start_us, stop_us), level, ramps.shape)
    return sums


def _step_response(recording: Recording, maps: SensorMaps) -> tuple[float, float]:
    """The median time to a pixel's first event after a step up, and the time constant of its photoreceptor."""
    tags, clock = recording.metadata.tags, recording.metadata.clock
    assert clock
    answers = []
    for onset_us in clock.to_us(tags["onsets_s"]):
        events = Events.join(list(recording.events(onset_us, onset_us + round(tags["step_s"] * 1e6))))
        events = events[maps.measured[events.y, events.x]].in_time_order()
        answers.append(Events(events.t_us - onset_us, events.x, events.y, events.on))
    lit = _fully_lit(Events.join(answers), recording.shape) & maps.measured
    if lit.sum() < LEAST_STEP_PIXELS:
        return np.nan, np.nan
    answers = [events[lit[events.y, events.x]] for events in answers]
    trials, events = int(lit.sum()) * len(answers), Events.join(answers)
    latency_s = _median_s(np.concatenate([_firsts_us(answer[answer.on]) for answer in answers]), trials)
    ticks_us, tick = np.unique(events.t_us, return_inverse=True)
    steps = np.where(events.on, maps.on[events.y, events.x], -maps.off[events.y, events.x])
    level = np.cumsum(np.bincount(tick, steps)) / trials
    threshold, height = float(np.median(maps.on[lit])), np.log(tags["step_ratio"])
    return latency_s, _time_constant_s(ticks_us / 1e6, level / threshold, height / threshold)


def _fully_lit(answer: Events, shape: tuple[int, int]) -> Mask:
    """Dim pixels around a patch make as many events as those within it, but later."""
    early = answer[answer.t_us <= np.quantile(answer.t_us, EARLY_SHARE)] if len(answer) else answer
    density = ndimage.uniform_filter(count_image([early], shape)[1].astype(float), 5)
    return ndimage.binary_erosion(density > FULL_SHARE * density.max(), iterations=2)


def _firsts_us(events: Events) -> NDArray[np.int64]:
    """The time of each pixel's first event."""
    return events.t_us[np.unique(events.y.astype(int) << 16 | events.x, return_index=True)[1]]


def _median_s(delays_us: NDArray[Any], expected: int) -> float:
    """Interpolated between the readout's ticks. NaN if under half of those expected came."""
    if len(delays_us) <= expected / 2:
        return np.nan
    ticks_us, counts = np.unique(delays_us, return_counts=True)
    return float(np.interp(expected / 2, np.cumsum(counts), ticks_us)) / 1e6


def _time_constant_s(times_s: NDArray[Any], level: NDArray[Any], height: float) -> float:
    """Of one pole, seen through a refractory time. The pixels' mean level and the step's height are in thresholds."""
    first, last = (int(np.argmax(level > share * level[-1])) for share in FITTED_SHARES)
    if last + 1 - first < LEAST_FITTED_TICKS or level[-1] < 2:
        return np.nan
    times, level = times_s[first : last + 1] / times_s[last], level[first : last + 1]

    def misfit(values: NDArray[Any]) -> NDArray[Any]:
        constant, blind, end = values
        return (
            end - constant / blind * np.log1p(blind * height / constant * np.exp(-times / constant)) - level
        )

    fit = optimize.least_squares(misfit, [0.5, 0.01, level[-1]], bounds=([0.01, 1e-5, 0], [100, 1, np.inf]))
    return float(fit.x[0] * times_s[last])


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
