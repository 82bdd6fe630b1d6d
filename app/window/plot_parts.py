"""Axes, a legend and bands that stay readable in a narrow pane."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtWidgets import QGraphicsPathItem

from evrig.analysis.figures import round_length
from evrig.app.window.theme import colours
from evrig.app.window.widgets import as_text

LEGEND_SAMPLE_PX = 45


class Axis(pg.AxisItem):
    """On a logarithmic scale it has plain numbers, at 1, 2 and 5 where there is room."""

    def __init__(self, side: str) -> None:
        super().__init__(side)
        self.enableAutoSIPrefix(False)
        self.setStyle(maxTickLevel=1)

    def logTickValues(self, low: float, high: float, size: float, usual: Any) -> Any:
        low, high = sorted((low, high))
        if high - low > 8:
            return [(spacing, values) for spacing, values in usual if spacing >= 1]
        steps = (1,) if high - low > 3 else (1, 2, 5) if high - low > 0.8 else range(1, 10)
        ticks = np.add.outer(np.arange(np.floor(low), high), np.log10(steps)).ravel()
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) < 2:
            spacing = round_length((10**high - 10**low) / 3)
            ticks = np.log10(np.arange(np.ceil(10**low / spacing) * spacing, 10**high, spacing))
        return [(1, ticks.tolist())]

    def logTickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{10.0**value:.5g}" for value in values]


def legend(named: list[tuple[Any, str]], width_px: int, metrics: Any) -> Any:
    """In as many columns as fit, to lie below the plot."""
    widest_px = max(metrics.horizontalAdvance(name) for _, name in named) + LEGEND_SAMPLE_PX
    columns = min(max(width_px // widest_px, 1), len(named))
    item = pg.LegendItem(colCount=columns, verSpacing=-6, labelTextColor=colours["text"], frame=False)
    item.layout.setContentsMargins(0, 0, 0, 0)
    for drawn, name in named:
        item.addItem(drawn, as_text(name))
    item.setMaximumHeight(item.layout.preferredHeight())
    return item


def band(x: NDArray[Any], low: NDArray[Any], high: NDArray[Any], colour: str) -> QGraphicsPathItem:
    """In the view's coordinates. NaN breaks it."""
    edges = np.flatnonzero(np.diff(np.isfinite(x + low + high), prepend=False, append=False))
    parts = [np.empty((2, 0))]
    for start, stop in edges.reshape(-1, 2):
        along = slice(start, stop)
        parts += [
            np.array([x[along], low[along]]),
            np.array([x[along], high[along]])[:, ::-1],
            np.full((2, 1), np.nan),
        ]
    item = QGraphicsPathItem(pg.arrayToQPath(*np.hstack(parts), connect="finite"))
    item.setBrush(pg.mkBrush(f"{colour}40"))
    item.setPen(pg.mkPen(None))
    item.setZValue(-2)
    return item
