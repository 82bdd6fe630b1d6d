import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.analysis.flow.correlation import FOURTHS, PAIRS, correlate


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(8, 150), st.integers(8, 20), st.integers(4, 30))
def test_the_correlator_gives_the_plain_sums(count, columns, hop_rows):
    rows, reach = np.random.default_rng(count).normal(size=(count, columns)).astype(np.float32), columns - 1
    lags, sums, moments = correlate(rows, hop_rows, 4.5 * hop_rows, reach)
    expected, pairs, fourths = np.zeros(sums.shape), np.zeros(sums.shape[:2]), np.zeros(sums.shape[:2])
    for place, lag in enumerate(lags):
        summed = max(2 ** int(np.log2(lag)) // 4, 1)
        level = rows[: count // summed * summed].reshape(-1, summed, columns).sum(axis=1)
        for row, (early, late) in enumerate(zip(level, level[int(lag) // summed :], strict=False)):
            hop = int(((row + 0.5) * summed + lag / 2) // hop_rows)
            ones = np.ones(columns)
            for kind, (a, b) in enumerate([(late, early), (ones, early**2), (late**2, ones)]):
                expected[hop, place, kind] += np.correlate(a, b, "full")
            pairs[hop, place] += 1
            fourths[hop, place] += (early**4 + late**4).sum()
    np.testing.assert_allclose(sums, expected, rtol=1e-3, atol=0.01)
    assert (moments[..., PAIRS] == pairs).all()
    assert moments[..., FOURTHS] == pytest.approx(fourths, rel=1e-3)
