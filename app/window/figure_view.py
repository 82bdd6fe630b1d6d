"""Any figure of any result, with zoom and pan."""

import warnings
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt, Signal

from evrig.analysis.figures import (
    COLOUR_MAPS,
    MAX_LEGEND_ENTRIES,
    OUTLINE_COLOUR,
    Figure,
    Picture,
    Plot,
    Series,
)
from evrig.app.drawn import Shape, one_line
from evrig.app.window.image_view import ScaleBar, colour_table
from evrig.app.window.plot_parts import Axis, band, legend
from evrig.app.window.theme import colours, legible
from evrig.app.window.widgets import as_text

MAX_NAMED_OUTLINES = 60
CLICK_SCREEN_PX = 8
MARGIN_PX = 12
FEW_POINTS = 100  # Qt is slow to draw longer lines smooth or wide


class FigureView(pg.PlotWidget):
    outline_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__(enableMenu=False, axisItems={side: Axis(side) for side in ("left", "bottom")})
        self.setMinimumSize(150, 90)
        self.figure: Figure | None = None
        self._scale_bar = ScaleBar(self.plotItem.vb)
        self._key: Any = None  # a legend or a colour bar
        self.plotItem.layout.setContentsMargins(2, 6, 8, 2)
        self.scene().sigMouseClicked.connect(self._clicked)

    def show_figure(self, figure: Figure | None, with_outlines: bool = True) -> None:
        self.figure, item = figure, self.plotItem
        item.clear()
        item.setLogMode(False, False)
        self._scale_bar.set_scale(None)
        if self._key:
            item.layout.removeItem(self._key)
            self.scene().removeItem(self._key)
            self._key = None
        is_picture = isinstance(figure, Picture)
        has_axes = figure is not None and (not is_picture or bool(figure.x_label))
        item.vb.setAspectLocked(is_picture and not has_axes)
        item.vb.setBackgroundColor("#000000" if is_picture else None)
        item.vb.invertY(False)
        self.getAxis("bottom").setTicks(None)
        for side in ("left", "bottom"):
            text = (figure.y_label if side == "left" else figure.x_label) if figure else ""
            item.setLabel(side, as_text(text))
            item.showAxis(side, has_axes)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # series may be all NaN
            if isinstance(figure, Plot):
                self._show_plot(figure)
            elif figure:
                self._show_picture(figure, with_outlines)
        item.enableAutoRange()
        if isinstance(figure, Picture) and figure.linked_tables and figure.outlines and with_outlines:
            self._zoom_to(np.vstack([outline.points for outline in figure.outlines]))

    def _zoom_to(self, points: NDArray[Any]) -> None:
        low, high = np.nanmin(points, axis=0) - MARGIN_PX, np.nanmax(points, axis=0) + MARGIN_PX
        self.plotItem.vb.setRange(QRectF(*low, *(high - low)))

    def _show_plot(self, plot: Plot) -> None:
        drawn = [
            self._add_series(plot, series, legible(series.colour_at(place)))
            for place, series in enumerate(plot.series)
        ]
        named = [
            (item, series.label)
            for item, series in zip(drawn, plot.series, strict=True)
            if item and series.label
        ]
        if 0 < len(named) <= MAX_LEGEND_ENTRIES:
            self._key = legend(named, self.width() - 60, self.fontMetrics())
            self.plotItem.layout.addItem(self._key, 4, 1)
        if plot.spans:
            starts, stops = np.array(plot.spans, float).T
            values = np.concatenate([[0], *(np.asarray(series.y, float) for series in plot.series)])
            low, high = np.nanmin(values), np.nanmax(values)
            shade = pg.BarGraphItem(
                x0=starts, x1=stops, y0=low, y1=high, brush="#56B4E933", pen=pg.mkPen(None)
            )
            shade.setZValue(-5)
            self.addItem(shade)
        if plot.x_names:
            self.getAxis("bottom").setTicks([list(enumerate(plot.x_names))])
        self.plotItem.setLogMode(plot.log_x, plot.log_y)

    def _add_series(self, plot: Plot, series: Series, colour: str) -> Any:
        x, y = np.asarray(series.x, float), np.asarray(series.y, float)
        if not np.isfinite(x + y).any():
            return None
        if series.style == "bars":
            width = series.bar_width()
            self.addItem(
                item := pg.BarGraphItem(x=x, height=np.nan_to_num(y), width=width, brush=colour, pen=colour)
            )
        else:
            dashes = Qt.PenStyle.DashLine if series.style == "dashed" else Qt.PenStyle.SolidLine
            pen = (
                None
                if series.style == "points"
                else pg.mkPen(colour, style=dashes, width=1.6 if len(x) < FEW_POINTS else 1)
            )
            symbol = "o" if series.style in ("points", "both") else None
            marks = {
                "symbol": symbol,
                "symbolSize": 6 if len(x) < FEW_POINTS else 3,
                "symbolBrush": colour,
                "symbolPen": None,
            }
            item = self.plotItem.plot(
                x,
                y,
                pen=pen,
                connect="finite",
                antialias=len(x) < FEW_POINTS,
                **(marks if symbol else {}),
            )
        if series.low is None or series.high is None:
            return item
        low, high = np.asarray(series.low, float), np.asarray(series.high, float)
        if series.style in ("line", "dashed"):
            low, high = (np.log10(low), np.log10(high)) if plot.log_y else (low, high)
            self.addItem(band(np.log10(x) if plot.log_x else x, low, high, colour))
        elif np.isfinite(low + high).any():
            ends = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
            self.plotItem.plot(
                np.repeat(x, 3),
                ends,
                pen=colours["text"] if series.style == "bars" else colour,
                connect="finite",
            )
        return item

    def _show_picture(self, picture: Picture, with_outlines: bool) -> None:
        left, right, top, bottom = picture.edges()
        self.plotItem.vb.invertY(bottom > top)
        image = pg.ImageItem(axisOrder="row-major")
        if picture.image.ndim == 2:
            image.setImage(
                picture.image.astype(np.float32, copy=False),
                levels=picture.levels(),
                lut=colour_table(picture.colours),
            )
        else:
            image.setImage(picture.image, levels=(0, 255))
        image.setRect(QRectF(left, top, right - left, bottom - top))
        self.addItem(image)
        if picture.value_label and picture.image.ndim == 2:
            stops = COLOUR_MAPS[picture.colours]
            shades = pg.ColorMap(np.linspace(0, 1, len(stops)), list(stops))
            self._key = pg.ColorBarItem(
                picture.levels(), 8, shades, interactive=False, orientation="horizontal", colorMapMenu=False
            )
            self._key.axis.enableAutoSIPrefix(False)  # first, or the label leaves the ticks scaled
            self._key.axis.setLabel(as_text(picture.value_label))
            self._key.axis.setStyle(maxTickLevel=0)
            self._key.axis.setHeight(38)
            self.plotItem.layout.addItem(self._key, 4, 1)
        self._scale_bar.set_scale(picture.um_per_px)
        if with_outlines and picture.outlines:
            x, y = one_line([outline.points for outline in picture.outlines])
            self.addItem(pg.PlotCurveItem(x, y, pen=OUTLINE_COLOUR, connect="finite"), ignoreBounds=True)
            for outline in picture.outlines * (len(picture.outlines) <= MAX_NAMED_OUTLINES):
                name = pg.TextItem(outline.label.removeprefix("roi_"), OUTLINE_COLOUR, anchor=(0.2, 0.8))
                name.setPos(*Shape(np.asarray(outline.points)).corner)
                self.addItem(name, ignoreBounds=True)

    def _clicked(self, event: Any) -> None:
        if not isinstance(self.figure, Picture) or not self.figure.outlines:
            return
        box, outlines = self.plotItem.vb, self.figure.outlines
        place = box.mapSceneToView(event.scenePos())
        point = np.array([place.x(), place.y()])
        middles = np.array([np.nanmean(np.asarray(outline.points), axis=0) for outline in outlines])
        nearest = [outlines[index] for index in np.argsort(np.hypot(*(middles - point).T))[:8]]
        distances = [Shape(np.asarray(outline.points)).distance(point) for outline in nearest]
        if min(distances) <= CLICK_SCREEN_PX * box.viewPixelSize()[0]:
            self.outline_clicked.emit(nearest[int(np.argmin(distances))].label)
