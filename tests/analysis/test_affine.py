import numpy as np
import pytest
from scipy import ndimage

from evrig.analysis.kernels.affine import fit_affine, map_points, shift, warp_image, warp_labels
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Circle

MIRRORING = np.array([[-1.3, 0.4, 90], [0.4, 1.3, -5], [0, 0, 1]])


def test_a_mirroring_map_is_recovered_and_its_residual_is_the_noise():
    random = np.random.default_rng(0)
    source = random.uniform(0, 100, (400, 2))
    fit = fit_affine(source, map_points(MIRRORING, source) + random.normal(0, 0.1, source.shape))
    assert fit.matrix == pytest.approx(MIRRORING, abs=0.03)
    assert fit.residual_px == pytest.approx(0.1 * np.sqrt(2), rel=0.1)


@pytest.mark.parametrize("points", [[], [[0, 0], [1, 1]], [[0, 0], [1, 1], [2, 2], [5, 5]]])
def test_points_that_fix_no_map_are_refused(points):
    with pytest.raises(BadInput, match="three points"):
        fit_affine(points, points)


@pytest.mark.parametrize("matrix", [MIRRORING, np.diag([0.4, 0.4, 1]) @ shift(3, 8)])
@pytest.mark.parametrize("warp", [warp_image, warp_labels])
def test_a_warped_disc_lies_where_its_centre_maps(warp, matrix):
    warped = warp(Circle(40, 25, 12).mask((60, 80)), matrix, (90, 100))
    assert ndimage.center_of_mass(warped)[::-1] == pytest.approx(map_points(matrix, [40, 25]), abs=0.2)


def test_labels_keep_their_values_up_to_the_edge():
    labels = np.arange(1, 13, dtype=np.int32).reshape(3, 4)
    assert np.array_equal(warp_labels(labels, shift(0.3, -0.3), (3, 4)), labels)
