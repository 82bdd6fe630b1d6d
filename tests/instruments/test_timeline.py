import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evrig.instruments import Constant, Periodic, PulseTrain, Samples, Timeline

currents = st.floats(0, 5)
shapes = st.sampled_from(["triangle", "sawtooth", "sine", "square"])
waveforms = st.one_of(
    st.builds(Constant, level_a=currents),
    st.builds(Periodic, shape=shapes, low_a=currents, high_a=currents, frequency_hz=st.floats(0.1, 200)),
    st.builds(
        PulseTrain,
        shape=shapes,
        base_a=currents,
        peaks_a=st.lists(currents, min_size=1, max_size=4).map(tuple),
        first_s=st.floats(0, 0.1),
        width_s=st.floats(0.01, 0.2),
        period_s=st.just(0.2),
    ),
    st.builds(
        Samples, values_a=st.lists(currents, min_size=1, max_size=30).map(tuple), rate_hz=st.floats(1, 100)
    ),
)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(led=waveforms, duration_s=st.floats(1, 3), period_s=st.floats(0.001, 0.5))
def test_a_timeline_keeps_to_its_peak_its_dose_and_its_end(led, duration_s, period_s):
    timeline = Timeline(duration_s=duration_s, led=led, sync_period_s=period_s)
    current_a = timeline.current_a((np.arange(100_003) + 0.5) / 100_003 * duration_s)
    assert -1e-12 <= current_a.min() <= current_a.max() <= led.peak_a + 1e-12
    assert timeline.charge_as() == pytest.approx(current_a.mean() * duration_s, abs=0.01)
    assert not timeline.current_a([-1e-9, duration_s, duration_s + 1]).any()
    assert duration_s - 2 * period_s < timeline.sync.times_s()[-1] <= duration_s - period_s + 1e-6
    assert Timeline.model_validate_json(timeline.model_dump_json()) == timeline


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("triangle", [1, 2, 3, 2]),
        ("sawtooth", [1, 1.5, 2, 2.5]),
        ("sine", [1, 2, 3, 2]),
        ("square", [3, 3, 1, 1]),
    ],
)
def test_each_shape_at_the_quarters_of_its_cycle(shape, expected):
    assert Periodic(shape=shape, low_a=1, high_a=3, frequency_hz=0.25).at(np.arange(4.0)) == pytest.approx(
        expected
    )


def test_impossible_timelines_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        PulseTrain(peaks_a=(1,), width_s=0.3, period_s=0.2)
    with pytest.raises(ValueError, match="must rise"):
        Timeline(duration_s=1, pattern_times_s=(0.5, 0.2))
