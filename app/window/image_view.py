"""A picture that zooms and pans, with a scale bar."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtGui import QTransform

from evrig.analysis.figures import COLOUR_MAPS, green_magenta, round_length
from evrig.app.pictures import EVENT_LEVELS, SATURATED


def colour_table(name: str) -> NDArray[np.uint8]:
    stops = COLOUR_MAPS[name]
    return pg.ColorMap(np.linspace(0, 1, len(stops)), list(stops)).getLookupTable(nPts=256, alpha=False)


def placed(matrix: NDArray[Any]) -> QTransform:
    """For an image whose pixel centres `matrix` takes to the view's coordinates; Qt counts from pixel corners."""
    from_corners = matrix @ np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    return QTransform(*from_corners.T.ravel().tolist())


class ImageView(pg.GraphicsLayoutWidget):
    """Pixel (x, y) has its centre at those coordinates."""

    def __init__(self) -> None:
        super().__init__()
        self.setBackground("#000000")
        self.ci.setContentsMargins(0, 0, 0, 0)
        self.setMinimumSize(120, 100)
        self.box = self.addViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.image.setTransform(placed(np.eye(3)))
        self.box.addItem(self.image)
        self.scale_bar = ScaleBar(self.box)
        self._title = pg.TextItem(color="#FFFFFF", fill="#00000099")
        self._title.setParentItem(self.box)

    def set_title(self, text: str) -> None:
        if text != self._title.toPlainText():
            self._title.setText(text)

    def show_events(self, counts: NDArray[Any], full: float = 1.5) -> None:
        """`counts` is [polarity, y, x]. One byte holds both polarities, which Qt draws fastest."""
        off, on = np.minimum(counts, EVENT_LEVELS - 1).astype(np.uint8, copy=False)
        table = green_magenta(*np.divmod(np.arange(256), EVENT_LEVELS), full)
        self.image.setImage(on * np.uint8(EVENT_LEVELS) + off, levels=(0, 255), lut=table)

    def show_frame(self, shades: NDArray[np.uint8]) -> None:
        """Saturated pixels are red."""
        table = colour_table("grey")
        table[SATURATED] = 255, 40, 40
        self.image.setImage(shades, levels=(0, 255), lut=table)

    def zoom_with(self, other: "ImageView | None") -> None:
        self.box.setXLink(other.box if other else None)
        self.box.setYLink(other.box if other else None)


class ScaleBar(pg.ScaleBar):
    """Keeps a round length as the view zooms."""

    def __init__(self, box: Any) -> None:
        super().__init__(1, width=4, brush="w", offset=(-14, -8))
        self.text.setColor("w")
        self.text.fill = pg.mkBrush("#00000099")
        self._um_per_px: float | None = None
        self._box = box
        self.setParentItem(box)
        self.hide()
        box.sigXRangeChanged.connect(self._fit)

    def set_scale(self, um_per_px: float | None) -> None:
        self._um_per_px = um_per_px
        self.setVisible(bool(um_per_px))
        self._fit()

    def _fit(self, *_: object) -> None:
        if self._um_per_px:
            length_um = round_length(self._box.viewRect().width() * self._um_per_px / 4)
            self.size = length_um / self._um_per_px
            self.text.setText(f"{length_um:g} µm")
            self.updateBar()
