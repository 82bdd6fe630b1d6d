"""What OME-XML, Micro-Manager and ImageJ say about when frames were taken, and about their pixels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray
from pydantic import ValidationError

from evrig.recordings.metadata import Metadata, Stored
from evrig.recordings.readers.tiff_planes import Plane, Stack

MICRO_MANAGER_TAG = 51123
SECONDS = {
    "s": 1,
    "sec": 1,
    "seconds": 1,
    "ms": 1e-3,
    "msec": 1e-3,
    "µs": 1e-6,
    "us": 1e-6,
    "ns": 1e-9,
    "min": 60,
    "h": 3600,
}
MICRONS = {"µm": 1, "\\u00B5m": 1, "um": 1, "micron": 1, "microns": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4}


class Origin(Stored):
    """The description of an image that evrig exported."""

    evrig: str  # what the image shows
    start_us: int  # DeltaT counts from here on the camera's clock
    metadata: Metadata


@dataclass
class Timing:
    times_s: NDArray[np.float64] | None = None
    exposures_s: NDArray[np.float64] | None = None
    um_per_px: float | None = None
    origin: Origin | None = None


def read_timing(file: tifffile.TiffFile, stack: Stack, channel: int) -> Timing:
    timing = _from_ome(file.ome_metadata, stack, channel) if file.ome_metadata else Timing()
    if timing.times_s is None and MICRO_MANAGER_TAG in file.pages.first.tags:
        timing = _from_micro_manager([planes[channel] for planes in stack.planes])
    stated = file.imagej_metadata or {}
    if timing.times_s is None and (interval := stated.get("finterval")):
        timing.times_s = (
            np.arange(len(stack.planes)) * interval * SECONDS.get(stated.get("tunit", "s"), np.nan)
        )
    if timing.um_per_px is None and stated.get("unit") in MICRONS:
        timing.um_per_px = MICRONS[stated["unit"]] / (file.pages.first.resolution[0] or np.nan)
    if (
        timing.um_per_px is None
        and file.is_shaped
        and file.pages.first.resolutionunit == tifffile.RESUNIT.CENTIMETER
    ):
        timing.um_per_px = MICRONS["cm"] / (file.pages.first.resolution[0] or np.nan)
    if file.is_shaped and '"simulated": true' in file.pages.first.description:  # an image of a result
        timing.origin = Origin(evrig="result", start_us=0, metadata=Metadata(simulated=True))
    return timing


def _from_ome(xml: str, stack: Stack, channel: int) -> Timing:
    image = ElementTree.fromstring(xml).findall("{*}Image")[stack.position]
    pixels, count = image.findall("{*}Pixels")[0], len(stack.planes)
    axis = "TheZ" if pixels.get("SizeT") == "1" and count > 1 else "TheT"
    others = {"TheC": channel} | ({"TheZ": stack.slice} if axis == "TheT" else {})
    planes = {
        int(p.get(axis, -1)): p
        for p in pixels.findall("{*}Plane")
        if all(int(p.get(key, 0)) == place for key, place in others.items())
    }

    def seconds(element: Any, name: str) -> float:
        stated = element is not None and element.get(name)
        return float(stated) * SECONDS.get(element.get(f"{name}Unit", "s"), np.nan) if stated else np.nan

    times_s, exposures_s = (
        np.array([seconds(planes.get(frame), name) for frame in range(count)])
        for name in ("DeltaT", "ExposureTime")
    )
    if np.isnan(times_s).any():
        times_s = np.arange(count) * seconds(pixels, "TimeIncrement")
    timing = Timing(None if np.isnan(times_s).any() else times_s, exposures_s)
    if size := pixels.get("PhysicalSizeX"):
        timing.um_per_px = float(size) * MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), np.nan)
    with suppress(ValidationError):
        timing.origin = Origin.model_validate_json(image.findtext("{*}Description", ""))
    return timing


def _from_micro_manager(planes: Sequence[Plane]) -> Timing:
    stated: dict[tuple[Path, int], list[Any]] = {}
    for path in {plane.path for plane in planes}:
        with tifffile.TiffFile(path) as file:
            for page in file.pages:
                tags = page.aspage().tags.valueof(MICRO_MANAGER_TAG)
                if isinstance(tags, dict):
                    exposure_ms = tags.get("Exposure-ms", tags.get("Exposure"))
                    stated[path, page.dataoffsets[0]] = [
                        tags.get("ElapsedTime-ms"),
                        exposure_ms,
                        tags.get("PixelSizeUm"),
                    ]
    rows = np.array([stated.get((plane.path, plane.offset), [None] * 3) for plane in planes], float)
    return Timing(rows[:, 0] / 1e3, rows[:, 1] / 1e3, float(rows[0, 2]))
