"""Recording and binning beside dv-processing, memory against length, and the virtual sweep against real time."""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import dv_processing as dv
import numpy as np
from measuring import best_seconds, command, process, table

from evrig.analysis.kernels.binning import count_image
from evrig.protocols import plan
from evrig.recordings import Events, open_recording
from evrig.recordings.metadata import EventSetup, Metadata
from evrig.recordings.recorder import Recorder

WIDTH, HEIGHT = 640, 480
EVENTS, BATCH = 8_000_000, 100_000
EVENTS_PER_US = 10
HEADER = ["", "evrig", "dv-processing", "ratio", "target"]


def scattered_events(count, start=0):
    """Uniform over the sensor: the hardest to compress, and to bin."""
    random = np.random.default_rng()
    t_us = (start + np.cumsum(random.exponential(1, count))) / EVENTS_PER_US
    return Events(
        t_us,
        random.integers(WIDTH, size=count),
        random.integers(HEIGHT, size=count),
        random.random(count) < 0.5,
    )


def batches_of(events):
    return [events[start : start + BATCH] for start in range(0, len(events), BATCH)]


def as_store(events):
    store = dv.EventStore()
    for event in zip(*(column.tolist() for column in events.columns()), strict=True):
        store.push_back(*event)
    return store


def record(path, batches, finish=Recorder.close):
    recorder = Recorder(path, Metadata(simulated=True, events=EventSetup(width=WIDTH, height=HEIGHT)))
    for batch in batches:
        recorder.add_events(batch)
    finish(recorder)


def record_with_dv(path, stores):
    writer = dv.io.MonoCameraWriter(
        str(path), dv.io.MonoCameraWriter.EventOnlyConfig("camera", (WIDTH, HEIGHT))
    )
    for store in stores:
        writer.writeEvents(store)
    del writer  # finishes the file


def compare_recording(title, batches, stores):
    count = sum(map(len, batches))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = (folder / f"{number}.h5" for number in range(100))
        logged_s = best_seconds(lambda: record(next(paths), batches, Recorder.finish_log), 5)
        sealed_s = best_seconds(lambda: record(next(paths), batches), 5)
        theirs_s = best_seconds(lambda: record_with_dv(next(paths).with_suffix(".aedat4"), stores), 5)
        ours, theirs = (next(folder.glob(pattern)) for pattern in ("*.h5", "*.aedat4"))
        assert open_recording(ours).counts == open_recording(theirs).counts
        our_bytes, their_bytes = ours.stat().st_size / count, theirs.stat().st_size / count
    rows = [
        [
            f"{what} (million events/s)",
            count / seconds / 1e6,
            count / theirs_s / 1e6,
            theirs_s / seconds,
            target,
        ]
        for what, seconds, target in (("recording", logged_s, 3), ("then sealing and syncing", sealed_s, ""))
    ]
    table(title, HEADER, [*rows, ["bytes per event", our_bytes, their_bytes, our_bytes / their_bytes, 0.5]])


def compare_on_a_scene(path):
    """A real recording of up to 640 x 480 pixels, played again and again."""
    piece = open_recording(path).read_events()[:EVENTS]
    period_us = int(np.ptp(piece.t_us)) + 1
    plays = [replace(piece, t_us=piece.t_us + play * period_us) for play in range(EVENTS // len(piece))]
    batches = batches_of(Events.join(plays))
    compare_recording(f"{path.name}, looped to 8 million events", batches, list(map(as_store, batches)))


def compare_binning(events, stores):
    whole = dv.EventStore()
    for store in stores:
        whole.add(store)

    def accumulate(kind):
        accumulator = kind((WIDTH, HEIGHT))
        accumulator.accept(whole)
        accumulator.generateFrame()

    theirs_s = min(
        best_seconds(lambda kind=kind: accumulate(kind), 5)
        for kind in (dv.EdgeMapAccumulator, dv.Accumulator)
    )
    ours_s = best_seconds(lambda: count_image([events], (HEIGHT, WIDTH)), 7)
    assert count_image([events], (HEIGHT, WIDTH)).sum() == EVENTS
    row = ["million events/s", EVENTS / ours_s / 1e6, EVENTS / theirs_s / 1e6, theirs_s / ours_s, 2]
    table("Binning the same events", HEADER, [row])


def record_at_camera_pace(path, count):
    batch = scattered_events(BATCH)

    def arriving():
        started = time.perf_counter()
        for start in range(0, count, BATCH):
            time.sleep(max(started + start / EVENTS_PER_US / 1e6 - time.perf_counter(), 0))
            yield Events(
                batch.t_us + start // EVENTS_PER_US * 2, batch.x.copy(), batch.y.copy(), batch.on.copy()
            )

    record(path, arriving())


def main():
    events = scattered_events(EVENTS)
    batches = batches_of(events)
    stores = list(map(as_store, batches))
    compare_recording("8 million scattered events, 640 x 480", batches, stores)
    compare_binning(events, stores)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counts = (10_000_000, 100_000_000)
        rows = [
            [count // 10**6, process(sys.executable, __file__, "--paced", folder / f"{count}.h5", count)[1]]
            for count in counts
        ]
        table("Memory against length, at 10 million events/s", ["million events", "peak MB"], rows)

        rig_s = plan("characterize").duration_s
        wall_s, megabytes = command("run", "characterize", "--rig", "virtual", "--out", folder / "sweep")
        header = ["rig time (s)", "whole command (s)", "times real time", "peak MB"]
        table(
            "The default virtual sweep, with its analysis",
            header,
            [[rig_s, wall_s, rig_s / wall_s, megabytes]],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--source", type=Path, nargs="+", help="only record these real scenes, of 640 x 480 at most"
    )
    parser.add_argument("--paced", nargs=2, help=argparse.SUPPRESS)  # the process whose memory is measured
    arguments = parser.parse_args()
    if arguments.paced:
        record_at_camera_pace(Path(arguments.paced[0]), int(arguments.paced[1]))
    elif arguments.source:
        for source in arguments.source:
            compare_on_a_scene(source)
    else:
        main()
