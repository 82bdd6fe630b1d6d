"""Readers beside the libraries for their formats, seeking, and memory while converting.

    python benchmarks/files.py [--full] [--source RECORDING] [--ecf FILE.hdf5] [--info SOURCE...]

Peers that are not installed are left out: aedat, evio, evt3, evlib, evutils, expelliarmus, faery, polars.
"""

import argparse
import importlib
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
from measuring import command, table

from evrig.recordings import Events, Recording, open_recording
from evrig.recordings.exporters.aedat4 import write_aedat4
from evrig.recordings.exporters.hdf5 import write_hdf5
from evrig.recordings.exporters.tables import write_csv, write_npy

SIZE = {"width": 1280, "height": 720}


class Looped(Recording):
    """A piece of a recording, played again and again at a chosen rate."""

    def __init__(self, piece, count, events_per_s):
        super().__init__(Path(__file__), **SIZE)
        self._piece, self._count, self._us_per_event = piece, count, 1e6 / events_per_s

    def _event_chunks(self, start_us, stop_us):
        for done in range(0, self._count, len(self._piece)):
            part = self._piece[: self._count - done]
            yield Events((done + np.arange(len(part))) * self._us_per_event, part.x, part.y, part.on)


def clustered_events(count=500_000):
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(40, 680, (50, 2))[rng.integers(0, 50, count)] + rng.normal(0, 6, (count, 2))).T
    return Events(np.arange(count), x, y, rng.random(count) < 0.5)


def write_prophesee(events, folder):
    t_us, x, y, on = (column.astype(np.int64) for column in events.columns())

    def changes(values):
        return np.diff(values, prepend=-1) != 0

    def write(name, header, dtype, *words_and_when):
        words, when = (
            np.column_stack(np.broadcast_arrays(t_us, *part)[1:])
            for part in zip(*words_and_when, strict=True)
        )
        (folder / name).write_bytes(header + words[when].astype(dtype).tobytes())

    raw = b"%% evt %d.0\n%% format EVT%d;height=720;width=1280\n%% end\n"
    times = (0x8000 | t_us >> 12 & 0xFFF, changes(t_us >> 12)), (0x6000 | t_us & 0xFFF, changes(t_us))
    write("evt3.raw", raw % (3, 3), "<u2", *times, (y, changes(y)), (0x2000 | on << 11 | x, True))
    pixel = on << 28 | t_us % 64 << 22 | x << 11 | y
    write("evt2.raw", raw % (2, 2), "<u4", (8 << 28 | t_us >> 6, changes(t_us >> 6)), (pixel, True))
    header = b"% Data file containing CD events.\n% Version 2\n% Height 720\n% Width 1280\n\x0c\x08"
    write("a.dat", header, "<u4", (t_us, True), (on << 28 | y << 14 | x, True))


def dv_events(dv, path):
    reader = dv.io.MonoCameraRecording(path)
    return sum(len(batch.numpy()) for batch in iter(reader.getNextEventBatch, None))


def columns_of(records):
    """Every reader must end with time, x, y and polarity ready for use."""
    return max(len(np.ascontiguousarray(records[name])) for name in records.dtype.names)


def by_evlib(evlib, path):
    return len(evlib.load_events(path).collect())


def by_evutils(io, path):
    return len(io.EventReader(path).read_all())


def by_faery(faery, path):
    return sum(map(len, faery.events_stream_from_file(path)))


def by_expelliarmus(encoding):
    return lambda library, path: len(library.Wizard(encoding=encoding).read(path))


PEERS = {
    "evt3.raw": {
        "evt3": lambda evt3, path: len(evt3.decode_file(path)),
        "evutils.io": by_evutils,
        "faery": by_faery,
    },
    "evt2.raw": {"evutils.io": by_evutils, "expelliarmus": by_expelliarmus("evt2"), "faery": by_faery},
    "a.dat": {
        "evutils.io": by_evutils,
        "expelliarmus": by_expelliarmus("dat"),
        "evio": lambda evio, path: len(evio.read(path)),
    },
    "a.aedat4": {
        "dv_processing": dv_events,
        "aedat": lambda aedat, path: sum(len(packet["events"]) for packet in aedat.Decoder(path)),
        "faery": by_faery,
    },
    "gzip.hdf5": {"h5py": lambda h5py, path: columns_of(h5py.File(path)["CD/events"][:])},
    "own.h5": {
        "h5py": lambda h5py, path: max(len(h5py.File(path)["events"][name][:]) for name in Events.DTYPES)
    },
    "a.npy": {"numpy": lambda numpy, path: columns_of(numpy.load(path))},
    "a.csv": {
        "pandas": lambda pandas, path: len(pandas.read_csv(path)),
        "polars": lambda polars, path: len(polars.read_csv(path)),
    },
    "ecf.hdf5": {"evlib": by_evlib},
    "plain.tif": {"tifffile": lambda tifffile, path: tifffile.imread(path).size},
    "deflate.tif": {"tifffile": lambda tifffile, path: tifffile.imread(path).size},
}


def by_evrig(path):
    recording = open_recording(path, SIZE)
    return sum(map(len, recording.events())) + sum(image.size for image in recording.images())


def millions_per_s(read, *arguments):
    """By the clock and by CPU time, the best of five."""
    rates = []
    for _ in range(5):
        started = np.array([time.perf_counter(), time.process_time()])
        count = read(*arguments)
        rates.append(count / ([time.perf_counter(), time.process_time()] - started) / 1e6)
    return np.max(rates, axis=0).tolist()


def write_as_dv_does(source, path):
    """Its files have no checksums, unlike ours, and so are quicker to read."""
    import dv_processing as dv

    write_aedat4(source, path.with_name("ours.aedat4"))
    reader = dv.io.MonoCameraRecording(str(path.with_name("ours.aedat4")))
    config = dv.io.MonoCameraWriter.EventOnlyConfig("camera", (source.width, source.height))
    writer = dv.io.MonoCameraWriter(str(path), config)
    for batch in iter(reader.getNextEventBatch, None):
        writer.writeEvents(batch)


def readers(piece, folder, ecf):
    import tifffile

    source = Looped(piece, 8_000_000, 2e6)
    write_prophesee(source.read_events(), folder)
    write_as_dv_does(source, folder / "a.aedat4")
    write_hdf5(source, folder / "own.h5")
    write_npy(source, folder / "a.npy")
    write_csv(Looped(piece, 4_000_000, 2e6), folder / "a.csv")
    with h5py.File(folder / "gzip.hdf5", "w") as file:
        file.create_dataset("CD/events", data=np.load(folder / "a.npy"), chunks=(16384,), compression=1)
    images = np.random.default_rng(0).poisson(200, (80, 512, 512)).astype(np.uint16)
    tifffile.imwrite(folder / "plain.tif", images)
    tifffile.imwrite(folder / "deflate.tif", images[:20], compression="zlib")
    rows = []
    for name, peers in PEERS.items():
        path = ecf if name == "ecf.hdf5" else folder / name
        if path is None:
            continue
        (ours, our_cpu), theirs = millions_per_s(by_evrig, path), {}
        for module, read in peers.items():
            with suppress(ImportError):
                theirs[module] = millions_per_s(read, importlib.import_module(module), str(path))
        best, best_cpu = np.max([*theirs.values()], axis=0).tolist() if theirs else (np.nan, np.nan)
        others = ", ".join(f"{module} {rate:.3g}" for module, (rate, _) in theirs.items())
        rows.append((name, ours, others, ours / best, 2, our_cpu / best_cpu))
    title = "Reading: million events (TIFF: pixels) a second, from opening to the last value"
    table(title, ["file", "evrig", "others", "times the fastest", "target", "times, by CPU time"], rows)


def asking(paths):
    rows = [(path.name, min(command("info", path)[0] for _ in range(3)), 0.5) for path in paths]
    table("evrig info, best of three", ["source", "s", "target"], rows)


def seeking(path):
    times_ms = []
    for start_us in np.random.default_rng(0).integers(0, 599_000_000, 50).tolist():
        started = time.perf_counter()
        assert sum(map(len, open_recording(path).events(start_us, start_us + 10_000)))
        times_ms.append((time.perf_counter() - started) * 1e3)
    title = "Opening a 10-minute recording of 200 million events, and reading 10 ms of it"
    table(title, ["median ms", "worst ms", "target"], [(float(np.median(times_ms)), max(times_ms), 50)])


def converting(piece, folder, suffixes):
    rows = []
    for count in (20_000_000, 200_000_000):
        write_hdf5(Looped(piece, count, count / 600), folder / "long.h5")
        for suffix in suffixes:
            target = folder / f"converted{suffix}"
            rows.append((suffix, count // 10**6, *command("convert", folder / "long.h5", target)))
            for path in folder.glob("converted.*"):
                path.unlink()
    table("evrig convert", ["to", "million events", "s", "peak MB"], sorted(rows))
    seeking(folder / "long.h5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--full", action="store_true", help="convert to every event format; needs 6 GB of disk"
    )
    parser.add_argument(
        "--source", type=Path, help="a real recording whose pixels replace the simulated ones"
    )
    parser.add_argument("--ecf", type=Path, help="an HDF5 file from Metavision Studio")
    parser.add_argument("--info", type=Path, nargs="+", help="only time `evrig info`, on these")
    parser.add_argument("--readers-only", action="store_true")
    arguments = parser.parse_args()
    if arguments.info:
        asking(arguments.info)
        return
    piece = (
        open_recording(arguments.source).read_events()[:500_000] if arguments.source else clustered_events()
    )
    with tempfile.TemporaryDirectory() as folder:
        readers(piece, Path(folder), arguments.ecf)
        if not arguments.readers_only:
            converting(
                piece, Path(folder), [".aedat4", ".h5", ".npy", ".csv", ".nwb"][: 5 if arguments.full else 1]
            )


if __name__ == "__main__":
    main()
