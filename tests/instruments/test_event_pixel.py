"""The virtual pixel against closed forms."""

import numpy as np
import pytest

from evrig.instruments.virtual.pixel_physics import PixelPhysics
from evrig.instruments.virtual.pixels import Pixels
from evrig.instruments.waveforms import rise
from evrig.recordings.metadata import Region

SIDE, STEP_S, THRESHOLD = 40, 200e-6, np.log(1.13)
ELECTRONS_PER_UW_MM2 = 4e7
IDEAL = {
    "noise": 0,
    "mismatch": 0,
    "leak_hz": 0,
    "refractory_s": 0,
    "max_bandwidth_hz": 1e6,
    "half_bandwidth_electrons_per_s": 0,
}


def events_under(uw_mm2, first_uw_mm2=None, **physics):
    """Times, and whether each is ON, as the light takes these values step by step."""
    pixels = Pixels(
        (SIDE, SIDE), PixelPhysics(**IDEAL | physics), ELECTRONS_PER_UW_MM2, np.random.default_rng(1)
    )
    pixels.set_threshold(THRESHOLD)
    region, even = Region(0, 0, SIDE, SIDE), np.ones((SIDE, SIDE), np.float32)
    pixels.settle(region, even * (first_uw_mm2 or uw_mm2[0]))
    times_s, codes = pixels.follow(region, STEP_S, (even, even, uw_mm2))
    return times_s, (codes & 1).astype(bool)


@pytest.mark.parametrize("dff", [0.1, 0.2, 0.5])
def test_a_triangle_loses_one_threshold_at_each_reversal(dff):
    times_s, on = events_under(10 * (1 + dff * rise("triangle", 20 * STEP_S * np.arange(1, 2501))))
    steady = times_s > 0.1
    expected = 2 * max(np.log1p(dff) / THRESHOLD - 1, 0)
    assert steady.sum() / SIDE**2 / 8 == pytest.approx(expected, abs=0.06)
    assert np.array_equal(on[steady], times_s[steady] * 20 % 1 <= 0.5 + 1e-4)


@pytest.mark.parametrize("refractory_s", [0, 100e-6, 1e-3])
def test_a_ramp_fires_once_for_each_threshold_and_refractory_time(refractory_s):
    slope_per_s, seconds = 100, 0.1
    times_s, on = events_under(np.exp(slope_per_s * STEP_S * np.arange(1, 501)), 1, refractory_s=refractory_s)
    assert on.all()
    assert len(times_s) / SIDE**2 / seconds == pytest.approx(
        1 / (THRESHOLD / slope_per_s + refractory_s), rel=0.01
    )


def test_dimmer_pixels_are_slower():
    physics = {"max_bandwidth_hz": 3000, "half_bandwidth_electrons_per_s": 8.5e8}
    for uw_mm2 in (0.1, 1):
        rate = uw_mm2 * ELECTRONS_PER_UW_MM2
        tau_s = (rate + 8.5e8) / rate / (2 * np.pi * 3000)
        times_s, _ = events_under(np.full(1000, uw_mm2), uw_mm2 / 3, **physics)
        assert np.quantile(times_s, 1 - 1 / np.e) == pytest.approx(tau_s, rel=0.05)


def test_leak_makes_on_events_only_and_grows_with_light():
    dim, bright = (events_under(np.full(5000, uw_mm2), leak_hz=2)[1] for uw_mm2 in (0.1, 1))
    assert dim.all() and bright.all()
    assert len(bright) / len(dim) == pytest.approx(2 / 1.1, rel=0.05)


def test_a_noise_event_resets_its_pixel_when_it_happens():
    """On a ramp, resets at rate r let a share exp(-rT) of the climbs, each of time T, reach the threshold."""
    climb_s, reset_hz, seconds = 0.01, 100, 0.4
    ramp = np.exp(THRESHOLD / climb_s * STEP_S * np.arange(1, 2001))
    _, on = events_under(ramp, 1, reset_noise_hz=reset_hz)
    on_hz, off_hz = (count / SIDE**2 / seconds for count in (on.sum(), (~on).sum()))
    assert off_hz == pytest.approx(reset_hz / 2, rel=0.02)
    assert on_hz - off_hz == pytest.approx(reset_hz / np.expm1(reset_hz * climb_s), rel=0.04)


def test_pixels_in_darkness_reset_at_the_same_rate():
    pixels = Pixels(
        (SIDE, SIDE), PixelPhysics(**IDEAL | {"reset_noise_hz": 20}), 4e7, np.random.default_rng(1)
    )
    pixels.set_threshold(THRESHOLD)
    nowhere, nothing = Region(0, 0, 0, 0), np.empty((0, 0), np.float32)
    times_s, codes = pixels.follow(nowhere, 0.5, (nothing, nothing, np.ones(1)))
    assert len(codes) / SIDE**2 / 0.5 == pytest.approx(20, rel=0.03)
    assert (codes & 1).mean() == pytest.approx(0.5, abs=0.02)
    assert times_s.mean() == pytest.approx(0.25, abs=0.005)
