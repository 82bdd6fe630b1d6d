import numpy as np
import pytest
from scipy import ndimage

from evrig.analysis.kernels.warping import Trajectory, contrast, sample, splat, warp, warped_image
from evrig.recordings import Events


def points(count=200):
    random = np.random.default_rng(0)
    return random.normal(size=count), *random.uniform(2, 17, (2, count)).astype(np.float32)


def test_sampling_is_the_cubic_spline_and_splatting_is_its_adjoint():
    weights, x, y = points()
    image = np.random.default_rng(1).normal(size=(20, 24))
    values = sample(image, x, y)
    assert values == pytest.approx(ndimage.map_coordinates(image, [y, x], prefilter=False), abs=1e-5)
    assert (splat(weights, x, y, image.shape) * image).sum() == pytest.approx(weights @ values, rel=1e-4)


def test_points_off_the_canvas_are_left_out():
    assert not splat([1, 1, 1], [-5, 1e9, np.nan], [3, 3, 3], (8, 8)).any()


def test_the_slopes_of_the_contrast_are_its_derivatives():
    weights, x, y = points()
    _, along_x, along_y = contrast(weights, x, y, 1.5)
    step = np.float32(0.01) * np.sign(along_x)
    change = contrast(weights, x + step, y - step, 1.5)[0] - contrast(weights, x - step, y + step, 1.5)[0]
    assert change / 2 == pytest.approx((along_x - along_y) @ step, rel=0.01)


def test_a_moving_point_comes_together_at_its_place_on_the_fine_grid():
    steps = np.arange(9)
    events = Events(steps * 100, 3 + steps, np.full(9, 5), np.zeros(9))
    path = Trajectory(np.array([0, 800]), np.array([[0, 0], [8, 0]])).zero_at(400)
    assert np.allclose(warp(events, path), [[7], [5]])
    image = warped_image(events, path, (12, 16), scale=3, signed=True)
    assert image.shape == (36, 48)
    assert np.unravel_index(image.argmin(), image.shape) == (16, 22)
    assert image.sum() / 9 == pytest.approx(-9)
