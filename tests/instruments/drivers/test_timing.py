"""What each timing device refuses, and that it plays the rest exactly."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evrig.instruments import Constant, DeviceError, Periodic, PulseTrain, Samples, Timeline
from evrig.recordings.errors import BadInput

LED = ("light", "timing")
TRIANGLE = Periodic(low_a=1, high_a=2, frequency_hz=20)


def flashes(width_s, first_s=0.0):
    return PulseTrain(peaks_a=(1, 1), first_s=first_s, width_s=width_s, period_s=0.6)


@pytest.mark.parametrize(
    ("timing", "timeline", "reason"),
    [
        ("master-9", {"pattern_times_s": (0.1, 0.2, 0.4)}, "even intervals"),
        ("master-9", {"pattern_times_s": (50e-6,)}, "delays are at least 100 µs"),
        ("master-9", {"duration_s": 100, "sync_period_s": 0.001}, "counts to 59990"),
        ("master-8", {"duration_s": 100, "sync_period_s": 1 / 30}, "whole microseconds.*30.0003"),
        ("master-8 alone", {"led": flashes(30e-6)}, "at least 40 µs"),
        ("master-8 alone", {"led": flashes(0.59999)}, "cut the last LED pulse"),
        ("master-8 alone", {"led": flashes(0.59999), "duration_s": 2}, "60 µs apart"),
        ("ni-daq", {"led": Periodic(low_a=0, high_a=1, frequency_hz=1000)}, "raise sample_rate_hz"),
        ("ni-daq", {"led": flashes(0.00025)}, "raise sample_rate_hz"),
        ("ni-daq", {"led": Samples(values_a=(1, 2), rate_hz=3000)}, "raise sample_rate_hz"),
        ("ni-daq", {"pattern_times_s": (0.1, 0.1001)}, "too close"),
        ("ni-daq", {"pattern_times_s": (0.1, 0.10022)}, "too fast for the projector"),
        ("usb-6001", {"pattern_times_s": (0.1,)}, "needs a trigger line"),
    ],
)
def test_what_cannot_be_played_exactly_is_refused_with_the_reason(emulated, timing, timeline, reason):
    with pytest.raises(BadInput, match=reason):
        emulated(timing=timing).rig.check(Timeline(**{"duration_s": 1} | timeline))


@pytest.mark.parametrize("timing", ["ni-daq", "ni-daq ttl", "master-9", "master-8 alone"])
def test_every_edge_is_where_the_timeline_has_it(emulated, timing):
    lab = emulated(timing=timing)
    milliseconds = st.integers(2, 300).map(lambda ms: ms / 1000)

    @settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
    @given(st.floats(0.001, 0.3), milliseconds, milliseconds, milliseconds, st.integers(1, 5), st.booleans())
    def play(sync_period_s, first_s, width_s, gap_s, count, from_the_start):
        period_s, first_s = width_s + gap_s, 0 if from_the_start else first_s
        wave = PulseTrain(peaks_a=(5.5,) * count, first_s=first_s, width_s=width_s, period_s=period_s)
        timeline = Timeline(
            duration_s=first_s + count * period_s,
            led=wave,
            sync_period_s=round(sync_period_s, 6),
            pattern_times_s=tuple(wave.onsets_s()),
        )
        devices.timing.load(timeline)
        devices.timing.start()
        start_s, lines = lab.bench.starts_s[-1], lab.bench.lines
        planned = {"sync": timeline.sync.times_s(), "patterns": wave.onsets_s(), "led": wave.onsets_s()}
        for name, times_s in planned.items():
            np.testing.assert_allclose(
                lines[name].edges_s[lines[name].rising] - start_s,
                times_s,
                atol=101e-6 if name == "led" else 51e-6,
            )
            assert lines[name].volts[-1] == 0
        np.testing.assert_allclose(np.diff(lines["led"].edges_s)[::2], width_s, atol=201e-6)
        lab.clock.sleep(timeline.duration_s + 0.1)
        devices.timing.stop()

    with lab.open(roles=LED) as devices:
        play()


def test_a_daq_on_the_masters_clock_does_not_slip_and_one_on_its_own_is_refused_when_it_might(emulated):
    long = Timeline(duration_s=100, led=TRIANGLE)
    with pytest.raises(BadInput, match="wire daq_clock"):
        emulated(timing="master-9", changes={"timing": {"daq_clock": ""}}).rig.check(long)
    lab = emulated(timing="master-9")
    lab.daq.ppm = 50
    with lab.open(roles=LED) as devices:
        devices.timing.load(long)
        devices.timing.start()
        assert lab.bench.lines["led"].times_s[-1] - lab.bench.starts_s[-1] == pytest.approx(100, abs=1e-6)


def test_only_the_paradigm_given_to_evrig_is_erased(emulated):
    lab = emulated(timing="master-8", changes={"timing": {"paradigm": None}})
    with pytest.raises(DeviceError, match="set `paradigm`"):
        lab.open()
    assert not lab.units["timing"].erased
    lab = emulated(timing="master-8")
    with lab.open(roles=LED) as devices:
        devices.timing.load(Timeline(duration_s=1))
    assert lab.units["timing"].erased == {8}


def test_outputs_that_a_crash_left_high_go_to_zero_on_opening(emulated):
    lab = emulated()
    for line in lab.bench.lines:
        lab.bench.drive(line, [0], [5])
    with lab.open(roles=("timing",)):
        assert [line.at(1) for line in lab.bench.lines.values()] == [0, 0, 0]


@pytest.mark.parametrize(
    ("timing", "changes", "message"),
    [
        ("ni-daq", {"led": "Dev2/ao0", "sync": "Dev2/ao1", "patterns": ""}, r"no Dev2 \(it knows: Dev1\)"),
        ("ni-daq", {"led": "Dev1/ao7"}, "channels' names.*-200170"),
        ("ni-daq", {"sample_rate_hz": 30_000}, "sample_rate_hz was set to 30000.*reads back as 30003"),
        ("usb-6001", {"sync": "Dev1/port0/line0"}, "channels and sample_rate_hz.*-200077"),
    ],
)
def test_a_rig_file_that_does_not_match_the_board_is_explained(emulated, timing, changes, message):
    lab = emulated(timing=timing, changes={"timing": changes})
    with pytest.raises(DeviceError, match=message), lab.open(roles=LED) as devices:
        devices.timing.load(Timeline(duration_s=1, led=Constant(level_a=1)))
    assert not lab.daq.tasks


def test_a_board_that_ni_max_simulates_is_not_taken_for_real(emulated):
    lab = emulated()
    lab.daq.simulated = True
    with pytest.raises(DeviceError, match="simulated"):
        lab.open()
