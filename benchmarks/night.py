"""What a run costs, kills and resumes, a night with faults, sensor calibration and the planner.

--full: 100 kills and 2000 steps. The names of parts, such as `costs kills`, run only those.
"""

import contextlib
import os
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from _night_rig import is_lit, kill_and_resume, write_rig
from measuring import best_seconds, command, table

from evrig.analysis import analyze
from evrig.analysis.planner import Planner, planner
from evrig.instruments import Devices, load_rig
from evrig.instruments.virtual.pixels import OFF, ON
from evrig.protocols import Control, runner
from evrig.protocols.queue import QueueFile, check_queue
from evrig.recordings.sensor_maps import sensor_maps

FULL = "--full" in sys.argv
STEPS = """
from evrig.protocols import *
def steps(rig):
    wave = Periodic(low_a=0.5, high_a=0.7, frequency_hz=20)
    for step in range({count}):
        timeline = Timeline(duration_s=4 if step % 250 == 100 else 0.2, led=wave)
        rig.record(f"step-{{step}}", timeline, frames=Frames(0.005), repeatable=True)
"""


def costs(folder):
    rig, script, outs = load_rig(write_rig(folder)), folder / "steps.py", (folder / str(n) for n in count())
    tiny = "run", "record", "--rig", "virtual", "--set=duration_s=0.1", "--set=analysis=none"
    rows = [
        ("--dry-run", min(command(*tiny, "--dry-run")[0] for _ in range(3))),
        (
            "0.1 s on the virtual rig, not analysed",
            min(command(*tiny, "--out", next(outs))[0] for _ in range(3)),
        ),
    ]
    table("The fixed cost of evrig run", ["", "seconds"], rows)

    def rehearse(steps):
        return runner.plan(script, rig, source=STEPS.format(count=steps))

    def check(runs):
        grid = {"duration_s": np.linspace(1, 2, runs).tolist()}
        check_queue(QueueFile(run=[{"protocol": "record", "grid": grid}]), rig, folder / "queue")

    rows = []
    for what, work, size in (
        ("steps rehearsed", rehearse, 500),
        ("steps recorded", lambda steps: runner.start(rehearse(steps), next(outs)), 5),
        ("runs of a queue checked", check, 100),
    ):
        small_s, large_s = best_seconds(partial(work, size), 2), best_seconds(partial(work, 10 * size), 1)
        rows.append((f"{size} {what}", small_s, large_s, large_s / small_s, "about 10 at most"))
    table("Ten times the size", ["", "seconds", "ten times as many (s)", "ratio", "target"], rows)


def kills(folder):
    number = 100 if FULL else 6
    sweep = [
        "thresholds=[5]",
        "irradiances_uw_mm2=[0.3,1]",
        "dffs=[0.2,0.5]",
        "duration_s=0.2",
        "settle_s=0.1",
    ]
    run, losses_s, darkenings_s = kill_and_resume(
        folder, number, 0, [*sweep, f"repeats={max(number // 3, 4)}"]
    )
    cut = [each.metadata.step for each in run.recordings() if not each.metadata.complete]
    rows = [
        ("kills, each followed by resume", number, 100 if FULL else ""),
        ("steps, each finished exactly once", run.record.steps_planned, "all"),
        ("different steps that were cut", len(set(cut)), ""),
        ("cut recordings kept", len(cut), ""),
    ]
    for what, seconds, most_ms in (("events lost", losses_s, 100), ("until dark", darkenings_s, 1000)):
        if seconds:
            figures = f"{1000 * np.median(seconds):.0f}, {1000 * max(seconds):.0f}"
            rows.append((f"{what} in {len(seconds)} kills: median, worst (ms)", figures, f"under {most_ms}"))
    table("kill -9 in a sweep, in real time", ["", "measured", "target"], rows)


class Gauges(Control):
    def __init__(self):
        super().__init__()
        self.rows = []

    def show_progress(self, progress):
        if progress.steps_done > len(self.rows):
            me = psutil.Process()
            handles = me.num_handles() if os.name == "nt" else me.num_fds()
            self.rows.append((time.process_time(), me.memory_info().rss / 1e6, handles, me.num_threads()))


def long_night(folder):
    steps, rig, gauges = 2000 if FULL else 400, write_rig(folder), Gauges()
    (folder / "steps.py").write_text(STEPS.format(count=steps), encoding="utf-8")
    random, faults = np.random.default_rng(0), []
    for step in range(steps):
        fault = (
            "stall"
            if step % 250 == 100
            else random.choice(["dropout", "refuse", "gap", "fine"], p=[0.02] * 3 + [0.94])
        )
        faults += [fault] if fault in ("gap", "fine") else [fault, "fine"]
    (folder / "faults.txt").write_text("\n".join(faults), encoding="utf-8")
    run = runner.start(runner.plan(folder / "steps.py", rig), folder / "run", gauges)
    events = [entry["event"] for entry in run.journal()]
    assert run.status == "complete" and events.count("step finished") == steps and not is_lit(folder)
    quarters = np.array(gauges.rows).reshape(4, -1, 4)
    table(
        f"{steps} steps, with {events.count('retry')} retries and {faults.count('gap')} gaps; the target is flat",
        ["quarter", "CPU a step (ms)", "memory (MB)", "open files", "threads"],
        [
            (number, 1000 * np.median(np.diff(part[:, 0])), *np.median(part[:, 1:], axis=0).tolist())
            for number, part in enumerate(quarters, 1)
        ],
    )


def sensor(folder):
    small = {"width": 160, "height": 120, "hot_share": 0.001, "dead_share": 0.001}
    cameras = {
        "160 x 120": small,
        "160 x 120, twice the noise, thresholds 1.3 x nominal": small
        | {"noise": 0.03, "contrast_scale": 1.3},
        "160 x 120 IMX636, 5 % mismatch": small | {"driver": "virtual-imx636", "mismatch": 0.05},
    } | ({"640 x 480": {}} if FULL else {})
    rows, opened = [], []

    @contextlib.contextmanager
    def opener(rig):
        with Devices(rig) as devices:
            opened.append(devices.event_camera._device)
            yield devices

    for seed, (name, camera) in enumerate(cameras.items(), 20):
        rig = load_rig("virtual", {"event_camera": camera, "simulation": {"seed": seed}})
        run = runner.start(runner.plan("calibrate-sensor", rig), folder / str(seed), opener=opener)
        maps, true = sensor_maps(run.recordings()[0]), opened[-1]
        pairs = [(maps.on, true.pixels.state[ON]), (maps.off, true.pixels.state[OFF])]
        by_light = run.record.calibrations["calibrate-sensor"]["figures"][0]["by_irradiance"]
        electrons = np.array(by_light["irradiance_uw_mm2"][1:]) * true.pixels._electrons_per_uw_mm2 + 1e4
        bandwidths = np.array(by_light["bandwidth_hz"][1:], float) / (3000 * electrons / (electrons + 8.5e8))
        rows.append(
            (
                name,
                ", ".join(f"{np.corrcoef(found.ravel(), real.ravel())[0, 1]:.3f}" for found, real in pairs),
                ", ".join(f"{np.median(found / real):.3f}" for found, real in pairs),
                *(
                    f"{mask.flat[real].sum()} of {len(real)}, {mask.sum() - mask.flat[real].sum()}"
                    for mask, real in ((maps.hot, true.hot_pixels), (maps.dead, true.dead_pixels))
                ),
                ", ".join(f"{ratio:.2f}" for ratio in bandwidths),
            )
        )
    header = [
        "r (ON, OFF); target 0.9",
        "found / true",
        "hot found, false",
        "dead found, false",
        "bandwidth found / true",
    ]
    table("calibrate-sensor against the virtual sensor's truth", ["sensor", *header], rows)


def planning(folder):
    rig = load_rig("virtual", {"event_camera": {"width": 128, "height": 96}, "simulation": {"seed": 30}})
    shared = {"thresholds": [5], "repeats": 1, "reference_every": 0}
    between = {"irradiances_uw_mm2": [0.17, 0.55], "dffs": [0.075, 0.15, 0.25, 0.4]}
    sweep, check = (
        runner.start(runner.plan("characterize", rig, shared | grid), folder / name)
        for name, grid in (("sweep", {}), ("check", between))
    )
    rows = []
    for row in analyze("characterization", check).table("conditions").itertuples():
        told = planner(sweep, Planner(dff=row.dff, irradiance_uw_mm2=row.irradiance_uw_mm2)).numbers
        rows.append((row.irradiance_uw_mm2, row.dff, told["sbr"], row.sbr, told["feasible"]))
    header = ["µW/mm²", "ΔF/F₀", "SBR foretold", "SBR measured", "feasible for SBR 5"]
    table("The planner, on conditions between those that it was given", header, rows)


def many_sources(folder):
    rig = write_rig(folder)
    plan = runner.plan("record", rig, {"duration_s": 1, "waveform": "triangle"})
    runs = [runner.start(plan, folder / f"run-{number}").path for number in range(8)]
    command("analyze", "activity", runs[0], "--out", folder / "warm")
    loop_s = sum(
        command("analyze", "activity", run, "--out", folder / f"alone-{run.name}")[0] for run in runs
    )
    batch_s, again_s = (command("analyze", "activity", *runs, "--out", folder / "batch")[0] for _ in range(2))
    rows = [
        ("a command for each, in a loop", loop_s),
        ("one command", batch_s),
        ("again, all up to date", again_s),
    ]
    table(f"The activity of {len(runs)} small runs", ["", "seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (costs, long_night, kills, sensor, planning, many_sources)}
    for name in [name for name in sys.argv[1:] if name in parts] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["EVRIG_HOME"] = str(Path(scratch, "home"))
            parts[name](Path(scratch, name))
