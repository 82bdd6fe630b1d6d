"""Figures as data. The report and the window each draw them, so an analysis imports no plotting library."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933", "#888888")
ON_COLOUR, OFF_COLOUR = "#00B450", "#E040E0"
OUTLINE_COLOUR = "#FFD84D"
MAX_LEGEND_ENTRIES = 12
MAX_POINTS = 8000


@dataclass(frozen=True)
class Series:
    """NaN breaks a line. `low` and `high` are error bars on points, and a band around a plain line."""

    x: ArrayLike
    y: ArrayLike
    label: str = ""
    style: Literal["line", "dashed", "points", "both", "bars"] = "line"
    colour: int | str | None = None  # a place in COLOURS, or "#rrggbb"; by default the series' own place
    low: ArrayLike | None = None
    high: ArrayLike | None = None

    def bar_width(self) -> float:
        places = np.unique(np.asarray(self.x, float))
        return 0.8 * float(np.diff(places).min()) if len(places) > 1 else 0.8

    def colour_at(self, place: int) -> str:
        if isinstance(self.colour, str):
            return self.colour
        return COLOURS[(place if self.colour is None else self.colour) % len(COLOURS)]


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    caption: str = ""
    log_x: bool = False
    log_y: bool = False
    spans: list[tuple[float, float]] = field(default_factory=list)  # shaded ranges of x, such as stimuli
    x_names: list[str] = field(default_factory=list)  # for x = 0, 1, ...
    wide: bool = False


@dataclass(frozen=True)
class Outline:
    points: ArrayLike  # rows of x, y in the picture's coordinates; a closed shape repeats its first
    label: str = ""


@dataclass(frozen=True)
class Picture:
    """`image` is [y, x], or [y, x, RGB] in uint8. Signed images are green above zero and magenta below."""

    title: str
    image: NDArray[Any]
    colours: Literal["grey", "heat", "signed"] = "grey"
    caption: str = ""
    limits: tuple[float, float] | None = None  # by default, nearly the whole range
    value_label: str = ""  # shows a colour bar
    outlines: list[Outline] = field(default_factory=list)
    um_per_px: float | None = None  # shows a scale bar
    extent: tuple[float, float, float, float] | None = None  # left, right, top and bottom edge
    x_label: str = ""  # shows axes, and stretches the image to fill them
    y_label: str = ""
    wide: bool = False
    # In the window: a click on an outline plots the column of that name from each of these tables,
    linked_tables: list[str] = field(default_factory=list)
    # and shapes drawn on the picture go, as an ImageJ file, to this parameter of the analysis.
    edits: Literal["", "rois", "lines"] = ""

    def edges(self) -> tuple[float, float, float, float]:
        return self.extent or (-0.5, self.image.shape[1] - 0.5, -0.5, self.image.shape[0] - 0.5)

    def levels(self) -> tuple[float, float]:
        if self.limits:
            return self.limits
        values = self.image[np.isfinite(self.image) & (self.image != 0)].astype(float)
        if not values.size:
            return (-1, 1) if self.colours == "signed" else (0, 1)
        if self.colours == "signed":
            high = float(np.quantile(np.abs(values), 0.995))
            return -high, high
        low = float(np.quantile(values, 0.001))
        low, high = low if self.image.all() else min(low, 0), float(np.quantile(values, 0.999))
        return low, high if high > low else low + 1

    def scale_bar_um(self) -> float:
        """A round length, near a fifth of the width."""
        left, right, _, _ = self.edges()
        return round_length(abs(right - left) * (self.um_per_px or 1) / 4)


def round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten."""
    decade = 10 ** np.floor(np.log10(most))
    return float(decade * max(step for step in (1, 2, 5) if step * decade <= most * 1.001))


Figure = Plot | Picture
COLOUR_MAPS = {
    "grey": ("#000000", "#FFFFFF"),
    "heat": ("#000004", "#57106E", "#BC3754", "#F98E09", "#FCFFA4"),
    "signed": ("#FF40FF", "#000000", "#00FF60"),
}


def green_magenta(on: NDArray[Any], off: NDArray[Any], full: float) -> NDArray[np.uint8]:
    """ON counts in green and OFF counts in magenta, at their brightest from `full` on."""
    green, magenta = (np.clip(counts * (255 / full), 0, 255).astype(np.uint8) for counts in (on, off))
    return np.stack([magenta, green, magenta], axis=-1)


def label_colours(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """RGB for labels from 1, and grey for 0."""
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in COLOURS[:-1]], np.uint8)
    return np.where(labels[..., None], palette[(labels - 1) % len(palette)], np.uint8(70))


def box_plot(place: int, values: ArrayLike) -> list[Series]:
    """Median, quartiles and range at x = `place`, with every value beside them."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if not values.size:
        return []
    least, lower, median, upper, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    left, right, gap = place - 0.25, place + 0.25, np.nan
    x = [left, right, right, left, left, gap, left, right, gap, place, place, gap, place, place]
    y = [lower, lower, upper, upper, lower, gap, median, median, gap, least, lower, gap, upper, most]
    spread = place + 0.15 * np.sin(2.4 * np.arange(values.size))
    return [Series(x, y, colour=place), Series(spread, values, style="points", colour=place)]


def thinned(series: Series) -> Series:
    """A long line with only the extremes of each stretch and a gap of it, which looks the same."""
    y = np.asarray(series.y, float)
    if len(y) <= MAX_POINTS or series.style not in ("line", "dashed"):
        return series
    stretch = -(-2 * len(y) // MAX_POINTS)
    rows = np.pad(y, (0, -len(y) % stretch), mode="edge").reshape(-1, stretch)
    lowest, highest = np.fmin(rows, np.inf).argmin(axis=1), np.fmax(rows, -np.inf).argmax(axis=1)
    gap = np.where(np.isnan(rows).any(axis=1), np.isnan(rows).argmax(axis=1), lowest)
    places = np.array([lowest, highest, gap]) + stretch * np.arange(len(rows))
    kept = np.unique(np.minimum(places, len(y) - 1))
    x, low, high = (
        None if v is None else np.asarray(v, float)[kept] for v in (series.x, series.low, series.high)
    )
    assert x is not None
    return Series(x, y[kept], series.label, series.style, series.colour, low, high)
