"""Images over time, as MP4 or GIF for talks: with the time, a scale bar, and a mark if simulated."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image, ImageDraw, ImageFilter, ImageFont

from evrig.analysis.figures import round_length
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.exporters.movie import Movie
from evrig.recordings.parallel import in_parallel

MIN_SIDE, MAX_SIDE = 480, 4096
OFF, BLACK, ON, WHITE = (255, 0, 255), (0, 0, 0), (0, 255, 0), (255, 255, 255)
LEVELS = 255  # the palette's last entry is for the lettering


def write_gif(movie: Movie, path: Path, fps: float) -> None:
    """Picture by picture, since Pillow's `save` would hold them all in memory."""
    with path.open("wb") as file:
        for number, picture in enumerate(_pictures(movie)):
            if not number:
                picture.putpalette(_palette(movie).tobytes())
                file.writelines(GifImagePlugin.getheader(picture, info={"loop": 0, "optimize": False})[0])
            file.writelines(GifImagePlugin.getdata(picture, duration=max(round(100 / fps), 2) * 10))
        file.write(b";")


def write_mp4(movie: Movie, path: Path, fps: float) -> None:
    import cv2

    pictures, colours = _pictures(movie), _palette(movie)[:, None, ::-1].copy()
    first = next(pictures)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, first.size)
    try:
        for picture in chain([first], pictures):
            writer.write(cv2.applyColorMap(np.asarray(picture), colours))
    finally:
        writer.release()
    reader = cv2.VideoCapture(str(path))  # OpenCV tells of no failure to write
    written = reader.get(cv2.CAP_PROP_FRAME_COUNT)
    reader.release()
    if written != len(movie.times):
        raise EvrigError(f"{path.name} could not be written whole; is the disk full?")


def _palette(movie: Movie) -> NDArray[np.uint8]:
    colours = np.array([OFF, BLACK, ON] if movie.signed else [BLACK, WHITE])
    ramp = [np.interp(np.linspace(0, 1, LEVELS), np.linspace(0, 1, len(colours)), part) for part in colours.T]
    return np.vstack([np.column_stack(ramp), WHITE]).astype(np.uint8)


def _limits(movie: Movie) -> tuple[float, float]:
    """One scale for all images, so that brightness can be compared over time."""
    extremes = []
    for image in movie.images():
        if max(image.shape) > MAX_SIDE:
            raise BadInput(f"a video is at most {MAX_SIDE} pixels a side; give a region")
        values = image[image != 0]
        values = values[:: len(values) // 20_000 + 1].astype(np.float32)
        if len(values := np.sort(values[np.isfinite(values)])):
            beyond = round((len(values) - 1) * (0.1 if movie.signed else 0.001))  # hot pixels lie beyond
            extremes.append(values[[beyond, -1 - beyond]])
    if not extremes:
        return (-1, 1) if movie.signed else (0, 1)
    if movie.signed:
        limit = np.quantile(np.abs(extremes).max(axis=1), 0.75)  # not the flash when the light comes on
        return -limit, limit
    low, high = np.min(extremes), np.max(extremes)
    return (0, high) if 0 < low <= 1 or low == high else (low, high)


def _pictures(movie: Movie) -> Iterator[Image.Image]:
    """Their values are places in the palette."""
    low, high = _limits(movie)
    step_s = np.diff(movie.times.t_us).min(initial=10**6) / 1e6
    decimals = int(np.clip(np.ceil(-np.log10(max(step_s, 1e-6))), 1, 6))
    lettering = cache(partial(_Lettering, movie))

    def draw(frame: tuple[NDArray[Any], int]) -> Image.Image:
        image, t_us = frame
        levels = np.subtract(image, low, dtype=np.float32)
        levels *= (LEVELS - 1) / (high - low)
        levels += 0.5
        levels = np.nan_to_num(levels, copy=False) if image.dtype.kind == "f" else levels
        zoom = -(-MIN_SIDE // max(image.shape))
        picture = _enlarged(levels.clip(0, LEVELS - 1, out=levels).astype(np.uint8), zoom)
        lettering(picture.size, zoom).draw(picture, f"{(t_us - movie.start_us) / 1e6:.{decimals}f} s")
        return picture

    return in_parallel(draw, zip(movie.images(), movie.times.t_us, strict=True))


def _enlarged(levels: NDArray[Any], zoom: int) -> Image.Image:
    """Video codecs want even sides."""
    levels = levels.repeat(zoom, axis=1).repeat(zoom, axis=0) if zoom > 1 else levels
    return Image.fromarray(np.pad(levels, [(0, side % 2) for side in levels.shape], "edge")).convert("P")


class _Lettering:
    """Letters are slow to draw, so those that every picture shares are drawn once."""

    def __init__(self, movie: Movie, size: tuple[int, int], zoom: int) -> None:
        height = max(size) // 28
        self._margin = margin = height // 2
        self._style: dict[str, Any] = {
            "fill": LEVELS,
            "font": ImageFont.load_default(height),
            "stroke_width": 2,
            "stroke_fill": LEVELS // 2 if movie.signed else 0,
        }
        self._shared = Image.new("P", size, self._style["stroke_fill"])
        draw, right, bottom = ImageDraw.Draw(self._shared), size[0] - margin, size[1] - margin
        if movie.metadata.simulated:
            draw.text((margin, margin + height * 1.2), "SIMULATED", **self._style)
        if movie.um_per_px:
            px_per_um = zoom / movie.um_per_px
            bar_um = round_length(size[0] / 4 / px_per_um)
            draw.rectangle(
                (right - round(bar_um * px_per_um) + 1, bottom - height // 4, right, bottom), fill=LEVELS
            )
            draw.text((right, bottom - margin), f"{bar_um:g} um", anchor="rd", **self._style)
        letters = Image.fromarray((np.asarray(self._shared) == LEVELS) * np.uint8(255))
        self._mask = letters.filter(ImageFilter.MaxFilter(5)).convert("1")

    def draw(self, picture: Image.Image, time: str) -> None:
        picture.paste(self._shared, mask=self._mask)
        ImageDraw.Draw(picture).text((self._margin, self._margin), time, **self._style)
