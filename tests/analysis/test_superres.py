import re
import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage
from skimage.transform import resize

from evrig.analysis import analyze
from evrig.analysis.kernels.affine import shift, warp_image
from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres import Superres, costs, operators, superres
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.checks import silent_edges
from evrig.analysis.superres.event_cost import EventNoise
from evrig.analysis.superres.event_term import EventTerm
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.registration import register
from evrig.recordings import BadInput, Events, Frame, open_recording

ROOT = Path(__file__).parents[2]
made = SimpleNamespace(
    **runpy.run_path(ROOT / "benchmarks/_sweeps.py") | runpy.run_path(ROOT / "benchmarks/_scans.py")
)
SHAPE = (32, 40)


def sweep_of(path="circle", size_px=2.5, **options):
    return made.Sweep(made.picture("gravel"), made.path_named(path, size_px), SHAPE, **options)


def solve(sweep, folder, with_frame=True, **params):
    events, frame = sweep.save(folder)
    return superres(open_recording(events), Superres(frame=frame if with_frame else None, **params))


def test_the_command_beats_a_sharp_frame_and_finds_path_threshold_and_dust(evrig, tmp_path):
    sweep = sweep_of("steps", 4, contrast=0.27, off_scale=1.2)
    sweep.frame[10:12, 20:22] *= 0.4
    events, frame = sweep.save(tmp_path)
    assert (
        evrig("analyze", "superres", events, "--set", f"frame={frame}", "--out", tmp_path / "out").status == 0
    )
    result, truth = analyze("superres", events, {"frame": frame}, tmp_path / "out"), sweep.truth(2)
    still_db = made.psnr_db(resize(sweep.truth(1), truth.shape, order=3), truth)
    assert made.psnr_db(result.image("image"), truth) > still_db + 2
    motion = result.table("motion")
    assert sweep.path_error_px(motion["time_s"], motion[["x_px", "y_px"]].to_numpy()) < 0.1
    assert result.numbers["contrast"] == pytest.approx(0.27 * 1.2**0.5, rel=0.1)
    assert result.numbers["on_over_off"] == pytest.approx(1 / 1.2, rel=0.05)
    assert result.numbers["whole_field_moves"] and 1 <= result.numbers["resolution_px"] < 2
    assert np.argwhere(result.image("occlusion") < -0.1).tolist() == [[10, 20], [10, 21], [11, 20], [11, 21]]


def test_events_alone_give_the_picture_and_a_frame_alone_a_worse_one(tmp_path):
    sweep = sweep_of()
    truth = sweep.truth(2)
    from_events = solve(sweep, tmp_path, with_frame=False, contrast=0.2).images["image"] * truth.mean()
    from_frame = solve(sweep, tmp_path, use="frames", frame_likelihood="poisson").images["image"]
    blurred_db = made.psnr_db(resize(sweep.frame, truth.shape), truth)
    assert made.psnr_db(from_events, truth) - 3 > made.psnr_db(from_frame, truth) > blurred_db + 1


def test_a_scan_longer_than_the_field_is_stitched(tmp_path):
    sweep = made.Sweep(made.picture("gravel"), made.path_named("long", 40), (20, 24), contrast=0.3)
    result = solve(sweep, tmp_path)
    image, (left, top) = (
        result.images["image"],
        sweep.corner[::-1] + 2 * np.array(result.numbers["origin_px"]),
    )
    assert result.numbers["stitched"] and image.shape[1] == 2 * (24 + 40)
    truth = sweep.scene[top : top + image.shape[0], left : left + image.shape[1]]
    assert made.psnr_db(image[14:-14], truth[14:-14]) > 26


def test_no_motion_and_motion_along_a_line_are_told(tmp_path):
    still = sweep_of("still", noise_events=1)
    result = solve(still, tmp_path)
    assert "nothing finer than the pixels" in result.notes[0]
    assert made.psnr_db(resize(result.images["image"], SHAPE, anti_aliasing=False), still.frame) > 30
    with pytest.raises(BadInput, match="no motion"):
        solve(still, tmp_path, with_frame=False)
    assert "along that line, but not across it" in solve(sweep_of("line"), tmp_path, scale=1).notes[0]


def test_a_path_that_slips_by_a_fringe_is_found_again(tmp_path):
    fringes = made.hologram("bars", (48, 64), seed=55)[1]
    sweep = made.Sweep(fringes, made.path_named("wander", 4, 55), (48, 64), detail=4, seed=55)
    time_s, *xy_px = solve(sweep, tmp_path, scale=1, use="frames").tables["motion"].values()
    assert sweep.path_error_px(time_s, np.transpose(xy_px)) < 0.2


def test_a_part_that_moves_on_its_own_is_told(tmp_path):
    class Split(made.Sweep):
        def seen(self, t):
            return np.where(np.arange(SHAPE[1]) < 9, super().seen(1 - t), super().seen(t))

    sweep = Split(made.picture("gravel"), made.path_named("circle", 2.5), SHAPE)
    assert "stay blurred" in solve(sweep, tmp_path, scale=1).notes[0]


def test_a_frame_that_is_not_the_events_own_is_told_or_refused(tmp_path):
    sweep = sweep_of()
    sweep.frame = sweep.frame[::-1]
    assert "No picture fits both" in solve(sweep, tmp_path, scale=1).notes[0]
    events = open_recording(tmp_path / "events.npz")
    for image, cause in [
        (np.ones((64, 80)), "one grid"),
        (np.ones((5, *SHAPE)), "5 pictures"),
        (np.zeros(SHAPE), "black"),
    ]:
        tifffile.imwrite(tmp_path / "other.tif", image.astype(np.uint16))
        with pytest.raises(BadInput, match=cause):
            superres(events, Superres(frame=tmp_path / "other.tif"))


def test_a_scanned_target_shows_bars_past_the_nyquist_limit(tmp_path):
    scan = made.Scan("inspection", tmp_path, (40, 48), threshold=12)
    assert scan.run.record.analysis_parameters == {"setup": "inspection"}
    result = superres(scan.run.recordings()[0], Superres(setup="inspection"))
    assert result.numbers["frame_scale"] == pytest.approx(0.794, abs=0.01)
    assert scan.finest_resolved_px(result.images["image"], 2, result.numbers["reference_time_s"]) < 2


def test_scanned_tissue_is_recovered(tmp_path):
    scan = made.Scan("screening", tmp_path, SHAPE, threshold=17)
    result = superres(scan.run.recordings()[0], Superres())
    truth = scan.truth(scan.specimen.image, 2, result.numbers["reference_time_s"])
    assert (
        result.numbers["frames"] and np.corrcoef(result.images["image"].ravel(), truth.ravel())[0, 1] > 0.98
    )


def test_a_scanned_hologram_is_focused_and_gives_amplitude_and_phase(tmp_path):
    scan = made.Scan("holography", tmp_path, (48, 48))
    result = superres(scan.run.recordings()[0], Superres(setup="holography"))
    assert result.numbers["distance_mm"] == pytest.approx(0.02, rel=0.05)
    for name, part in (("amplitude", np.abs), ("phase", np.angle)):
        truth = scan.truth(part(scan.specimen.field), 2, result.numbers["reference_time_s"])
        assert np.corrcoef(result.images[name].ravel(), truth.ravel())[0, 1] > 0.85


def test_a_round_sample_is_registered_by_its_texture_and_not_by_its_rim():
    def section(name):
        return made.picture(name)[:200, :200] * (np.hypot(*np.indices((200, 200)) - 99.5) < 45)

    turned = ndimage.rotate(section("gravel"), 100, reshape=False, order=1)[::-1]
    matrix = register(ndimage.zoom(turned, 1.25, order=1), section("gravel"), 0.8)
    back = warp_image(ndimage.zoom(turned, 1.25, order=1), matrix, (200, 200))
    assert np.corrcoef(back[75:125, 75:125].ravel(), section("gravel")[75:125, 75:125].ravel())[0, 1] > 0.95
    for off_px in (1, 60):  # a stored map is refined, and one from before a knock is dropped
        again = register(
            ndimage.zoom(turned, 1.25, order=1), section("gravel"), 0.8, shift(off_px, 0) @ matrix
        )
        assert again @ [125, 125, 1] == pytest.approx(matrix @ [125, 125, 1], abs=0.05)
    assert register(section("grass"), section("gravel"), 1) is None


def test_the_border_of_a_frame_that_covers_part_of_the_field_is_no_silent_edge():
    image = np.ones(SHAPE)
    image[0, 0], image[:, 30:] = 5, np.nan
    data = Measurement(Events.empty(), np.ones(SHAPE, bool), (0, 9), 0, [Frame(0, 0, image)])
    path = Trajectory(np.array([0, 9]), np.array([[0, 0], [-5, 0]]))
    assert silent_edges(data, path) < 0.1
    image[:, :10] = 5
    assert silent_edges(data, path) == 1


def test_a_sliding_camera_gives_a_sharp_picture(shared_data):
    recording = open_recording(shared_data / "events/davis240c_slider_depth.txt")
    result = superres(recording, Superres(scale=1))
    assert result.numbers["whole_field_moves"] and result.numbers["motion"] == "along one line"
    # The left side of the upright box, which moves 16 pixels, rises within a few.
    profile = np.log(result.images["image"][70:130, 112:136]).mean(axis=0)
    assert np.abs(profile[3:] - profile[:-3]).max() > 0.7 * np.ptp(profile)


def test_a_still_camera_before_moving_things_is_flagged(shared_data):
    result = superres(
        open_recording(shared_data / "events/davis346_demo.aedat4").cut(0, 0.2), Superres(scale=1)
    )
    assert not result.numbers["whole_field_moves"]
    assert "whole field moves together" in result.notes[0]


def test_the_manuals_own_solver_recovers_the_picture(tmp_path):
    sweep, names = sweep_of(), {}
    page = (Path(__file__).parents[2] / "docs" / "superres.md").read_text("utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    names["recording"] = open_recording(sweep.save(tmp_path)[0])
    exec(re.sub(r"recording = .*", "", code), names)
    found = np.log(array(names["picture"].detach()))
    assert np.corrcoef(found.ravel(), np.log(sweep.truth(2)).ravel())[0, 1] > 0.7


CANVAS = Canvas.around((8, 10), Trajectory(np.arange(2), np.array([[0, 0], [1.3, 0.4]])), 3)
PARTS = {
    "aperture": lambda image: operators.aperture(image, 3),
    "exposure": operators.Exposure(CANVAS, (8, 10), np.array([[0, 0], [1.3, 0.4]])),
    "lens": operators.Lens(CANVAS, 0.7),
    "laplacian": costs.laplacian,
    "tv": lambda image: costs.total_variation(torch.complex(image, image.flip(0)), 0.5),
    "l1": lambda image: costs.sparsity(image, 0.5, 2.0),
}


@pytest.mark.parametrize("name", PARTS)
def test_each_analytic_adjoint_is_the_derivative(name):
    image = tensor(np.random.default_rng(0).normal(size=CANVAS.shape)).requires_grad_()
    (slope,) = torch.autograd.grad(PARTS[name](image).square().sum(), image)
    step = 0.02 * slope / slope.abs().max()
    ahead, behind = (PARTS[name](image.detach() + way * step).double().square().sum() for way in (1, -1))
    assert float(ahead - behind) / 2 == pytest.approx(float((slope * step).sum()), rel=0.01)


def test_the_compiled_event_cost_is_the_plain_one():
    sweep, t = sweep_of(), np.linspace(0, 1, 20)
    path = Trajectory(t * made.DURATION_US, sweep.path(t))
    canvas, random = Canvas.around(SHAPE, path, 2), np.random.default_rng(0)
    image = 1 + ndimage.gaussian_filter(random.normal(size=canvas.shape), 2)
    inputs = [tensor(values).requires_grad_() for values in (image, [0.15, 0.22], path.xy_px)]
    given = Events(*sweep.events.T), random.random(SHAPE) < 0.9, path, canvas, EventNoise(0.2, 0.1, 0.4)
    own, plain = (
        EventTerm(*given, likelihood)(*inputs) for likelihood in (costs.cauchy, partial(costs.cauchy))
    )
    assert own.item() == pytest.approx(plain.item(), rel=1e-5)
    for a, b in zip(torch.autograd.grad(own, inputs), torch.autograd.grad(plain, inputs), strict=True):
        assert array(a) == pytest.approx(array(b), abs=1e-3 * float(b.abs().max()))


def test_the_spline_for_a_gpu_agrees_with_the_compiled_one():
    random = np.random.default_rng(0)
    inputs = [
        tensor(values).requires_grad_()
        for values in (random.normal(size=(12, 14)), random.uniform(2, 9, (2, 50)))
    ]
    own, plain = (read(*inputs).square().sum() for read in (operators.read_spline, operators.gather_spline))
    for a, b in zip(torch.autograd.grad(own, inputs), torch.autograd.grad(plain, inputs), strict=True):
        assert array(a) == pytest.approx(array(b), abs=1e-3)


def test_a_grating_repeats_at_the_talbot_distance():
    grating = tensor(np.tile(np.arange(64) % 16 < 8, (4, 1)), torch.complex64)
    space = operators.Propagation((4, 64), 9.25, 0.6328)
    talbot_um = 2 * 148**2 / 0.6328
    assert array(space(grating, talbot_um).abs()) == pytest.approx(array(grating.abs()), abs=0.05)
    assert array(space(grating, talbot_um / 2).abs()) == pytest.approx(1 - array(grating.abs()), abs=0.05)
