"""Images over time, as MP4 or GIF for talks: with the time, a scale bar, and a mark if simulated."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from evrig.analysis.figures import round_length
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.exporters.movie import Movie

MIN_SIDE, MAX_SIDE = 480, 4096
MAX_GIF_PIXELS = 400_000_000  # Pillow holds a whole GIF in memory
OFF, BLACK, ON, WHITE = (255, 0, 255), (0, 0, 0), (0, 255, 0), (255, 255, 255)
LEVELS = 255  # the palette's last entry is for the lettering


def write_gif(movie: Movie, path: Path, fps: float) -> None:
    pictures = _pictures(movie)
    first = next(pictures)
    if len(movie.times) * first.width * first.height > MAX_GIF_PIXELS:
        raise BadInput(f"{len(movie.times)} images are too many for a GIF; cut it, widen bin_ms, or use .mp4")
    first.save(
        path, "GIF", save_all=True, append_images=pictures, duration=max(round(100 / fps), 2) * 10, loop=0
    )


def write_mp4(movie: Movie, path: Path, fps: float) -> None:
    import cv2

    pictures = _pictures(movie)
    first = next(pictures)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, first.size)
    try:
        for picture in chain([first], pictures):
            writer.write(np.array(picture.convert("RGB"))[..., ::-1].copy())
    finally:
        writer.release()
    reader = cv2.VideoCapture(str(path))  # OpenCV tells of no failure to write
    written = reader.get(cv2.CAP_PROP_FRAME_COUNT)
    reader.release()
    if written != len(movie.times):
        raise EvrigError(f"{path.name} could not be written whole; is the disk full?")


def _limits(movie: Movie) -> tuple[float, float]:
    """One scale for all images, so that brightness can be compared over time."""
    extremes = []
    for image in movie.images():
        values = image[(image != 0) & np.isfinite(image)]
        if len(values):
            extremes.append(
                np.percentile(
                    values[:: len(values) // 20_000 + 1].astype(float),
                    [1, 99] if movie.signed else [0.1, 99.9],
                )
            )
    if not extremes:
        return (-1, 1) if movie.signed else (0, 1)
    if movie.signed:
        limit = np.quantile(np.abs(extremes).max(axis=1), 0.75)  # not the flash when the light comes on
        return -limit, limit
    low, high = np.min(extremes), np.max(extremes)
    return (0, high) if 0 < low <= 1 or low == high else (low, high)


def _pictures(movie: Movie) -> Iterator[Image.Image]:
    low, high = _limits(movie)
    colours = np.array([OFF, BLACK, ON] if movie.signed else [BLACK, WHITE])
    ramp = [np.interp(np.linspace(0, 1, LEVELS), np.linspace(0, 1, len(colours)), part) for part in colours.T]
    palette = np.vstack([np.column_stack(ramp), WHITE]).astype(np.uint8).tobytes()
    step_s = np.diff(movie.times.t_us).min(initial=10**6) / 1e6
    decimals = int(np.clip(np.ceil(-np.log10(max(step_s, 1e-6))), 1, 6))
    for image, t_us in zip(movie.images(), movie.times.t_us, strict=True):
        if max(image.shape) > MAX_SIDE:
            raise BadInput(f"a video is at most {MAX_SIDE} pixels a side; give a region")
        levels = np.nan_to_num((image.astype(np.float32) - low) / (high - low), posinf=1, neginf=0)
        zoom = -(-MIN_SIDE // max(image.shape))
        picture = _enlarged(np.rint(levels.clip(0, 1) * (LEVELS - 1)).astype(np.uint8), zoom)
        picture.putpalette(palette)
        _letter(picture, f"{(t_us - movie.start_us) / 1e6:.{decimals}f} s", movie, zoom)
        yield picture


def _enlarged(levels: NDArray[Any], zoom: int) -> Image.Image:
    """Video codecs want even sides."""
    levels = levels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    return Image.fromarray(np.pad(levels, [(0, side % 2) for side in levels.shape], "edge"))


def _letter(picture: Image.Image, time: str, movie: Movie, zoom: int) -> None:
    size = max(picture.size) // 28
    draw, right, bottom = ImageDraw.Draw(picture), picture.width - size // 2, picture.height - size // 2
    outline = LEVELS // 2 if movie.signed else 0
    style: dict[str, Any] = {
        "fill": LEVELS,
        "font": ImageFont.load_default(size),
        "stroke_width": 2,
        "stroke_fill": outline,
    }
    draw.text((size // 2, size // 2), f"{time}   SIMULATED" if movie.metadata.simulated else time, **style)
    if movie.um_per_px:
        px_per_um = zoom / movie.um_per_px
        bar_um = round_length(picture.width / 4 / px_per_um)
        draw.rectangle(
            (right - round(bar_um * px_per_um) + 1, bottom - size // 4, right, bottom), fill=LEVELS
        )
        draw.text((right, bottom - size // 2), f"{bar_um:g} um", anchor="rd", **style)
