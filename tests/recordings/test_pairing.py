import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter1d

from evrig.recordings import BadInput, Events, Triggers
from evrig.recordings.exporters.hdf5 import write_hdf5
from evrig.recordings.pairing import pair

PULSES_US = 500_000 + 10_000 * np.arange(100)


@pytest.fixture
def paired(tmp_path, in_memory):
    """Pairs 100 frames, exposed for 10 ms from `frames_us`, with the events of the same flickering light."""

    def run(
        pulses_us, options=None, light="constant", frames_us=PULSES_US, own_us=None, widths_us=5000, seed=0
    ):
        rng, t_us = np.random.default_rng(seed), np.arange(0, frames_us[-1] + 400_000, 100)
        walk = gaussian_filter1d(rng.normal(size=len(t_us)), 100)
        log_light = {
            "constant": 0 * walk,
            "random": 0.2 * walk / walk.std(),
            "sine": 0.3 * np.sin(t_us / 9e3),
        }[light]
        change = 1000 * np.gradient(log_light)
        on_us, off_us = (np.repeat(t_us, rng.poisson(0.5 + np.maximum(sign * change, 0))) for sign in (1, -1))
        all_us = np.concatenate([on_us, off_us])
        events = Events(all_us, all_us % 7, all_us % 3, np.arange(len(all_us)) < len(on_us)).in_time_order()
        edges_us = np.concatenate([pulses_us, pulses_us + widths_us])
        triggers = Triggers(
            edges_us, 0 * edges_us + 6, np.arange(len(edges_us)) < len(pulses_us)
        ).in_time_order()
        write_hdf5(in_memory(events, triggers), tmp_path / "events.h5")
        means = [np.exp(log_light[start_us // 100 :][:100]).mean() for start_us in frames_us]
        images = rng.poisson(300 * np.array(means)[:, None, None] * np.ones((12, 16))).astype(np.uint16)
        stated = {} if own_us is None else {"Plane": {"DeltaT": (own_us / 1e6).tolist()}}
        tifffile.imwrite(tmp_path / "stack.ome.tif", images, metadata={"axes": "TYX", **stated})
        made = pair(tmp_path / "events.h5", tmp_path / "stack.ome.tif", tmp_path / "run", options)
        (recording,) = made.recordings()
        assert made.status == "complete"
        assert recording.read_events() == events
        assert np.array_equal(recording.read_frames(), images)
        return recording.frame_times.t_us, " ".join(made.info()["problems"])

    return run


def test_each_frame_gets_its_pulse(paired):
    t_us, problems = paired(PULSES_US)
    assert (t_us.tolist(), problems) == (PULSES_US.tolist(), "")


@pytest.mark.parametrize("after_us", [7000, 9990])
def test_a_glitch_is_ignored_and_counted(paired, after_us):
    pulses_us = np.append(PULSES_US, PULSES_US[39] + after_us)
    t_us, problems = paired(pulses_us, widths_us=np.append(np.full(100, 5000), 2))
    assert np.array_equal(t_us, PULSES_US)
    assert "101 pulses for 100 frames" in problems


def test_frames_after_a_lost_pulse_keep_their_own(paired):
    t_us, problems = paired(np.delete(PULSES_US, 59))
    assert np.array_equal(t_us, PULSES_US)
    assert "99 pulses for 100 frames: pulses 60 are missing" in problems


def test_a_dropped_frame_is_found_by_the_stacks_own_times(paired):
    frames_us = np.delete(PULSES_US, 30)
    t_us, problems = paired(PULSES_US, frames_us=frames_us, own_us=frames_us)
    assert np.array_equal(t_us, frames_us)
    assert "pulses 31 have no frame" in problems


EARLY_US = np.append(PULSES_US[:3] - 30_000, PULSES_US)


@pytest.mark.parametrize("light", ["constant", "sine"])
def test_spare_pulses_are_ambiguous(paired, tmp_path, light):
    with pytest.raises(BadInput, match=r"103 pulses for 100 frames.*ambiguous"):
        paired(EARLY_US, light=light)
    assert not (tmp_path / "run").exists()


def test_a_spare_pulse_does_not_hide_a_lost_one(paired):
    with pytest.raises(BadInput, match="ambiguous"):
        paired(np.delete(EARLY_US[2:], 60))


@pytest.mark.parametrize("evidence", [{"options": {"first_pulse": 4}}, {"light": "random"}])
def test_other_evidence_settles_spare_pulses(paired, evidence):
    t_us, problems = paired(EARLY_US, **evidence)
    assert np.array_equal(t_us, PULSES_US)
    assert "103 pulses for 100 frames: the first frame has pulse 4" in problems


@pytest.mark.parametrize("seed", range(3))
def test_without_triggers_the_common_signal_times_the_frames(paired, seed):
    frames_us = PULSES_US + 3700 * seed
    t_us, problems = paired(PULSES_US[:0], light="random", frames_us=frames_us, own_us=PULSES_US, seed=seed)
    assert np.abs(t_us - frames_us).max() < 500
    assert "common signal" in problems


def test_drift_between_the_clocks_is_fitted(paired):
    own_us = 10_000 * np.arange(2000)
    frames_us = 300_000 + np.rint(own_us * 1.0002).astype(int)
    t_us, _ = paired(PULSES_US[:0], light="random", frames_us=frames_us, own_us=own_us)
    assert np.abs(t_us - frames_us).max() < 500  # the drift adds up to 4000


def test_files_with_nothing_in_common_are_refused(paired):
    with pytest.raises(BadInput, match="no clear signal"):
        paired(PULSES_US[:0], own_us=PULSES_US)
