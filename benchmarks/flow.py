"""Blood flow and beads against the virtual rig's truth, beside a Radon search. --full takes more seeds."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from measuring import command, table
from skimage.transform import radon

from evrig.analysis.beads import Beads, beads
from evrig.analysis.flow import Flow, flow, kymographs
from evrig.analysis.flow.lines import Sampler, resampled
from evrig.analysis.flow.tracing import trace_lines
from evrig.analysis.flow.velocimetry import streak_speeds
from evrig.analysis.kernels.affine import map_points
from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.instruments.virtual.specimens.vessels import TRAIN_UM
from evrig.protocols.runner import plan, start
from evrig.recordings import Events, open_recording
from evrig.recordings.metadata import EventSetup, Metadata
from evrig.recordings.recorder import Recorder

SEEDS = range(100, 400, 100) if "--full" in sys.argv else [100]  # none was used while tuning
SPEEDS_MM_S = (0.2, -0.2, -0.5, 1, -2, 5, 10, -10)
CAMERAS = {
    "DVXplorer": {"width": 150, "height": 130},
    "IMX636": {"driver": "virtual-imx636", "width": 260, "height": 220},
    "dim, noisy DVXplorer": {
        "width": 150,
        "height": 130,
        "reset_noise_hz": 10,
        "mismatch": 0.3,
        "off_scale": 1.4,
    },
}
RADON_WINDOW_MS = 40
LINE_SCAN = Path(__file__).absolute().parents[2] / "shared" / "data" / "frames" / "20250722_A89_0003.tif"


class Trial:
    """A run on the virtual rig, and its truth."""

    def __init__(self, folder, protocol, seed, specimen, camera, values):
        changes = {
            "event_camera": camera | {"offset_um": (0, 0)},
            "frame_camera": {"width": 440, "height": 440, "offset_um": (3, -2)},
            "simulation": {"seed": seed, "specimen": specimen},
            "projector": None,
        }
        self.rig = load_rig("virtual", changes)
        run = start(plan(protocol, self.rig, values), tempfile.mkdtemp(dir=folder), opener=self._opener)
        (self.recording,) = run.recordings()

    @contextlib.contextmanager
    def _opener(self, rig):
        with Devices(rig) as devices:
            self.bench = Bench.of(devices.site)
            yield devices

    def centre_line(self, branch):
        to_um = self.rig.event_camera.view(self.recording.shape, self.rig.event_um_per_px).to_um
        return map_points(np.linalg.inv(to_um), branch.points_um)

    def mean_mm_s(self, from_s, to_s):
        """Of each branch, away from the trunk."""
        first, last = (self.bench.specimen.travelled_um(self.bench.starts_s[-1] + t) for t in (from_s, to_s))
        return (last - first) / (to_s - from_s) / 1000

    def errors(self, vessels):
        """Of each branch's mean speed and flux, by the line that was found on it. A branch that was missed is NaN."""
        branches, seconds = self.bench.specimen.branches, self.recording.duration_s
        truth_mm_s, lines = self.mean_mm_s(0, seconds), [self.centre_line(branch) for branch in branches]
        errors = np.full((len(branches), 2), np.nan)
        for found in vessels[::-1].itertuples():
            ends = np.array([[found.x0, found.y0], [found.x1, found.y1]])
            distances = [np.linalg.norm(line - ends[:, None], axis=2) for line in lines]
            place = int(np.argmin([each.min(axis=1).sum() for each in distances]))
            first, last = distances[place].argmin(axis=1)
            travel_um = [
                self.bench.specimen.travelled_um(self.bench.starts_s[-1] + t)[place] for t in (0, seconds)
            ]
            middle_um = (first + last) / 2 * np.linalg.norm(np.diff(branches[place].points_um[:2], axis=0))
            cells_um = np.concatenate([branches[place].cells_um + turn * TRAIN_UM for turn in range(-3, 3)])
            cells = np.ptp(np.searchsorted(cells_um, middle_um - np.array(travel_um)))
            errors[place] = (
                found.speed_mm_s * np.sign(last - first) / truth_mm_s[place],
                found.flux_cells_s * seconds / cells,
            )
        return errors - 1


def radon_px_per_row(window):
    """The angle of greatest variance, in steps of 1 and then 0.25 degree (Drew et al. 2010)."""
    window = window - window.mean(axis=0)
    best = 90.0
    for offsets in (np.arange(-90, 90), np.arange(-1, 1.1, 0.25)):
        best += offsets[radon(window, best + offsets, circle=False).var(axis=0).argmax()]
    return np.tan(np.radians(best))


def race(trial):
    """Each method's seconds and relative errors, in the same windows of one kymograph along the true line."""
    recording, um_per_px = trial.recording, trial.rig.event_um_per_px
    sampler = Sampler(
        [resampled(trial.centre_line(trial.bench.specimen.branches[0]))[8:-8]], recording.shape, 5
    )
    source = kymographs.of_events(
        recording.events(*recording.span_us), sampler, 200, um_per_px, recording.span_us
    )
    rows = np.concatenate(list(source.blocks)) * sampler.gains
    hop = RADON_WINDOW_MS * 5 // 2
    hops = np.arange(1, len(rows) // hop - 1)
    truth = [trial.mean_mm_s((k - 0.5) * hop / 5000, (k + 1.5) * hop / 5000)[0] / um_per_px / 5 for k in hops]

    def by_radon(summed):
        windows = (rows[k * hop - hop // 2 :][: 2 * hop // summed * summed] for k in hops)
        sums = (window.reshape(-1, summed, rows.shape[1]).sum(axis=1) for window in windows)
        return np.array([radon_px_per_row(window) / summed for window in sums])

    near_diagonal = int(np.clip(1 / abs(np.mean(truth)), 2, 10))
    outcomes = []
    for method in (
        lambda: streak_speeds(rows, hop).px_per_row[hops],
        lambda: by_radon(5),
        lambda: by_radon(near_diagonal),
    ):
        started = time.process_time()
        errors = method() / truth - 1
        outcomes.append((time.process_time() - started, errors))
    return outcomes


def single_vessels(folder):
    worst, rows, races = 0, [], []
    for name, camera in CAMERAS.items():
        errors = []
        for seed in SEEDS:
            for step, speed in enumerate(SPEEDS_MM_S):
                specimen = {"kind": "vessels", "generations": 1, "speed_mm_s": speed}
                specimen |= {"brightness": 5, "background": 0.5} if "dim" in name else {}
                values = {
                    "analysis": "flow",
                    "cameras": "events",
                    "duration_s": 0.5 if abs(speed) < 1 else 0.17,
                }
                trial = Trial(folder, "record", seed + len(name) + step, specimen, camera, values)
                errors.append(trial.errors(flow(trial.recording, Flow()).tables["vessels"])[0, 0])
                if name == "DVXplorer":
                    races.append(race(trial))
        by_speed = np.reshape(errors, (len(SEEDS), -1))
        rows.append([name, *(f"{column[np.abs(column).argmax()]:+.2%}" for column in by_speed.T)])
        worst = np.max([worst, *np.abs(errors)])
    table("Error of the mean speed, on a line found automatically", ["mm/s", *SPEEDS_MM_S], rows)

    seconds = [sum(outcome[method][0] for outcome in races) for method in range(3)]
    errors = [np.abs(np.concatenate([outcome[method][1] for outcome in races])) for method in range(3)]
    names = ("evrig", "Radon, rows of 1 ms", "Radon, rows chosen from the true speed")
    rows = [
        (name, 1000 * took / len(error), f"{np.median(error):.2%}", f"{np.quantile(error, 0.95):.2%}")
        for name, took, error in zip(names, seconds, errors, strict=True)
    ]
    header = ["method", "CPU ms a window", "median error", "95th percentile"]
    table(f"Velocimetry alone: {len(errors[0])} windows of {RADON_WINDOW_MS} ms", header, rows)
    faster, theirs = min(seconds[1:]) / seconds[0], min(np.median(error) for error in errors[1:])
    return (
        f"{worst:.2%} at worst",
        f"{faster:.0f}x; median error {np.median(errors[0]):.2%} against {theirs:.2%}",
    )


def networks(folder):
    rows, r2 = [], []
    for seed in SEEDS:
        camera = {"width": 340, "height": 340, "rotation_deg": seed % 360, "mirrored": seed % 200 > 0}
        specimen = {"kind": "vessels", "pulse_hz": 7.3, "speed_mm_s": 1.3}
        trial = Trial(
            folder,
            "record",
            seed,
            specimen,
            camera,
            {"analysis": "flow", "duration_s": 1.5, "frame_rate_hz": 100},
        )
        result = flow(trial.recording, Flow())
        (speed, flux), numbers = np.abs(trial.errors(result.tables["vessels"])).T, result.numbers
        r2.append(numbers["agreement_r2"])
        found = f"{np.isfinite(speed).sum()} of {len(speed)}"
        agreement = f"{r2[-1]:.4f}", f"{numbers['agreement_slope']:.3f}", numbers["agreement_pairs"]
        rows.append(
            [
                seed,
                found,
                f"{np.nanmax(speed):.2%}",
                f"{np.nanmax(flux):.1%}",
                numbers["pulse_hz"],
                *agreement,
            ]
        )
    header = ["seed", "branches", "worst speed", "worst flux", "pulse of 7.3 Hz", "R²", "slope", "pairs"]
    table("Networks, beside the sCMOS at 100 Hz", header, rows)
    return f"R² {min(r2):.4f}"


def bead_scans(folder):
    rows, worst = [], np.zeros(2)
    for name, camera in CAMERAS.items():
        for seed in SEEDS:
            specimen = {"kind": "beads", "width_um": 280, "height_um": 200, "per_mm2": 1000}
            specimen |= {"brightness": 5, "background": 0.3} if "dim" in name else {}
            values = {"path_um": [[-50, 25], [50, -25]], "cameras": "events"}
            wider = camera | {"width": camera["width"] * 3 // 2}
            trial = Trial(folder, "scan", seed + len(name), specimen, wider, values)
            speeds = beads(trial.recording, Beads()).tables["tracks"].speed_mm_s
            error, spread = speeds.mean() / 2.2 - 1, speeds.std() / speeds.mean()
            rows.append([name, len(speeds), f"{error:+.2%}", f"{spread:.2%}"])
            worst = np.maximum(worst, np.abs([error, spread]))
    table("Beads at 2.2 mm/s", ["camera", "tracks", "error of the mean", "s.d."], rows)
    return f"mean within {worst[0]:.2%}, s.d. {worst[1]:.2%}"


def slow_frames():
    """Kymographs of 120 frames at 10 to 400 Hz, with flow of 0.08 to 5 mm/s, blur, pulse and shot noise."""
    random, outcomes = np.random.default_rng(SEEDS[0]), []
    for _ in range(300 * len(SEEDS)):
        hz, spacing_um = random.choice([10, 20, 30, 50, 100, 200, 400]), random.uniform(10, 25)
        jitter, um_s = (
            random.choice([0, 0.1, 0.3, 0.5]),
            1000 * np.exp(random.uniform(np.log(0.08), np.log(5))),
        )
        time_s = (np.arange(120)[:, None] + random.uniform(0.1, 1) * np.linspace(-0.5, 0.5, 15)) / hz
        travelled_um = um_s * (time_s + random.choice([0, 0.15]) * np.sin(40 * time_s) / 40)
        cells_um = np.cumsum(spacing_um * (1 + random.uniform(-jitter, jitter, 10_000)))
        places_um = cells_um[-30] - travelled_um[..., None] + np.arange(random.integers(30, 120))
        nearest_um = cells_um[np.searchsorted((cells_um[1:] + cells_um[:-1]) / 2, places_um)]
        light = (1 - 0.7 * np.exp(-(((places_um - nearest_um) / 2.5) ** 2))).mean(axis=1)
        rows = random.poisson(random.choice([60, 1000]) * light)
        spans, gains = [slice(0, rows.shape[1])], np.ones(rows.shape[1], np.float32)
        source = kymographs.Kymographs(
            iter([rows]), spans, gains, 120, 1 / hz, 0, 1, False, Flow().fastest_mm_s
        )
        error = abs(trace_lines(source, 20)[0].mean_mm_s * 1000 / um_s - 1)
        outcome = "left out" if np.isnan(error) else "right" if error < 0.15 else "wrong"
        outcomes.append((jitter, "over" if um_s / hz > spacing_um / 2 else "under", outcome))
    jitter, step, outcome = zip(*outcomes, strict=True)
    counts = pd.crosstab([jitter, step], [outcome]).reindex(
        columns=["right", "wrong", "left out"], fill_value=0
    )
    header = ["spacing varies by", "half a spacing a frame", *counts.columns]
    table("Speeds from frames; a wrong one is 15 % off", header, counts.reset_index().to_numpy().tolist())
    return f"{counts.wrong.sum()} of {len(outcomes)} wrong"


def busy_second(lines):
    """Five million events on 640 x 480 pixels, four in five from cells on the lines. It repeats seamlessly."""
    random, count = np.random.default_rng(0), 5_000_000
    t_us, line, on = (
        np.sort(random.integers(10**6, size=count)),
        random.integers(len(lines), size=count),
        random.random(count) < 0.5,
    )
    cells_px = np.cumsum(random.uniform(14, 26, 50))
    period_px = 1000  # whole px/ms take each train round a whole number of times
    trains_px = cells_px * period_px / cells_px[-1]
    travelled_px = (1 + line % 10) * t_us / 1000
    ahead = np.searchsorted(trains_px, -travelled_px % period_px) + random.integers(12, size=count)
    along_px = (trains_px[ahead % 50] + travelled_px) % period_px - 7 * on + random.normal(0, 1, count)
    x, y = lines[line, 0] + along_px, lines[line, 1] + random.integers(-3, 4, count)
    stray = (random.random(count) < 0.05) | (along_px < 0) | (along_px > 200)
    x[stray], y[stray] = random.integers(640, size=stray.sum()), random.integers(480, size=stray.sum())
    return Events(t_us, np.rint(x), y, on)


def throughput(folder):
    lines = np.array([(x, y, x + 200, y) for y in range(30, 470, 44) for x in (60, 360)])
    np.savetxt(folder / "lines.csv", lines, "%d", ",", header="x0,y0,x1,y1", comments="")
    second, rows = busy_second(lines), []
    for seconds in (5, 20):
        path, out = folder / f"{seconds}.h5", folder / f"result-{seconds}"
        recorder = Recorder(
            path, Metadata(simulated=True, events=EventSetup(width=640, height=480, um_per_px=1))
        )
        for step in range(seconds):
            recorder.add_events(Events(second.t_us + step * 10**6, second.x, second.y, second.on))
        recorder.close()
        cpu_s = -sum(psutil.Process().cpu_times()[2:4])
        took_s, peak_mb = command(
            "analyze", "flow", path, "--set", f"lines={folder / 'lines.csv'}", "--out", out
        )
        cpu_s += sum(psutil.Process().cpu_times()[2:4])  # of children
        error = np.abs(
            pd.read_csv(out / "vessels.csv").speed_mm_s.to_numpy() / (1 + np.arange(20) % 10) - 1
        ).max()
        rows.append([seconds, took_s, seconds / took_s, peak_mb, cpu_s, f"{error:.2%}"])
        path.unlink()
    header = ["recorded (s)", "evrig analyze (s)", "times real time", "peak MB", "CPU (s)", "worst speed"]
    table("640 x 480, 5 million events/s, 20 lines of 200 px, with start-up and report", header, rows)
    return "; ".join(f"{row[0]} s: {row[2]:.2g}x real time, {row[3]:.0f} MB" for row in rows)


def line_scan():
    if not LINE_SCAN.exists():
        return "the file is not here"
    result = flow(open_recording(LINE_SCAN), Flow(um_per_px=0.45, line_ms=1.11397))
    ours = result.tables["vessels"].median_mm_s[0]
    theirs = pd.read_csv(LINE_SCAN.with_name(f"{LINE_SCAN.stem}_radon.csv")).velocity_mm_s.median()
    return f"{ours:.3f} against {theirs:.3f} mm/s ({ours / theirs - 1:+.1%})"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        speed, alone = single_vessels(folder)
        rows = [
            ["mean vessel speed, 0.2 to 10 mm/s, either direction", "", "within 2 %", speed],
            ["agreement with the sCMOS where it is not aliased", "R² 0.86", "0.98 or more", networks(folder)],
            ["bead speed at 2.2 mm/s", "s.d. 11 %", "mean within 1 %, s.d. under 3 %", bead_scans(folder)],
            ["5 million events/s, 20 lines", "", "faster than real time; flat memory", throughput(folder)],
            ["velocimetry alone", "", "10x faster than Radon, and as accurate", alone],
            ["frames that are too slow", "", "no wrong speed", slow_frames()],
            ["a real line scan, median", "", "within 5 % of its lab's", line_scan()],
        ]
    table("Targets", ["what", "the paper", "target", "measured"], rows)
