"""Any figure of any result, with zoom and pan."""

import warnings
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt, Signal

from evrig.analysis.figures import COLOUR_MAPS, OUTLINE_COLOUR, Figure, Picture, Plot, Series
from evrig.app.window.image_view import ScaleBar, colour_table
from evrig.app.window.shapes import Shape
from evrig.app.window.theme import colours
from evrig.app.window.widgets import as_text

MAX_LEGEND_ENTRIES = 12
MAX_NAMED_OUTLINES = 60
CLICK_SCREEN_PX = 8


class FigureView(pg.PlotWidget):
    outline_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.setMinimumSize(150, 90)
        self.figure: Figure | None = None
        self._legend = self.plotItem.addLegend(offset=(8, 2), verSpacing=-6)
        self._scale_bar = ScaleBar(self.plotItem.vb)
        self._colour_bar: Any = None
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
        self.scene().sigMouseClicked.connect(self._clicked)

    def show_figure(self, figure: Figure | None, with_outlines: bool = True) -> None:
        self.figure, item = figure, self.plotItem
        item.clear()
        item.setLogMode(False, False)
        self._scale_bar.set_scale(None)
        if self._colour_bar:
            item.layout.removeItem(self._colour_bar)
            self.scene().removeItem(self._colour_bar)
            self._colour_bar = None
        is_picture = isinstance(figure, Picture)
        has_axes = figure is not None and (not is_picture or bool(figure.x_label))
        item.vb.setAspectLocked(is_picture and not has_axes)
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

    def _show_plot(self, plot: Plot) -> None:
        self._legend.setLabelTextColor(colours["text"])
        named = sum(bool(series.label) for series in plot.series) <= MAX_LEGEND_ENTRIES
        for place, series in enumerate(plot.series):
            self._add_series(
                series, series.colour_at(place), as_text(series.label) if named and series.label else None
            )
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

    def _add_series(self, series: Series, colour: str, name: str | None) -> None:
        x, y = np.asarray(series.x, float), np.asarray(series.y, float)
        if not np.isfinite(x + y).any():
            return
        if series.style == "bars":
            width = 0.8 * np.diff(np.unique(x)).min() if len(np.unique(x)) > 1 else 0.8
            self.addItem(pg.BarGraphItem(x=x, height=np.nan_to_num(y), width=width, brush=colour, name=name))
        else:
            dashes = Qt.PenStyle.DashLine if series.style == "dashed" else Qt.PenStyle.SolidLine
            pen = None if series.style == "points" else pg.mkPen(colour, style=dashes)
            symbol = "o" if series.style in ("points", "both") else None
            marks = {
                "symbol": symbol,
                "symbolSize": 6 if len(x) < 100 else 3,
                "symbolBrush": colour,
                "symbolPen": None,
            }
            self.plotItem.plot(
                x,
                y,
                pen=pen,
                name=name,
                connect="finite",
                antialias=len(x) < 500,
                **(marks if symbol else {}),
            )
        if series.low is None or series.high is None:
            return
        low, high = np.asarray(series.low, float), np.asarray(series.high, float)
        if series.style in ("line", "dashed"):
            for edge in (low, high):
                self.plotItem.plot(x, edge, pen=pg.mkPen(f"{colour}55"), connect="finite")
        elif np.isfinite(low + high).any():
            ends = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
            self.plotItem.plot(
                np.repeat(x, 3),
                ends,
                pen=colours["text"] if series.style == "bars" else colour,
                connect="finite",
            )

    def _show_picture(self, picture: Picture, with_outlines: bool) -> None:
        left, right, top, bottom = picture.edges()
        self.plotItem.vb.invertY(bottom > top)
        image = pg.ImageItem(axisOrder="row-major")
        if picture.image.ndim == 2:
            image.setImage(
                picture.image.astype(np.float32), levels=picture.levels(), lut=colour_table(picture.colours)
            )
        else:
            image.setImage(picture.image, levels=(0, 255))
        image.setRect(QRectF(left, top, right - left, bottom - top))
        self.addItem(image)
        if picture.value_label and picture.image.ndim == 2:
            stops = COLOUR_MAPS[picture.colours]
            shades = pg.ColorMap(np.linspace(0, 1, len(stops)), list(stops))
            self._colour_bar = pg.ColorBarItem(
                picture.levels(), 10, shades, as_text(picture.value_label), interactive=False
            )
            self._colour_bar.setImageItem(image, insert_in=self.plotItem)
        self._scale_bar.set_scale(picture.um_per_px)
        if with_outlines and picture.outlines:
            gap = np.full((1, 2), np.nan)
            x, y = np.vstack([part for outline in picture.outlines for part in (outline.points, gap)]).T
            self.addItem(pg.PlotCurveItem(x, y, pen=OUTLINE_COLOUR, connect="finite"), ignoreBounds=True)
            for outline in picture.outlines * (len(picture.outlines) <= MAX_NAMED_OUTLINES):
                name = pg.TextItem(outline.label.removeprefix("roi_"), OUTLINE_COLOUR, anchor=(0, 1))
                name.setPos(*np.asarray(outline.points)[0])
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
