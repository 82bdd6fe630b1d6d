"""Where the light lands and how true the crosstalk is, on random virtual rigs; and the speed of the s.d. image."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from measuring import best_seconds, command, table
from scipy import ndimage

from evrig.analysis.engine import analyze_run
from evrig.analysis.kernels.binning import time_bins
from evrig.analysis.stimulation.images import sd_images
from evrig.instruments import Devices, load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.protocols import plan
from evrig.protocols.runner import start
from evrig.protocols.targets import Projection
from evrig.recordings import Run
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.roi_files import Masks

FAINT = 0.03  # under this true crosstalk, the error is given as it is and not as a share


def random_rig(seed):
    random = np.random.default_rng(seed)
    dmd = {
        "width": 420,
        "height": 340,
        "pixel_um": random.uniform(8, 14),
        "mirrored": bool(random.integers(2)),
    }
    dmd |= {"rotation_deg": random.uniform(-180, 180), "offset_um": random.uniform(-10, 10, 2).tolist()}
    organoid = {"kind": "organoid", "width_um": 180, "height_um": 150, "depth_um": random.uniform(40, 80)}
    cameras = {"event_camera": {"width": 240, "height": 200}, "frame_camera": {"width": 340, "height": 300}}
    return load_rig(
        "virtual", {"projector": dmd, "simulation": {"seed": seed, "specimen": organoid}} | cameras
    )


def accuracy(seed, folder):
    truth = {}

    @contextmanager
    def opener(rig):
        with Devices(rig) as devices:
            truth.update({role: devices[role]._device.view for role in ("event_camera", "projector")})
            truth["bench"] = Bench.of(devices.site)
            yield devices

    run = start(plan("stimulate", rig := random_rig(seed)), folder / str(seed), opener=opener)
    result, camera, organoid = analyze_run(run), truth["event_camera"], truth["bench"].specimen
    rois = Masks.from_labels(result.image("rois"))
    projection = Projection(DmdCalibration.model_validate(run.record.calibrations["calibrate-dmd"]))
    landed = [camera.sees(projection.pattern(rois, [number]), truth["projector"]) for number in rois.numbers]
    misses_px = np.linalg.norm(
        [ndimage.center_of_mass(light)[::-1] for light in landed] - rois.centres(), axis=1
    )

    masks = [truth["bench"].specimen_view(0).sees(mask, camera) for mask in rois]
    resting = organoid.scatter(organoid.fluorophore)
    lit = [np.maximum(mask, rig.projector.leakage) for mask in masks]
    lights = [organoid.scatter(organoid.fluorophore * organoid.scatter(shares)) for shares in lit]
    rises = np.array([[(light * mask).sum() / (resting * mask).sum() for mask in masks] for light in lights])
    expected = rises / rises.diagonal()[:, None]
    frames, events = (result.table(name).to_numpy()[:, 1:] for name in ("crosstalk", "peak_dff_events"))
    clear = (expected >= FAINT) & (expected < 1)
    dmd = rig.projector
    return (
        f"{seed}: {dmd.rotation_deg:.0f}°, {dmd.pixel_um:.1f} µm{', mirrored' * dmd.mirrored}",
        misses_px.max(),
        int(clear.sum()),
        100 * np.abs(frames / expected - 1)[clear].max(),
        np.abs(frames - expected)[expected < FAINT].max(initial=0),
        result.numbers["lamp_mw_mm2"] / organoid.lamp_mw_mm2,
        all((matrix.argmax(axis=1) == np.arange(len(rois))).all() for matrix in (frames, events)),
    )


def sd_frame_by_frame(recording):
    """The plain way: accumulate, blur each image with scipy, and sum."""
    start_us, bins = recording.span_us[0], round(100 * recording.duration_s)
    level, total, squares = np.zeros((3, *recording.shape), np.float32)
    for events in time_bins(recording.events(), start_us, 10_000, bins):
        np.add.at(level, (events.y, events.x), 2 * events.on.astype(np.float32) - 1)
        blurred = ndimage.gaussian_filter(level, 1, truncate=3)
        total += blurred
        squares += blurred**2
    return np.sqrt(np.maximum(squares / bins - (total / bins) ** 2, 0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["EVRIG_HOME"], folder = name, Path(name)
        header = ["seed: DMD", "worst landing (px)", f"pairs over {FAINT}", "their worst error (%)"]
        header += ["worst error of the rest", "lamp, found over true", "lit ROI strongest"]
        seeds = range(300, 330 if "--full" in sys.argv else 310)
        title = "Light and crosstalk against the truth (targets: 1 px, and 10 %)"
        table(title, header, [accuracy(seed, folder) for seed in seeds])

        seconds, megabytes = command("run", "stimulate", "--rig", "virtual", "--out", folder / "default")
        recording = Run(folder / "default").recordings()[0]
        ours_s = best_seconds(lambda: sd_images(recording, np.zeros(recording.shape, bool), 100, 1))
        started = time.perf_counter()
        sd_frame_by_frame(recording)
        plain_s = time.perf_counter() - started
        rows = [
            (
                "evrig run stimulate --rig virtual, with calibration and analysis",
                seconds,
                f"{megabytes:.0f} MB",
            ),
            (f"s.d. image of its {recording.counts.events / 1e6:.1f} million events", ours_s, ""),
            ("the same, blurring each frame with scipy", plain_s, f"{plain_s / ours_s:.1f} times as long"),
        ]
        table("Speed", ["", "seconds", ""], rows)
