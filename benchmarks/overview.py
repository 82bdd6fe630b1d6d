"""Every protocol, analysis, exporter and reader, through the command line, Python and the window.

Each runs on a fresh seed, small and ten times as large. The baseline is real time: the rig's time for a protocol,
and the recordings' length for the rest. The other benchmarks set each feature beside its peers.
Name cases to run only those: python benchmarks/overview.py flow files quick
"""

import os
import sys
import tempfile
from pathlib import Path

from _interfaces import HEADER, Interfaces
from files import write_prophesee
from measuring import command, table
from PySide6.QtWidgets import QApplication

from evrig.protocols import plan, run
from evrig.recordings import Run

SIZES = (1, 10)
ONE_SETTING = {"thresholds": [5], "irradiances_uw_mm2": [0.3], "dffs": [0.1, 0.3], "settle_s": 0.3}
TENTH_OF_THE_PIXELS = "width = 202\nheight = 152\npixel_um = 28.5"  # with the same field
# By analysis: its protocol, and that one's values for a size. With fixed values, the pixels multiply instead.
CASES = {
    "activity": ("record", lambda size: {"waveform": "triangle", "duration_s": 2 * size}),
    "characterization": ("characterize", lambda size: ONE_SETTING | {"duration_s": 0.5, "repeats": size}),
    "calcium": ("record", lambda size: {"analysis": "calcium", "duration_s": 6 * size}),
    "flow": ("record", lambda size: {"analysis": "flow", "duration_s": 0.3 * size, "cameras": "events"}),
    "beads": ("scan", lambda size: {"path_um": [[110 * (-1) ** leg, 0] for leg in range(size + 1)]}),
    "stimulation": ("stimulate", lambda size: {"cells": 3, "repeats": 2 * size}),
    "decisions": ("closed-loop", lambda size: {"duration_s": 2 * size}),
    "irradiance": (
        "calibrate-irradiance",
        lambda size: {"currents_a": [1 + k / size for k in range(2 * size)]},
    ),
    "superres": ("scan", {"analysis": "superres"}),
    "dmd": ("calibrate-dmd", {}),
    "registration": ("register-cameras", {}),
    "sensor": ("calibrate-sensor", {}),
}
WRITTEN = (".h5", ".aedat4", ".npy", ".csv", ".ome.tif", ".mp4", ".gif", ".nwb")
READ_BACK = WRITTEN[:5]
BUSY = {
    "waveform": "triangle",
    "dff": 0.5,
    "cameras": "events",
    "analysis": "none",
    "specimen": {"diameter_um": 80},
}
COLUMNS = ["", "size", "baseline (s)", "baseline over command line", *HEADER]
ANALYSIS_COLUMNS = [*COLUMNS, "of Python's: analysis (s)", "report (s)"]


def row(name, size, baseline_s, figures):
    return [name, size, float(baseline_s), baseline_s / figures[0], *figures]


def protocol_rows(through, names, runs):
    for name in names:
        protocol, sized = CASES[name]
        for size in SIZES:
            through.use_rig("" if callable(sized) or size > 1 else TENTH_OF_THE_PIXELS)
            values, runs[name, size] = sized(size) if callable(sized) else sized, through.new()
            rig_s = plan(
                protocol, through.rig, values
            ).duration_s  # also makes the calibrations that it needs
            yield row(f"{protocol}, {name}", size, rig_s, through.run(protocol, values, runs[name, size]))


def analysis_rows(through, runs):
    planned = {("planner", size): path for (name, size), path in runs.items() if name == "characterization"}
    for (name, size), path in (runs | planned).items():
        recorded_s = sum(recording.duration_s for recording in Run(path).recordings())
        yield row(name, size, recorded_s, through.analyse(name, path, {}))


def writer_rows(through, recordings, files):
    for suffix in WRITTEN:
        for size, recording in recordings.items():
            target = through.new(suffix)
            yield row(suffix, size, recording.duration_s, through.export(recording.path, target))
            if suffix in READ_BACK:
                files[suffix, size] = target


def time_files(through):
    through.use_rig()
    recordings = {
        size: run("record", through.rig, BUSY | {"duration_s": size}, through.new()).recordings()[0]
        for size in SIZES
    }
    counts, files = " and ".join(f"{one.counts.events / 1e6:.1f}" for one in recordings.values()), {}
    table(f"Writing {counts} million events", COLUMNS, writer_rows(through, recordings, files))
    for size, recording in recordings.items():
        (folder := through.new()).mkdir()
        write_prophesee(recording.read_events(), folder)
        files |= {(path.name, size): path for path in folder.iterdir()}
    rows = (
        [
            *row(name, size, recordings[size].duration_s, through.analyse("activity", path, {})),
            min(command("info", path)[0] for _ in range(2)),
        ]
        for (name, size), path in sorted(files.items())
    )
    table("Reading them, with the activity analysis", [*ANALYSIS_COLUMNS, "evrig info (s)"], rows)


def time_quick_commands():
    small = run("record", "virtual", {"duration_s": 1, "analysis": "none"})
    quick = {
        "--help": [],
        "info RUN": [small.path],
        "list": [],
        "run --dry-run": ["record", "--rig", "virtual", "--dry-run"],
    }
    rows = ([name, min(command(name.split()[0], *rest)[0] for _ in range(3))] for name, rest in quick.items())
    table("Quick commands", ["", "seconds"], rows)


def main(folder):
    names = sys.argv[1:] or [*CASES, "files", "quick"]
    application, through, runs = QApplication([]), Interfaces(folder), {}
    try:
        if cases := [name for name in names if name in CASES]:
            table(
                "Protocols: simulating, recording and analysing", COLUMNS, protocol_rows(through, cases, runs)
            )
            table("Analyses of those runs", ANALYSIS_COLUMNS, analysis_rows(through, runs))
        if "files" in names:
            time_files(through)
        if "quick" in names:
            time_quick_commands()
        print(
            f"\nKernels that numba compiled after their first use: {len(through.compiled)}", *through.compiled
        )
    finally:
        through.window.shut_down()
        application.quit()


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["EVRIG_HOME"] = home
        main(Path(home))
