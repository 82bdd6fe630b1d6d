"""Each formula against Monte Carlo."""

import numpy as np
import pytest

from evrig.analysis.bounds import cramer_rao, throughput
from evrig.analysis.bounds.polarity import Comparator, photon_noise

PIXEL = Comparator(threshold=0.2, noise=0.1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def polarities(random, change, shape):
    seen = random.normal(change, PIXEL.noise, shape)
    return (seen > PIXEL.threshold).astype(int) - (seen < -PIXEL.threshold)


def test_the_event_rate_and_the_active_share_are_those_of_counted_crossings():
    def log_image(time_s):
        return np.tile(2 * np.sin((np.arange(500) - 30 * time_s) * 2 * np.pi / 50), (2, 1))

    changes = throughput.changes_per_s(log_image(0), (30, 0))
    levels = np.floor(np.array([log_image(time_s) for time_s in np.linspace(0, 1, 300)]) / 0.03)
    assert throughput.events_per_s(changes, 0.03) == pytest.approx(
        np.abs(np.diff(levels, axis=0)).sum(), rel=0.02
    )
    moved = np.abs(log_image(0.01) - log_image(0)) > 0.03
    assert throughput.active_share(changes, 0.03, 0.01) == pytest.approx(moved.mean(), abs=0.03)
    assert not throughput.changes_per_s(log_image(0), (0, 30)).any()


@pytest.mark.parametrize("change", [-0.15, 0, 0.05, 0.2])
def test_chances_and_moments(random, change):
    drawn = polarities(random, change, (20_000, 50))
    assert PIXEL.chances(change) == pytest.approx([(drawn == 1).mean(), (drawn == -1).mean()], abs=0.002)
    mean, variance = PIXEL.skellam_moments(change, 50)
    assert drawn.sum(axis=1).mean() == pytest.approx(mean, abs=0.1)
    assert drawn.sum(axis=1).var() == pytest.approx(variance - mean**2 / 50, rel=0.04)


def test_the_linear_gain_and_its_range(random):
    assert PIXEL.gain() == pytest.approx(polarities(random, 0.02, 2_000_000).mean() / 0.02, rel=0.05)
    assert PIXEL.linear_range() == pytest.approx(0.032, abs=0.001)


def test_noise_from_photons_and_from_the_background(random):
    counts = random.poisson(400, (2, 100_000)) + random.normal(0, 10, (2, 100_000))
    assert photon_noise(400, 10) == pytest.approx(np.log(counts[0] / counts[1]).std(), rel=0.02)
    chance = (polarities(random, 0, 500_000) == -1).mean()
    assert Comparator.from_background(0.2, chance).noise == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize("read_noise", [0, 8])
def test_the_mean_of_frames_attains_its_bound(random, read_noise):
    counts = random.poisson(100, (40_000, 10)) + random.normal(0, read_noise, (40_000, 10))
    bound = cramer_rao.frame_variance(1e4, 0.01, 10, read_noise)
    assert (counts.mean(axis=1) / 0.01).var() == pytest.approx(bound, rel=0.03)


@pytest.mark.parametrize("change", [0, 0.1, 0.2])
def test_estimates_from_events_attain_their_bounds(random, change):
    drawn, grid = polarities(random, change, (3000, 1000)), np.linspace(-0.4, 0.4, 1601)
    on, off = PIXEL.chances(grid)
    counts = np.array([(drawn == polarity).sum(axis=1) for polarity in (1, -1, 0)])
    likeliest = grid[np.argmax(counts.T @ np.log([on, off, 1 - on - off]), axis=1)]
    assert likeliest.var() == pytest.approx(cramer_rao.event_variance(PIXEL, change, 1000), rel=0.1)
    from_difference = np.interp(drawn.mean(axis=1), PIXEL.mean(grid), grid)
    assert from_difference.var() == pytest.approx(1 / (1000 * PIXEL.count_information(change)), rel=0.1)


def test_events_know_most_at_the_threshold():
    changes = np.linspace(-50, 50, 10_001)
    information = Comparator(3, 1).information(changes)
    assert (information.max(), abs(changes[information.argmax()])) == pytest.approx((2 / np.pi, 3), abs=0.01)


def test_a_row_needs_a_frame_and_then_attains_the_joint_bound(random):
    row, trials, runs = np.array([100, 120, 105, 90.0]), 4000, 4000
    information = cramer_rao.row_information(PIXEL, row, 1, trials)
    assert np.linalg.matrix_rank(information) == 3
    assert information @ row == pytest.approx(0, abs=1e-9)
    changes, grid = -np.diff(np.log(row)), np.linspace(-0.5, 0.5, 2001)
    chances = [[*PIXEL.chances(change), 0] for change in changes]
    counts = random.multinomial(trials, chances, (runs, 3))
    found = np.interp((counts[..., 0] - counts[..., 1]) / trials, PIXEL.mean(grid), grid)
    frames = row + random.normal(0, 1, (runs, 4))
    weights = np.sqrt(np.concatenate([trials * PIXEL.count_information(changes), row**2]))
    design = np.vstack([-np.diff(np.eye(4), axis=0), np.eye(4)]) * weights[:, None]
    estimates = np.exp(np.linalg.lstsq(design, (np.hstack([found, np.log(frames)]) * weights).T)[0])
    assert estimates.var(axis=1) == pytest.approx(
        cramer_rao.joint_variances(information, np.ones(4)), rel=0.1
    )
