"""Draw a figure with matplotlib, for the report and for export."""

from pathlib import Path
from typing import IO, Any

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from evrig.analysis.figures import (
    COLOUR_MAPS,
    MAX_LEGEND_ENTRIES,
    OUTLINE_COLOUR,
    Figure,
    Picture,
    Plot,
    Series,
    thinned,
)

STYLE: Any = {
    "text.parse_math": False,  # users' text stays text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
}
NARROW_INCHES, WIDE_INCHES, HEIGHT_INCHES = 4.6, 9.4, 3.5
MAX_NAMED_OUTLINES = 40


def save_figure(
    figure: Figure, target: Path | IO[bytes], simulated: bool, kind: str = "png", dpi: int = 120
) -> None:
    with matplotlib.rc_context(STYLE):
        width = WIDE_INCHES if figure.wide else NARROW_INCHES
        canvas = Canvas(figsize=(width, HEIGHT_INCHES))
        left, bottom, right, top = _margins(figure) / np.array([width, HEIGHT_INCHES] * 2)
        axes = canvas.add_axes((left, bottom, 1 - left - right, 1 - bottom - top))
        canvas.text(0.08 / width, 0.985, figure.title, fontsize=10, va="top")
        axes.set_title("", y=1)  # or matplotlib measures every label to place it
        if isinstance(figure, Plot):
            _draw_plot(axes, figure)
        else:
            _draw_picture(axes, figure)
        if simulated:
            canvas.text(0.995, 0.005, "simulated", ha="right", va="bottom", color="#B45309", fontsize=7)
        canvas.savefig(target, format=kind, dpi=dpi)


def _margins(figure: Figure) -> tuple[float, float, float, float]:
    """Left, bottom, right and top, in inches. Letting matplotlib find them takes as long as drawing."""
    if isinstance(figure, Picture):
        right = 0.95 if figure.value_label else 0.1
        return (0.75, 0.5, right, 0.3) if figure.x_label else (0.1, 0.16, right, 0.3)
    longest = max((len(series.label) for series in figure.series), default=0)
    beside = figure.wide and _has_legend(figure)
    return 0.75, 0.5, min(0.6 + 0.065 * longest, 3) if beside else 0.15, 0.3


def _has_legend(plot: Plot) -> bool:
    return 0 < sum(bool(series.label) for series in plot.series) <= MAX_LEGEND_ENTRIES


def _draw_plot(axes: Any, plot: Plot) -> None:
    for place, series in enumerate(plot.series):
        _draw_series(axes, thinned(series), series.colour_at(place))
    if plot.spans:
        ranges = [(start, stop - start) for start, stop in plot.spans]
        axes.broken_barh(
            ranges, (0, 1), transform=axes.get_xaxis_transform(), color="#56B4E9", alpha=0.2, linewidth=0
        )
    for name, logarithmic in (("x", plot.log_x), ("y", plot.log_y)):
        if logarithmic and any(
            (np.asarray(getattr(series, name), float) > 0).any() for series in plot.series
        ):
            getattr(axes, f"set_{name}scale")("log")
            axis = getattr(axes, f"{name}axis")
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
    if plot.x_names:
        axes.set_xticks(range(len(plot.x_names)), plot.x_names)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    if _has_legend(plot):
        axes.legend(**({"loc": "upper left", "bbox_to_anchor": (1, 1)} if plot.wide else {"loc": "best"}))


def _draw_series(axes: Any, series: Series, colour: str) -> None:
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    label = series.label or None
    if series.style == "bars":
        axes.bar(x, y, series.bar_width(), color=colour, label=label)
    else:
        line = {"dashed": "--", "points": ""}.get(series.style, "-")
        marker = "o" if series.style in ("points", "both") else ""
        axes.plot(
            x,
            y,
            linestyle=line,
            marker=marker,
            markersize=4 if len(x) < 100 else 1.5,
            linewidth=1.1,
            color=colour,
            label=label,
        )
    if series.low is not None and series.high is not None:
        if series.style in ("line", "dashed"):
            axes.fill_between(x, series.low, series.high, color=colour, alpha=0.25, linewidth=0)
        else:
            axes.vlines(
                x, series.low, series.high, color="black" if series.style == "bars" else colour, linewidth=1
            )


def _draw_picture(axes: Any, picture: Picture) -> None:
    left, right, top, bottom = picture.edges()
    shades: dict[str, Any] = {}
    if picture.image.ndim == 2:
        colours = LinearSegmentedColormap.from_list("", COLOUR_MAPS[picture.colours]).with_extremes(
            bad="#404040"
        )
        shades = dict(zip(("vmin", "vmax"), picture.levels(), strict=True), cmap=colours)
    aspect = "auto" if picture.x_label else "equal"
    shown = axes.imshow(picture.image, extent=(left, right, bottom, top), aspect=aspect, **shades)
    if picture.value_label:
        width = axes.figure.get_figwidth()
        axes.figure.colorbar(
            shown, axes.figure.add_axes((1 - 0.88 / width, 0.2, 0.1 / width, 0.64)), label=picture.value_label
        )
    for outline in picture.outlines:
        x, y = np.asarray(outline.points, float).T
        axes.plot(x, y, color=OUTLINE_COLOUR, linewidth=0.8, scalex=False, scaley=False)
        if outline.label and len(picture.outlines) <= MAX_NAMED_OUTLINES:
            name = outline.label.removeprefix("roi_")
            side = "right" if np.nanmax(x) > right - (right - left) / 20 else "left"
            axes.text(
                np.nanmax(x), np.nanmin(y), name, color=OUTLINE_COLOUR, fontsize=7, ha=side, clip_on=True
            )
    if picture.um_per_px:
        share = picture.scale_bar_um() / picture.um_per_px / abs(right - left)
        axes.plot([0.96 - share, 0.96], [0.04, 0.04], color="white", linewidth=2.5, transform=axes.transAxes)
        words = f"{picture.scale_bar_um():g} µm"
        axes.text(
            0.96 - share / 2, 0.06, words, color="white", ha="center", fontsize=8, transform=axes.transAxes
        )
    if picture.x_label:
        axes.set(xlabel=picture.x_label, ylabel=picture.y_label)
        if (abs(bottom - top), abs(right - left)) == picture.image.shape[:2]:
            axes.locator_params(integer=True)  # a matrix has whole rows and columns
    else:
        axes.set_axis_off()
