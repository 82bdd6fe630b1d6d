"""The five calcium methods on simulated scenes, and the default's speed and memory.

The three networks run at their `tuned` preset, and by default on two scenes only. --full runs them on all, and adds
the part `length`, a recording of ten minutes. `--parts speed length` gives the timings alone, and `--parts accuracy`
the scores.
"""

import argparse
import os
import tempfile
import time
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import tifffile
from _calcium_scenes import matched_cells, pccs_and_gains, scene_rig, simulate, traces_of, with_stray_events
from measuring import command, table
from scipy import ndimage
from skimage.feature import peak_local_max

from evrig.analysis import StoredResult
from evrig.analysis.calcium import Calcium, calcium
from evrig.analysis.calcium.reconstruction import METHODS, Job, even_bins
from evrig.analysis.calcium.trains import Trains
from evrig.protocols.runner import plan, start
from evrig.recordings import open_recording
from evrig.recordings.roi_files import Masks

MOVIE = Path(__file__).absolute().parents[2] / "shared" / "data" / "frames" / "endoscope_gcamp6f_crop.tif"
NAMES = ["likelihood", "accumulate", "inf", "evinr", "evflownet"]
PARTS = ["accuracy", "amplitudes", "contrast", "speed", "length"]
SIZE, DURATION_S = (128, 96), 40
CULTURE = {"kind": "culture", "width_um": 90, "height_um": 68, "cells": 7}
SCENES = {
    "culture": (CULTURE, {}),
    "faint culture, ΔF/F₀ 0.1 to 0.2": (CULTURE | {"dff": (0.1, 0.2)}, {}),
    "twice the photoreceptor noise": (CULTURE, {"noise": 0.03}),
    "noise events that reset, 0.3 Hz": (CULTURE, {"noise": 0.005, "reset_noise_hz": 0.3}),
    "threshold 20 % over the stated one": (CULTURE, {"contrast_scale": 1.2}),
    "awake cortex": (CULTURE | {"kind": "cortex"}, {}),
}
NETWORK_SCENES = ("culture", "noise events that reset, 0.3 Hz")
SEED = 500  # not one that the methods were tuned on


def scenes(folder):
    for number, (name, (specimen, sensor)) in enumerate(SCENES.items()):
        rig = scene_rig(specimen, SEED + number, SIZE, **sensor)
        yield name, simulate(folder / f"scene-{number}", rig, DURATION_S)
    plain = simulate(folder / "strays", scene_rig(CULTURE, SEED + 9, SIZE), DURATION_S)
    yield "noise events that reset nothing, 0.3 Hz", with_stray_events(plain, 0.3)
    if MOVIE.exists():
        rig = scene_rig({"kind": "movie", "file": str(MOVIE), "um_per_px": 1.0}, SEED, (100, 100))
        yield "real GCaMP6f movie", simulate(folder / "movie", rig, DURATION_S, labels=movie_cells())


def movie_cells():
    """Discs on the seven places where the frames themselves vary most."""
    frames = tifffile.imread(MOVIE)[: 10 * DURATION_S].astype(float)
    dff = frames / frames.mean(axis=0)
    sd = ndimage.gaussian_filter(dff - dff.mean(axis=(1, 2), keepdims=True), (1, 2, 2)).std(axis=0)
    labels, (y, x) = np.zeros(sd.shape, int), np.indices(sd.shape)
    for number, (row, column) in enumerate(peak_local_max(sd, 8, num_peaks=7, exclude_border=6, p_norm=2), 1):
        labels[np.hypot(y - row, x - column) <= 4] = number
    return labels


def analysed(scene, **values):
    return calcium(scene.recording, Calcium(**{"rois": scene.rois, "compare": (), **values}))


def scored(scene, method, preset="tuned"):
    """Each ROI's PCC and gain. The analysis itself would refuse a method that fails."""
    trains = Trains.read(scene.recording, np.log(1.13))
    rois = [trains.unmasked(pixels) for pixels in Masks.from_labels(scene.labels).pixels]
    fitted = METHODS.load(method)(Job(trains, rois, Calcium(preset=preset), lambda _: None))
    return pccs_and_gains(fitted.traces(even_bins(trains.duration_s, 10)), scene.dff)


def with_band(scene, **values):
    """The default's result, its median PCC and gain, and how much of the truth its band holds."""
    result = analysed(scene, **values)
    traces, sds = (traces_of(result.tables[name]) for name in ("traces", "traces_sd"))
    inside = f"{np.mean(np.abs(traces - scene.dff) < 2 * sds):.0%}"
    return result, np.median(pccs_and_gains(traces, scene.dff), axis=1), inside


def accuracy(folder, names, preset, full):
    errors, gains = [], []
    for name, scene in scenes(folder):
        _, default, inside = with_band(scene)
        run = names[1:] if full or name in NETWORK_SCENES else names[1:2]
        found = [default, *(np.median(scored(scene, method, preset), axis=1) for method in run)]
        (own, *others), blanks = (1 - pcc for pcc, _ in found), [""] * (len(names) - len(found))
        errors.append([name, own, *others, *blanks, own / min(others)])
        gains.append([name, *(gain for _, gain in found), *blanks, inside])
    title = f"Error, 1 - PCC, median over ROIs (networks at preset {preset}; target: a ratio of 0.5 or less)"
    table(title, ["scene", *names, "default over the best other"], errors)
    table(
        "Amplitude gain (target: 0.9 to 1.1)", ["scene", *names, "truth within the default's 2 s.d."], gains
    )


def amplitudes(folder):
    specimen = {"kind": "culture", "width_um": 170, "height_um": 128, "cells": 24, "dff": (0.1, 0.6)}
    scene = simulate(folder / "many", scene_rig(specimen, SEED + 10, (256, 192)), 60)
    peaks = np.ptp(scene.dff, axis=1)
    found = [scored(scene, method)[1] for method in NAMES[:2]]
    rows = []
    for low, high in ((0.1, 0.2), (0.2, 0.4), (0.4, 0.6)):
        if (within := (peaks >= low) & (peaks < high)).any():
            rows.append([f"{low} to {high}", within.sum(), *(np.median(gain[within]) for gain in found)])
    table("Amplitude gain by peak ΔF/F₀, on a culture of 24 cells", ["peak", "ROIs", *NAMES[:2]], rows)

    rows = []
    for name, each in [("culture of 24 cells", scene), *scenes(folder)][: len(SCENES) + 2]:
        cells = analysed(each, rois=None, method="accumulate").tables.get("cells", {"x": [], "y": []})
        true, hits = len(each.dff), matched_cells(cells, each.labels)
        rows.append([name, true, len(cells["x"]), hits, 2 * hits / (true + len(cells["x"]))])
    table(
        "Cells found from events alone (target: F1 of 0.9)", ["scene", "true", "found", "right", "F1"], rows
    )


def wrong_contrast(folder):
    """Events alone cannot tell a threshold from an amplitude."""
    rig = scene_rig(CULTURE, SEED + 20, SIZE, contrast_scale=1.2)
    kinds = {"events alone": simulate(folder / "alone", rig, DURATION_S)}
    kinds["with sCMOS frames"] = simulate(folder / "paired", rig, DURATION_S, cameras="both")
    if not (folder / "sensor").exists():
        with_slide = scene_rig({}, SEED + 20, SIZE, contrast_scale=1.2)
        start(plan("calibrate-sensor", with_slide, {"thresholds": [5]}), folder / "sensor")
    kinds["with the sensor's maps"] = simulate(folder / "mapped", rig, DURATION_S)
    rows = []
    for name, scene in kinds.items():
        result, (pcc, gain), inside = with_band(scene)
        rows.append([name, result.numbers["contrast"], 1 - pcc, gain, inside])
    table(
        "The default, where the contrast is 0.158 and 0.13 is stated",
        ["", "contrast used", "error", "gain", "truth within 2 s.d."],
        rows,
    )


def full_field(folder, duration_s):
    """Sixteen copies of a smaller culture: the load of 640 x 480 pixels with 112 cells, far quicker to simulate."""
    path = folder / f"field-{duration_s}.h5"
    if not path.exists():
        specimen = CULTURE | {"width_um": 112, "height_um": 86, "bleaching_dose_mj_mm2": 10_000}
        tile = simulate(folder / f"tile-{duration_s}", scene_rig(specimen, SEED + 30), duration_s).recording
        y, x = np.indices((4, 4)).reshape(2, -1) * [[120], [160]]
        events = tile.read_events()
        with h5py.File(path, "w") as file:
            file["events/t"], file["events/p"] = events.t_us.repeat(16), events.on.repeat(16).view("u1")
            file["events/x"] = np.add.outer(events.x, x.astype("u2")).ravel()
            file["events/y"] = np.add.outer(events.y, y.astype("u2")).ravel()
    return path


@cache
def timed(folder, duration_s):
    path = full_field(folder, duration_s)
    with tempfile.TemporaryDirectory() as out:
        seconds, megabytes = command("analyze", "calcium", path, "--out", out)
        numbers = StoredResult(out).numbers
    name = f"likelihood, {duration_s} s, whole command, finding {numbers['rois']} cells"
    return [name, numbers["events"], seconds, megabytes]


def length(folder):
    rows = [timed(folder, 60), timed(folder, 600)]
    title = f"Ten times the length (targets: 4000 MB, and 12 times the time; it is {rows[1][2] / rows[0][2]:.1f} times)"
    table(title, ["", "events", "seconds", "peak MB"], rows)


def speed(folder):
    rows = [timed(folder, 60)]
    trains, stamps = Trains.read(open_recording(full_field(folder, 60)), np.log(1.13)), []
    METHODS.load("inf")(
        Job(trains, [], Calcium(preset="paper", steps=11), lambda _: stamps.append(time.perf_counter()))
    )
    inf_s = 1000 * float(np.median(np.diff(stamps)))
    rows.append(["inf at the paper's settings, 60 s: 1000 steps at the pace of 10", rows[0][1], inf_s, ""])
    title = f"640 x 480 pixels (targets: 60 s, 2000 MB, 20 times inf's speed; it is {inf_s / rows[0][2]:.1f} times)"
    table(title, ["", "events", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--methods", nargs="+", default=NAMES, help="likelihood and accumulate first")
    parser.add_argument("--parts", nargs="+", choices=PARTS)
    parser.add_argument(
        "--preset", default="tuned", choices=["tuned", "paper"], help="paper takes minutes for each scene"
    )
    parser.add_argument("--keep", type=Path, help="a folder that keeps the scenes for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EVRIG_HOME"] = str((folder := options.keep or Path(scratch)) / "home")
        parts = {
            "accuracy": lambda: accuracy(folder, options.methods, options.preset, options.full),
            "amplitudes": lambda: amplitudes(folder),
            "contrast": lambda: wrong_contrast(folder),
            "speed": lambda: speed(folder),
            "length": lambda: length(folder),
        }
        for part in options.parts or (PARTS if options.full else PARTS[:-1]):
            parts[part]()
