"""A small virtual rig whose LED and camera can be watched from outside, and that fails on request.

The night benchmark and the tests of resume, faults and the queue share it.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from evrig.instruments.virtual.bench import Bench
from evrig.instruments.virtual.event_camera import DvxplorerSettings, VirtualEventCamera
from evrig.instruments.virtual.illumination import LightSettings, VirtualLight
from evrig.protocols import runner
from evrig.recordings import Run

RIG = """
name = "{name}"
limits = {{ max_current_a = 6, max_dose_mj_mm2 = 1e6, {limits} }}
optics = {{ objective = "25x", magnification = 25, event_relay = 0.55, excitation_mw_mm2_per_a = 5 }}
simulation = {{ specimen = {{ diameter_um = 10 }} }}
light = {{ driver = "_night_rig:WatchedLight", folder = '{folder}' }}
timing = {{ driver = "virtual" }}
frame_camera = {{ driver = "virtual", width = 64, height = 64, offset_um = [0, 0] }}
power_meter = {{ driver = "virtual" }}
{tables}

[event_camera]
driver = "_night_rig:WatchedCamera"
folder = '{folder}'
width = 48
height = 40
offset_um = [0, 0]
{camera}
"""


def write_rig(folder, limits="retries = 2", camera="", tables=""):
    folder.mkdir(parents=True, exist_ok=True)
    text = RIG.format(name=folder.name, folder=folder, limits=limits, camera=camera, tables=tables)
    (folder / "rig.toml").write_text(text, encoding="utf-8")
    return folder / "rig.toml"


def _append(path, *values):
    with path.open("a", encoding="utf-8") as file:
        print(time.time(), *values, file=file)


def _rows(path):
    is_written = path.exists() and path.stat().st_size  # it is empty for a moment after it is made
    return np.loadtxt(path, ndmin=2) if is_written else np.empty((0, 2))


def light_changes(folder):
    """Rows of the time and whether it is lit. As a real LED does, it stays as it was when its driver dies."""
    return _rows(folder / "light.txt")


def is_lit(folder):
    return bool(light_changes(folder)[-1:, 1].any())


class WatchedLight(LightSettings):
    folder: Path

    def open(self, site):
        path = self.folder / "light.txt"

        class Light(VirtualLight):
            def _set(self, current_a, state):
                super()._set(current_a, state)
                _append(path, int(state != "off"))

        return Light(Bench.of(site))


class WatchedCamera(DvxplorerSettings):
    """Each recording takes the first line of faults.txt: dropout, stall, gap, refuse, crash or anything else."""

    folder: Path
    real_time: bool = False

    def open(self, site):
        if self.real_time:
            site.clock.poll_s = 0.005
        return _Camera(Bench.of(site), self)


class _Camera(VirtualEventCamera):
    def start(self):
        faults = self._settings.folder / "faults.txt"
        self._fault, _, rest = (faults.read_text("utf-8") if faults.exists() else "").partition("\n")
        if self._fault:
            faults.write_text(rest, "utf-8")
        if self._fault == "refuse":
            raise OSError("the device is busy")
        super().start()
        self._reads, self._delivered = 0, 0
        self._began_s, self._began_at = self._bench.clock.now_s(), time.monotonic()

    def read(self):
        self._reads += 1
        if self._reads == 2 and self._fault == "crash":
            psutil.Process().kill()
        if self._reads >= 2 and self._fault == "dropout":
            raise OSError("the USB link is down")
        self._gaps += self._reads == 2 and self._fault == "gap"
        if self._fault == "stall":
            self.stop()
        readout = super().read()
        if self._settings.real_time:
            elapsed_s = self._bench.clock.now_s() - self._began_s
            time.sleep(max(self._began_at + elapsed_s - time.monotonic(), 0))
            self._began_at = max(
                self._began_at, time.monotonic() - elapsed_s
            )  # it never runs fast to catch up
            self._delivered += len(readout.events)
            _append(self._settings.folder / "reads.txt", self._delivered, self._reads, elapsed_s)
        return readout


def launch(*arguments, **options):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    command = [sys.executable, "-m", "evrig.app", *map(str, arguments)]
    return psutil.Popen(command, env=os.environ | {"PYTHONPATH": path}, **options)


def rig_process_of(command):
    return next(child for child in command.children(True) if "--multiprocessing-fork" in child.cmdline())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def digests(run):
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in run.glob("recordings/*.h5")}


def _reads_bytes(folder):
    return (folder / "reads.txt").stat().st_size if (folder / "reads.txt").exists() else 0


def _lost_s(folder, run):
    """The span, on the rig's clock, of events that the camera gave and that cannot be recovered. None between steps."""
    logs, reads = list(run.glob("recordings/*.log")), _rows(folder / "reads.txt")
    if not logs or not len(reads) or (cut := Run(run).recordings()[-1]).metadata.complete:
        return None
    reads = reads[np.flatnonzero(reads[:, 2] == 1)[-1] :]
    if not cut.metadata.events or reads[0, 0] < _last_start(run):
        return None
    assert cut.path.stem == logs[0].stem
    return reads[-1, 3] - reads[reads[:, 1] <= cut.counts.events, 3].max(initial=0)


def _last_start(run):
    starts = [entry["time"] for entry in Run(run).journal() if entry["event"] == "step started"]
    return datetime.fromisoformat(starts[-1]).timestamp()


def kill_and_resume(folder, kills, seed, settings):
    """Kill a sweep at random moments, by turns its rig process and everything, resume it each time, and finish it.

    Returns the run, the seconds of events lost by each kill in a step, and the seconds until the LED was dark.
    """
    random, run, sealed = np.random.default_rng(seed), folder / "run", {}
    rig = write_rig(folder, camera="real_time = true")
    start = ["run", "characterize", "--rig", rig, "--out", run, *(f"--set={each}" for each in settings)]
    runner.plan("characterize", rig)  # calibrates, so that every read that follows is the sweep's
    losses_s, darkenings_s = [], []
    for number in range(kills):
        before = _reads_bytes(folder)
        command = launch(*(["resume", run] if (run / "run.json").exists() else start))
        if number % 10 == 9:  # while it starts up, seals what the last kill left, or opens the devices
            time.sleep(random.uniform(0.5, 2.5))
        else:
            wait_for(lambda: _reads_bytes(folder) > before or command.poll() is not None)  # noqa: B023
            time.sleep(random.uniform(0, 1.6))
        assert command.poll() is None, "the sweep ended before its last kill"
        rig_alone = number % 2 == 0
        victims = [rig_process_of(command)] if rig_alone else [command, *command.children(True)]
        for victim in victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        killed_at = time.time()
        assert command.wait(60) != 0
        wait_for(lambda: not (run / "run.json").exists() or Run(run, recover=False).status != "running")
        if rig_alone:
            changes = light_changes(folder)
            assert not changes[-1, 1]
            if changes[changes[:, 0] < killed_at][-1, 1]:
                darkenings_s.append(
                    changes[(changes[:, 0] >= killed_at) & (changes[:, 1] == 0)][0, 0] - killed_at
                )
        sealed = digests(run) | sealed
        if number % 10 != 8 and (run / "run.json").exists():  # the others are left for `resume` to recover
            losses_s.append(_lost_s(folder, run))
    assert launch("resume", run).wait(900) == 0
    assert sealed.items() <= digests(run).items(), "a sealed recording has changed"
    finished = Run(run)
    steps = Counter(each.metadata.step for each in finished.recordings() if each.metadata.complete)
    assert finished.status == "complete" and not is_lit(folder)
    assert set(steps.values()) == {1} and len(steps) == finished.record.steps_planned
    return finished, [loss for loss in losses_s if loss is not None], darkenings_s
