"""Where the planes of a TIFF stack lie, across files, and which of them are whole."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from isal import isal_zlib
from numpy.typing import NDArray

from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.parallel import WORTH_A_THREAD, in_parallel

MAX_PLANES = 10_000_000
MAX_PLANE_BYTES = 2**29


class Plane(NamedTuple):
    path: Path
    page: int
    offset: int  # of its data


class Stack:
    """`planes` is indexed [frame][channel], and ends before the first frame that is not whole."""

    def __init__(self, path: Path, file: tifffile.TiffFile, position: str) -> None:
        for pixels in re.findall(r"<(?:\w+:)?Pixels [^>]*", file.ome_metadata or ""):
            _require_few(math.prod(map(int, re.findall(r'\bSize[TZC]="(\d+)"', pixels))), path)
        first = file.pages.first
        stated = file.imagej_metadata or {}
        _require_few(max(stated.get("images", 1), stated.get("frames", 1) * stated.get("slices", 1)), path)
        if not 0 < first.nbytes <= MAX_PLANE_BYTES:
            raise BadInput(
                f"{path} declares images of {first.shape}; up to {MAX_PLANE_BYTES >> 20} MiB each are read"
            )
        self.position, key, sizes, planes = self._series(path, file, position)
        self.page_shape, self.page_axes, self._raw = key.shape, key.axes, key.is_final
        self._dtype = np.dtype(key.dtype).newbyteorder(file.byteorder)
        self._deflated = (
            key.compression in (tifffile.COMPRESSION.ADOBE_DEFLATE, tifffile.COMPRESSION.DEFLATE)
            and (key.axes, key.predictor, key.fillorder, key.is_tiled) == ("YX", 1, 1, False)
            and key.bitspersample == 8 * self._dtype.itemsize
        )
        self.height, self.width = key.imagelength, key.imagewidth
        if self._dtype.kind not in "biuf" or key.nbytes > MAX_PLANE_BYTES:
            raise BadInput(f"{path} holds images of {key.shape} {key.dtype}, which evrig does not read")
        places = self._places(path, sizes, position)
        self.declared, self.channels = places.shape
        self.planes: list[list[Plane]] = []
        for frame in places:
            row = [planes[place] for place in frame if place < len(planes)]
            if len(row) < self.channels or None in row:
                break
            self.planes.append(row)
        if not self.planes:
            raise BadInput(f"{path} is cut short or damaged: it holds no whole frame")
        missing = self.declared - len(self.planes)
        self.problems = [f"cut short: {missing} of its {self.declared} frames are missing"] if missing else []
        if not missing and _has_broken_chain(file):
            self.problems.append(
                f"cut short after {len(self.planes)} frames; it does not say how many followed"
            )

    def _places(self, path: Path, sizes: list[tuple[str, int]], wanted: str) -> NDArray[np.intp]:
        """[frame, channel] in the list of planes. A stack without a time axis is taken along its first."""
        axes, shape = (
            "".join(axis for axis, size in sizes if size > 1),
            [size for _, size in sizes if size > 1],
        )
        time = "T" if "T" in axes else axes.replace("C", "")[:1]
        leading = [axes.index(axis) for axis in (time, "C") if axis and axis in axes]
        places = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), leading, range(len(leading)))
        frames, channels = (shape[axes.index(axis)] if axis and axis in axes else 1 for axis in (time, "C"))
        places = places.reshape(frames, channels, -1)
        self.slice = _chosen(wanted, places.shape[2], f"{path} holds {places.shape[2]} slices or positions")
        return places[..., self.slice]

    def _series(
        self, path: Path, file: Any, position: str
    ) -> tuple[int, Any, list[tuple[str, int]], list[Any]]:
        first, stated = file.pages.first, file.imagej_metadata or {}
        images, channels = stated.get("images", 1), stated.get("channels", 1)
        if first.is_final and images > 1 and not file.is_micromanager and not file.pages.is_multipage:
            # ImageJ puts all data after the first directory, and others only at the end, or never past 4 GB.
            depth = stated.get("slices", 1) if stated.get("frames", 1) > 1 else 1
            sizes = [("T", images // channels // depth), ("Z", depth), ("C", channels)]
            return 0, first, sizes, _contiguous(path, first, images)
        if file.is_shaped and not first.is_final and _has_broken_chain(file):
            return 0, first, [("T", len(file.pages))], [_plane(page) for page in file.pages]
        every = file.series
        if len(every) > 1 and all(s.kind == "shaped" and s.shape == first.shape for s in every):
            return (
                0,
                first,
                [("T", len(every))],
                [_plane(series[0]) for series in every],
            )  # saved page by page
        index = _chosen(position, len(every), f"{path} holds {len(every)} stacks")
        series, key = every[index], every[index].keyframe
        sizes = list(zip(series.axes, series.shape, strict=True))
        sizes = [(axis, size) for axis, size in sizes if axis not in "YXS"]
        count = math.prod(size for _, size in sizes)
        _require_few(count, path)
        if (
            not series.is_multifile
            and key.is_final
            and (series.is_truncated or series.dataoffset is not None)
        ):
            return index, key, sizes, _contiguous(path, series[0], count)
        return index, key, sizes, [_plane(page) for page in series]

    def read(self, planes: Iterable[Plane]) -> Iterator[NDArray[Any]]:
        with ExitStack() as files:
            opened: Any = cache(
                lambda path: files.enter_context(path.open("rb") if self._raw else tifffile.TiffFile(path))
            )
            if self._raw:
                yield from (self._read_raw(opened(plane.path), plane) for plane in planes)
                return
            pages = (_page(opened(plane.path), plane) for plane in planes)
            if not self._deflated:
                yield from (page.asarray() for page in pages)
                return
            is_large = math.prod(self.page_shape) >= WORTH_A_THREAD
            yield from (in_parallel if is_large else map)(self._inflate, map(_strips, pages))

    def _read_raw(self, file: Any, plane: Plane) -> NDArray[Any]:
        image = np.empty(self.page_shape, self._dtype)
        file.seek(plane.offset)
        if file.readinto(image) != image.nbytes:
            raise EOFError("it has become shorter")
        return image.astype(self._dtype.newbyteorder("="), copy=False)

    def _inflate(self, strips: list[bytes]) -> NDArray[Any]:
        """ISA-L is twice as fast as the zlib that tifffile would use."""
        count = math.prod(self.page_shape)
        room = count * self._dtype.itemsize // len(strips) * 2
        data = bytearray().join(isal_zlib.decompress(strip, bufsize=room) for strip in strips)
        image = np.frombuffer(data, self._dtype, count).reshape(self.page_shape)
        return image.astype(self._dtype.newbyteorder("="), copy=False)


def _page(file: tifffile.TiffFile, plane: Plane) -> Any:
    file.pages.useframes = True  # spares parsing every tag of every page
    return file.pages[plane.page]


def _strips(page: Any) -> list[bytes]:
    found = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    return [strip for strip, _ in found]


def _chosen(wanted: str, count: int, situation: str) -> int:
    if count == 1:
        return 0
    if not (wanted.isdecimal() and 1 <= int(wanted) <= count):
        raise NeedsOption(f"{situation}; give the read option dataset, from 1 to {count}")
    return int(wanted) - 1


def _require_few(planes: int, path: Path) -> None:
    if planes > MAX_PLANES:
        raise BadInput(f"{path} declares {planes} images; up to {MAX_PLANES} are read")


def _contiguous(path: Path, first: Any, count: int) -> list[Plane]:
    start, size = first.dataoffsets[0], first.keyframe.nbytes
    return [
        Plane(path, 0, start + n * size) for n in range(min(count, (path.stat().st_size - start) // size))
    ]


def _plane(page: Any) -> Plane | None:
    if page is None or not page.dataoffsets or not all(page.databytecounts):
        return None
    handle = page.parent.filehandle
    whole = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) <= handle.size
    return Plane(Path(handle.path), page.index, page.dataoffsets[0]) if whole else None


def _has_broken_chain(file: Any) -> bool:
    """Whether the last directory that can be read points to another."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    pointer = file.filehandle.read(file.tiff.offsetsize)
    return len(pointer) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, pointer)[0] != 0
