"""Images over time, as OME-TIFF for measuring."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from evrig.recordings.data import FrameTimes
from evrig.recordings.metadata import Metadata
from evrig.recordings.readers.tiff_timing import Origin

CLASSIC_TIFF_BYTES = 2**31


@dataclass(frozen=True)
class Movie:
    what: str
    images: Callable[[], Iterator[NDArray[Any]]]  # from the start each time
    times: FrameTimes
    start_us: int  # time zero
    um_per_px: float | None
    metadata: Metadata
    signed: bool = False  # zero means no change


def write_ome_tiff(movie: Movie, path: Path) -> None:
    images, count = movie.images(), len(movie.times)
    first = next(images)
    kept = Metadata(simulated=movie.metadata.simulated, problems=movie.metadata.problems)
    stated: dict[str, Any] = {
        "axes": "TYX",
        "Name": f"{movie.what} (simulated)" if kept.simulated else movie.what,
        "Description": Origin(evrig=movie.what, start_us=movie.start_us, metadata=kept).model_dump_json(),
        "Plane": {
            "DeltaT": ((movie.times.t_us - movie.start_us) / 1e6).tolist(),
            "ExposureTime": (movie.times.exposure_us / 1e6).tolist(),
        },
    }
    if count > 1:
        stated["TimeIncrement"] = float(np.median(np.diff(movie.times.t_us))) / 1e6
    scale: dict[str, Any] = {}
    if movie.um_per_px:
        stated |= {"PhysicalSizeX": movie.um_per_px, "PhysicalSizeY": movie.um_per_px}
        scale = {"resolution": (1e4 / movie.um_per_px,) * 2, "resolutionunit": "centimeter"}
    with tifffile.TiffWriter(path, ome=True, bigtiff=count * first.nbytes > CLASSIC_TIFF_BYTES) as file:
        file.write(
            chain([first], images),
            shape=(count, *first.shape),
            dtype=first.dtype,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            metadata=stated,
            **scale,
        )
