"""The two strips below the live pictures."""

import time
from collections import deque
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import Signal

from evrig.analysis.figures import COLOURS
from evrig.analysis.meters import region_means
from evrig.app.pictures import FrameReading

TRACE_POINTS = 400
TRACE_EVERY = 3  # pictures


class Strip(pg.PlotWidget):
    def __init__(self, tip: str) -> None:
        super().__init__(enableMenu=False)
        self.setToolTip(tip)
        self.setFixedHeight(60)
        self.hideAxis("left")
        self.hideButtons()
        self.getAxis("bottom").setStyle(maxTickLevel=0)
        self.setMouseEnabled(False, False)


class Histogram(Strip):
    dragged = Signal()

    def __init__(self) -> None:
        super().__init__("The sCMOS's counts. Drag the two lines to set the contrast.")
        self._bars = self.plot(fillLevel=0, brush="#56B4E966", pen="#56B4E9")
        self.levels = pg.LinearRegionItem(brush="#FFFFFF11")
        self.levels.sigRegionChanged.connect(self._moved)
        self.addItem(self.levels, ignoreBounds=True)

    def show_reading(self, reading: FrameReading, with_levels: bool) -> None:
        counts, pixels = reading.histogram
        self._bars.setData(counts, np.log1p(pixels))
        if with_levels:
            self.levels.setRegion(reading.levels)

    def _moved(self) -> None:
        if self.levels.moving or any(edge.moving for edge in self.levels.lines):
            self.dragged.emit()


class Traces(Strip):
    """It takes no room until there is a ROI."""

    def __init__(self) -> None:
        super().__init__("ON less OFF events for each pixel of each ROI, accumulated")
        self._history: deque[Any] = deque(maxlen=TRACE_POINTS)
        self._pictures = 0
        self.follow([])

    def follow(self, regions: list[NDArray[np.intp]]) -> None:
        self._regions = regions
        self._history.clear()
        self.clear()
        self.curves = [self.plot(pen=COLOURS[place % len(COLOURS)]) for place in range(len(regions))]
        self.setVisible(bool(regions))

    def add(self, counts: NDArray[Any]) -> None:
        if not self._regions:
            return
        change = region_means(counts[1], self._regions) - region_means(counts[0], self._regions)
        self._history.append(
            [time.perf_counter(), *(change + (self._history[-1][1:] if self._history else 0))]
        )
        self._pictures += 1
        if self._pictures % TRACE_EVERY == 0:
            times_s, *levels = np.array(self._history).T
            for curve, level in zip(self.curves, levels, strict=True):
                curve.setData(times_s - times_s[-1], level - level.mean())
