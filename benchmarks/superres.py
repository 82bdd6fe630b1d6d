"""Super-resolution against its targets, with the motion estimated. --full takes more holograms.

The solver's constants were chosen on other paths and noise. docs/figures.md says which pictures shaped it.
"""

import contextlib
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile
import torch
from _scans import Scan
from _sweeps import DURATION_US, Sweep, field_errors, hologram, path_named, picture, psnr_db
from measuring import command, table
from scipy import ndimage
from skimage.transform import resize

from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres import Superres, event_term, stages, superres
from evrig.analysis.superres.canvas import array, tensor
from evrig.analysis.superres.costs import cauchy
from evrig.analysis.superres.fitting import Fit, Model
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.operators import gather_spline
from evrig.recordings import Events, Frame, open_recording

FINE = [
    ("grain", "wander", {"contrast": 0.25}),
    ("leaves", "steps", {"detail": 4, "off_scale": 0.85}),
    ("page", "circle", {"mismatch": 0.15}),
]
OTHERS = [
    ("coffee", "eight", {"detail": 4, "noise_events": 0.5}),
    ("rocket", "arc", {"detail": 4, "contrast": 0.15, "settled": True}),
    ("retina", "circle", {"detail": 6, "contrast": 0.12}),
    ("hubble_deep_field", "wander", {"detail": 4, "contrast": 0.3, "level_noise": 0.03}),
]
HOLOGRAMS = [("bars", "eight", 14), ("cells", "circle", 20)]
if "--full" in sys.argv:
    HOLOGRAMS += [
        ("bars", "steps", 17),
        ("cells", "wander", 13),
        ("bars", "circle", 21),
        ("cells", "arc", 15),
    ]
ADAM_RATES, ADAM_STEPS = (0.08, 0.16, 0.24, 0.4), 150


def analyse(sweep, folder, **params):
    events, frame = sweep.save(folder)
    return superres(open_recording(events), Superres(frame=frame, **params))


def with_true_path(sweep):
    t = np.linspace(0, 1, 200)
    frames = [Frame(0, DURATION_US, sweep.frame)]
    data = Measurement(
        Events(*sweep.events.T), np.ones(sweep.shape, bool), (0, DURATION_US), DURATION_US / 2, frames
    )
    return data, stages.flat_start(data, Trajectory(t * DURATION_US, sweep.path(t)), sweep.contrast)


def score_db(sweep, estimate):
    image = estimate.intensity()[estimate.canvas.window(0, 0, sweep.shape)]
    return psnr_db(image * np.abs(sweep.frame).mean(), sweep.truth(2))


def frame_only_db(sweep):
    """It is given the true path, and the best of three weights of the prior."""
    data, start = with_true_path(sweep)
    data = replace(data, events=Events.empty())
    return max(score_db(sweep, stages.picture(data, start, Model(smoothing=s), 2)) for s in (0.1, 0.3, 1))


def pictures(folder):
    rows = []
    for seed, (name, path, sensor) in enumerate(FINE + OTHERS, 200):
        sweep = Sweep(picture(name), path_named(path, 5, seed), seed=seed, **sensor)
        result, truth = analyse(sweep, folder), sweep.truth(2)
        time_s, *xy_px = result.tables["motion"].values()
        still = psnr_db(resize(sweep.truth(1), truth.shape, order=3), truth)
        joint = psnr_db(result.images["image"], truth)
        error_px = sweep.path_error_px(time_s, np.transpose(xy_px))
        rows.append([name, path, len(sweep.events), error_px, frame_only_db(sweep), still, joint])
    header = [
        "picture",
        "path",
        "events",
        "path error (px)",
        "frame-only (dB)",
        "sharp still (dB)",
        "joint (dB)",
    ]
    table("96 x 72 at x2, threshold unknown; the first three are fine textures", header, rows)
    error_px, frame_only, still, joint = np.array([row[3:] for row in rows]).T
    gain = joint - frame_only
    return [
        ["path error, worst (px r.m.s.)", "under 0.2", error_px.max(), error_px.max() < 0.2],
        [
            "fine textures over frame-only, least (dB)",
            "6",
            gain[: len(FINE)].min(),
            gain[: len(FINE)].min() >= 6,
        ],
        ["over a sharp still frame, mean (dB)", "over 0", (joint - still).mean(), (joint - still).mean() > 0],
        ["over frame-only, least (dB)", "over 0", gain.min(), gain.min() > 0],
    ]


def target(folder):
    recording = (scan := Scan("inspection", folder / "target", seed=100)).run.recordings()[0]
    rows = []
    for use in ("both", "events"):
        result = superres(recording, Superres(setup="inspection", scale=3, use=use))
        period_px = scan.finest_resolved_px(result.images["image"], 3, result.numbers["reference_time_s"])
        rows.append([f"finest bars resolved, use={use} (px)", "under 2", period_px, period_px < 2])
    return rows


def holograms(folder):
    rows = []
    for seed, (kind, path, distance_mm) in enumerate(HOLOGRAMS, 200):
        field, intensity = hologram(kind, distance_mm=distance_mm, seed=seed)
        sweep = Sweep(intensity, path_named(path, 4, seed), detail=4, seed=seed)
        joint = analyse(sweep, folder, setup="holography", um_per_px=18.5)
        frames = analyse(
            sweep, folder, setup="holography", um_per_px=18.5, use="frames", distance_mm=distance_mm
        )
        errors = (field_errors(result.images, sweep, field) for result in (joint, frames))
        rows.append([kind, distance_mm, joint.numbers["distance_mm"], *np.array(list(errors)).T.ravel()])
    header = [
        "object",
        "mm",
        "focused at",
        "amplitude error",
        "frame-only",
        "phase error (rad)",
        "frame-only",
    ]
    table("Holograms; the frame-only fit is given the distance", header, rows)
    amplitude, phase = (max(row[column] / row[column + 1] for row in rows) for column in (3, 5))
    return [
        ["amplitude error over frame-only's, worst", "0.5", amplitude, amplitude <= 0.5],
        ["phase error over frame-only's, worst", "0.5", phase, phase <= 0.5],
    ]


def whole_command(folder):
    scene = ndimage.zoom(picture("immunohistochemistry"), 2).clip(0.02, 1)
    sweep = Sweep(scene, path_named("circle", 4), shape=(260, 346), detail=3)
    events, frame = sweep.save(folder)
    settings = "--set", f"frame={frame}", "--set", "scale=3", "--out", folder / "full"
    seconds, megabytes = command("analyze", "superres", events, *settings)
    quality_db = psnr_db(tifffile.imread(folder / "full" / "image.tif"), sweep.truth(3))
    table(
        "346 x 260 at x3",
        ["events", "s", "peak MB", "dB"],
        [[len(sweep.events), seconds, megabytes, quality_db]],
    )
    return [["346 x 260 at x3, whole command (s)", "under 25", seconds, seconds < 25]]


def beside_adam():
    """Both solve the last round's cost, from the blurred frame, until they are within 0.2 dB of the result."""
    sweep = Sweep(picture("page"), path_named("circle", 4, 100))
    data, start = with_true_path(sweep)
    found = stages.picture(data, stages.first_picture(data, start, Model()), Model(), 2)
    own_db = score_db(sweep, found)
    frame = replace(start.canvas, left=0, top=0, shape=sweep.shape)
    blurred = found.canvas.take(np.log((sweep.frame / sweep.frame.mean()).clip(0.02)), frame)
    fit = Fit(data, found, Model(contrast=found.contrast))
    numbers = {name: unknown.start for name, unknown in fit.unknowns.items()}
    fit.start = replace(found, log_image=blurred)
    for steps in range(4, 100, 2):
        started, estimate = time.perf_counter(), fit.run(steps)
        own_s = time.perf_counter() - started
        if score_db(sweep, estimate) >= own_db - 0.2:
            break
    rows = [["evrig", steps, own_s, score_db(sweep, estimate)]]
    plain = Fit(data, found, Model(event_likelihood=partial(cauchy), contrast=found.contrast))
    for name, cost, spline in (
        ("autograd and Adam", plain.cost, mock.patch.object(event_term, "read_spline", gather_spline)),
        ("Adam on evrig's compiled cost", fit.cost, contextlib.nullcontext()),
    ):
        for rate in ADAM_RATES:
            image, seconds, steps, reached_db = tensor(blurred).clone().requires_grad_(), 0.0, 0, 0.0
            adam = torch.optim.Adam([image], rate)
            while steps < ADAM_STEPS and reached_db < own_db - 0.2:
                started, steps = time.perf_counter(), steps + 1
                adam.zero_grad()
                with spline:
                    cost({"image": image, **numbers}).backward()
                adam.step()
                seconds += time.perf_counter() - started
                reached_db = max(reached_db, score_db(sweep, replace(found, log_image=array(image))))
            rows.append([f"{name} at {rate}", steps, seconds, reached_db])
    table("One cost and one start, to equal quality", ["solver", "steps", "s", "dB"], rows)
    ratio = min(row[2] for row in rows[1 : 1 + len(ADAM_RATES)]) / own_s
    return [["times as fast as autograd and Adam at its best rate", "2", ratio, ratio >= 2]]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        parts = [part(Path(name)) for part in (pictures, target, holograms, whole_command)]
    rows = [[*row[:3], "yes" if row[3] else "NO"] for part in [*parts, beside_adam()] for row in part]
    table("Targets", ["what", "target", "measured", "met"], rows)
