"""Recordings from the virtual rig with their truth, for the calcium benchmark and tests."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy import optimize, signal

from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.protocols.runner import plan, start
from evrig.recordings import Run, open_recording


@dataclass
class Scene:
    """`dff` is [ROI, bin]: what a noiseless sCMOS would give."""

    folder: Path

    def __post_init__(self):
        self.run = Run(self.folder / "run")
        self.recording = self.run.recordings()[-1]
        self.rois = self.folder / "rois.tif"
        self.labels = tifffile.imread(self.rois)
        self.truth = dict(np.load(self.folder / "truth.npz"))
        self.dff = self.truth["dff"]


class Witness:
    """Stands on the bench beside the cameras, and notes the light on each ROI pixel."""

    def __init__(self, bench, view, labels_on_specimen):
        self.bench, self.view, self.times_s, self.light = bench, view, [], []
        y, x = np.indices(view.shape)
        matrix = view.to(bench.specimen_view(0))
        column, row, _ = np.rint(matrix @ [x.ravel(), y.ravel(), np.ones(x.size)]).astype(int) + 1
        padded = np.pad(labels_on_specimen, 1)
        row, column = row.clip(0, padded.shape[0] - 1), column.clip(0, padded.shape[1] - 1)
        self.labels = padded[row, column].reshape(view.shape)
        self.to_sensor = np.linalg.inv(matrix)

    def observe(self, stretch):
        seen = self.view.sees(stretch.last.emission, stretch.last.view)
        self.times_s.append(stretch.stop_s)
        self.light.append(seen[self.labels > 0] * self.bench.specimen.unbleached)

    def dff(self, start_s, bins, rate_hz):
        within = (np.arange(4 * bins) + 0.5) / (4 * rate_hz) + start_s
        light, owners = np.array(self.light), self.labels[self.labels > 0]
        traces = []
        for number in np.unique(owners):
            own = np.array([np.interp(within, self.times_s, row) for row in light[:, owners == number].T])
            own = own.reshape(-1, bins, 4).mean(axis=2)
            traces.append((signal.detrend(own) / own.mean(axis=1, keepdims=True)).mean(axis=0))
        return np.array(traces).reshape(-1, bins)


def scene_rig(specimen, seed=0, size=(160, 120), **sensor):
    camera = {"width": size[0], "height": size[1], "offset_um": (0, 0), **sensor}
    frames = {"width": round(size[0] * 1.4), "height": round(size[1] * 1.4), "offset_um": (-3, 2)}
    simulation = {"seed": seed, "specimen": specimen}
    return load_rig("virtual", {"event_camera": camera, "frame_camera": frames, "simulation": simulation})


def simulate(folder, rig, duration_s, rate_hz=10, labels=None, **record):
    """`labels` lie on the specimen's grid; by default they are its somata. A folder that is filled is reused."""
    folder = Path(folder)
    if (folder / "truth.npz").exists():
        return Scene(folder)
    witnesses = []

    @contextmanager
    def opener(rig):
        with Devices(rig) as devices:
            bench = Bench.of(devices.site)
            camera = rig.event_camera
            view = camera.view((camera.height, camera.width), rig.event_um_per_px)
            witnesses.append(Witness(bench, view, bench.specimen.somata if labels is None else labels))
            bench.observers.append(witnesses[0])
            yield devices

    values = {"duration_s": duration_s, "cameras": "events", "analysis": "calcium", **record}
    start(plan("record", rig, values), folder / "run", opener=opener)
    witness, bins = witnesses[0], round(duration_s * rate_hz)
    specimen, start_s = witness.bench.specimen, witness.bench.starts_s[-1]
    truth = {"dff": witness.dff(start_s, bins, rate_hz)}
    if hasattr(specimen, "firing"):
        firing = specimen.firing
        truth |= {"onsets_s": firing.times_s - start_s, "cells": firing.cells, "sizes": firing.sizes}
        times_s = start_s + (np.arange(bins) + 0.5) / rate_hz
        truth["own"] = np.array([firing.at(time_s) * specimen.dffs for time_s in times_s]).T
        truth |= {"decays_s": firing.decays_s, "dffs": specimen.dffs}
        if hasattr(specimen, "shift_px"):
            truth["shifts_px"] = [witness.to_sensor[:2, :2] @ specimen.shift_px(t) for t in times_s]
    tifffile.imwrite(folder / "rois.tif", witness.labels.astype(np.uint16))
    np.savez(folder / "truth.npz", **truth)
    return Scene(folder)


def traces_of(table):
    return np.array([table[name] for name in table if name != "time_s"])


def pccs_and_gains(traces, truth):
    traces = signal.detrend(traces)
    shared, power = np.sum(traces * truth, axis=1), np.sum(truth**2, axis=1)
    return shared / np.sqrt(power * np.sum(traces**2, axis=1) + 1e-30), shared / power


def matched_cells(cells, labels):
    """How many somata have the centre of a found cell of their own within a third of their diameter."""
    true = [np.argwhere(labels == number) for number in np.unique(labels)[1:]]
    centres = np.array([pixels.mean(axis=0) for pixels in true])
    gaps = np.linalg.norm(centres[:, None] - np.column_stack([cells["y"], cells["x"]]), axis=2)
    near = gaps < np.sqrt([4 / np.pi * len(pixels) for pixels in true])[:, None] / 3
    return int(near[optimize.linear_sum_assignment(~near)].sum())


def with_stray_events(scene, rate_hz):
    """The scene as somebody else's file, with random events laid over it that leave the pixels as they were."""
    recording, random = scene.recording, np.random.default_rng(0)
    own, (start_us, stop_us) = recording.read_events().between(*recording.span_us), recording.span_us
    count = round(rate_hz * recording.duration_s * scene.labels.size)
    strays = random.integers(
        [[start_us], [0], [0], [0]], [[stop_us], [recording.width], [recording.height], [2]], (4, count)
    )
    strays[0, :2] = start_us, stop_us
    events = np.zeros(len(own) + count, [("t_us", "i8"), ("x", "u2"), ("y", "u2"), ("p", "u1")])
    for name, column, added in zip(events.dtype.names, own.columns(), strays, strict=True):
        events[name] = np.concatenate([column, added])
    np.save(path := scene.folder / "strays.npy", events[np.argsort(events["t_us"])])
    noisy = Scene(scene.folder)
    noisy.recording = open_recording(path)
    return noisy
