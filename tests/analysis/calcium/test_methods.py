import numpy as np
import pytest
import torch
from scipy import signal, stats

from evrig.analysis.calcium import Calcium, calcium, inf
from evrig.analysis.calcium.evflownet import Window, flow_loss
from evrig.analysis.calcium.flow_networks import ImageNetwork, flow_network
from evrig.analysis.calcium.reconstruction import METHODS, Job, even_bins
from evrig.analysis.calcium.trains import Trains
from evrig.analysis.calcium.validation import paired_tests, scores
from evrig.analysis.kernels.device import DEVICE
from evrig.recordings import BadInput, open_recording


@pytest.fixture
def trains(event_file):
    random = np.random.default_rng(1)
    hot = np.array([[2], [1], [1]]).repeat(400, axis=1)
    columns = np.hstack([random.integers([[6], [5], [2]], size=(3, 500)), hot])
    path = event_file([0, 4, *random.uniform(0, 4, 898)], *columns)
    return Trains.read(open_recording(path), np.array([0.14, 0.12])[:, None, None])


def test_accumulation_is_the_detrended_sum_of_thresholds(trains):
    assert np.argwhere(trains.masked).tolist() == [[1, 2]]
    _, times_s, signs = trains.of(np.array([0]))
    fine_s = (np.arange(40_000) + 0.5) / 10_000
    level = signal.detrend((fine_s[:, None] > times_s) @ np.where(signs > 0, 0.12, -0.14))
    found = trains.levels(np.array([0]), even_bins(4, 10))[0]
    assert found == pytest.approx(level.reshape(40, -1).mean(axis=1), abs=1e-3)


def test_infs_quick_loss_and_gradients_are_those_over_all_pairs(trains):
    increments, used = (
        trains.increments(np.linspace(0, 4, 13)),
        torch.tensor(~trains.masked.ravel(), device=DEVICE),
    )
    torch.manual_seed(0)
    footprints = (0.1 * torch.rand(30, 50, device=DEVICE) * used[:, None]).requires_grad_()
    courses = torch.randn(12, 50, device=DEVICE, requires_grad=True)
    events = torch.tensor(signal.detrend(increments.toarray().cumsum(axis=1)), device=DEVICE)
    movie, maps = (footprints @ courses.T)[used], footprints[:, :40].view(5, 6, 40)
    misses = movie - events[used]
    loss = 15 * ((misses[:, :, None] - misses[:, None]) ** 2).mean() + (movie.mean(dim=1) ** 2).mean()
    loss = loss + 0.05 * maps.mean() + 1e-5 * (maps.diff(dim=0).abs().mean() + maps.diff(dim=1).abs().mean())
    by_footprints, by_courses = torch.autograd.grad(loss, [footprints, courses])

    plain = footprints.detach()
    assert inf.Objective(increments, trains.masked).backward(plain, courses) == pytest.approx(
        loss.item(), rel=1e-4
    )
    torch.testing.assert_close(plain.grad[used], by_footprints[used], atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(courses.grad, by_courses, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("method", "least_pcc"), [("inf", 0.9), ("evinr", 0.8)])
def test_the_sine_networks_follow_the_truth(scenes, culture, method, least_pcc):
    values = Calcium(method=method, rois=culture.rois, preset="tuned", steps=100, compare=())
    traces = scenes.traces_of(calcium(culture.recording, values).tables["traces"])
    assert np.median(scenes.pccs_and_gains(traces, culture.dff)[0]) > least_pcc


@pytest.mark.parametrize("method", ["inf", "evinr", "evflownet"])
def test_the_papers_presets_train_and_give_any_rate(culture, method):
    trains = Trains.read(culture.recording.cut(1, 3, (30, 20, 32, 32)), np.array(0.12))
    params = Calcium(preset="paper", steps=4, rate_hz=25)
    fitted = METHODS.load(method)(Job(trains, [np.arange(500)], params, lambda _: None))
    traces = fitted.traces(even_bins(2, 25))
    assert traces.shape == (1, 50) and np.ptp(traces) > 0 and np.isfinite(fitted.losses).all()


def test_a_network_that_has_not_learnt_the_events_gives_no_traces_but_is_scored(culture):
    recording, values = culture.recording.cut(0, 4), {"rois": culture.rois, "preset": "tuned", "steps": 4}
    with pytest.raises(BadInput, match="takes all change for motion"):
        calcium(recording, Calcium(method="evflownet", **values))
    scored = calcium(recording, Calcium(compare=["evflownet"], **values)).tables["validation"]
    assert np.nanmax(np.abs(scored["gain"][scored["method"] == "evflownet"])) < 0.4


def test_the_flow_networks_have_the_published_sizes():
    sizes = [
        sum(each.numel() for each in network.parameters()) for network in (flow_network(), ImageNetwork())
    ]
    assert sizes == [57_026, 37_777]


def test_the_flow_loss_is_least_at_the_true_shift():
    y, step = (torch.tensor(each.ravel(), device=DEVICE) for each in np.indices((16, 7)))
    window = Window(4 + step, y, step / 6, torch.ones(len(y), device=DEVICE), (16, 16))
    flows = {
        shift: torch.tensor([shift, 0.0], device=DEVICE).view(1, 2, 1, 1).expand(1, 2, 16, 16)
        for shift in (-3, 0, 3, 6)
    }
    assert min(flows, key=lambda shift: flow_loss(window, flows[shift]).item()) == 6


def test_scores_and_tests_follow_their_definitions():
    times_s = np.arange(200) / 10
    true = np.sin(times_s * 3)[None].repeat(3, axis=0)
    found = scores(
        np.array([0.5 * true[0] + times_s, np.sin(3 * (times_s - 0.2)), np.ones(200)]), true, times_s
    )
    assert found["pcc"][:2] == pytest.approx([1, np.cos(0.6)], abs=0.01)
    assert (found["gain"][0], found["lag_s"][1]) == pytest.approx((0.5, 0.2), abs=0.01)
    assert np.isnan(found["pcc"][2])

    own, gaps = np.full(5, 0.9), np.array([0.1, 0.2, 0.05, 0.3, 0.15])
    first, second = paired_tests({"own": own, "poor": own - gaps, "alike": own - gaps + 0.15})
    t = gaps.mean() / (gaps.std(ddof=1) / np.sqrt(5))
    assert (first["t"], first["p_holm"]) == pytest.approx((t, 4 * stats.t.sf(t, 4)))
    assert (first["significance"], second["significance"]) == ("*", "ns")
