"""Draw circles, polygons, freehand shapes and lines on a picture, with undo."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QKeySequence, QMouseEvent, QShortcut
from PySide6.QtWidgets import QGraphicsView, QToolButton, QWidget

from evrig.analysis.figures import OUTLINE_COLOUR
from evrig.app.drawn import Shape, one_line
from evrig.app.window.widgets import STRETCH, button, row
from evrig.recordings.rois import Circle

AREA_TOOLS = ("circle", "polygon", "freehand")
TIPS = {
    "circle": "Drag from the centre to the rim",
    "polygon": "Click each corner; double-click the last",
    "freehand": "Drag around the shape",
    "line": "Drag from the first point to the last",
    "polyline": "Click each point; double-click the last",
    "move": "Drag a shape to move it; right-click it to delete it",
}
GRAB_SCREEN_PX = 8


class Canvas:
    """Numbered outlines over one view."""

    def __init__(self, view: QGraphicsView, box: Any) -> None:
        self.view, self.box = view, box
        self._numbers: list[Any] = []
        self._drawn = pg.PlotCurveItem(pen=pg.mkPen(OUTLINE_COLOUR), connect="finite")
        self._drawn.setZValue(10)
        box.addItem(self._drawn, ignoreBounds=True)

    def show(self, shapes: Sequence[Shape]) -> None:
        self._drawn.setData(*one_line([shape.points for shape in shapes]), connect="finite")
        while len(self._numbers) > len(shapes):
            self.box.removeItem(self._numbers.pop())
        while len(self._numbers) < len(shapes):
            self._numbers.append(pg.TextItem(str(len(self._numbers) + 1), OUTLINE_COLOUR, anchor=(0, 1)))
            self._numbers[-1].setZValue(10)
            self.box.addItem(self._numbers[-1], ignoreBounds=True)
        for number, shape in zip(self._numbers, shapes, strict=True):
            number.setPos(*shape.corner)


class ShapeEditor(QWidget):
    """The row of tools. While none is chosen, the mouse pans and zooms as usual."""

    changed = Signal()

    def __init__(self, view: QGraphicsView, box: Any, tools: Sequence[str] = AREA_TOOLS) -> None:
        super().__init__()
        self.shapes: list[Shape] = []
        self._canvases: dict[QObject, Canvas] = {}
        self._box = box  # the one under the mouse
        self._earlier: list[list[Shape]] = []
        self._later: list[list[Shape]] = []
        self._points: list[NDArray[np.float64]] = []
        self._grabbed: int | None = None
        self.tools: dict[str, QToolButton] = {}
        for name in TIPS:
            self.tools[name] = tool = QToolButton()
            tool.setText(name.capitalize())
            tool.setToolTip(TIPS[name])
            tool.setCheckable(True)
            tool.clicked.connect(lambda checked, name=name: self.use(name if checked else ""))
        self.undo_button = button("Undo", self.undo, "Ctrl+Z")
        self.clear_button = button("Clear", lambda: self.set_shapes([]))
        self.setLayout(layout := row(*self.tools.values(), self.undo_button, self.clear_button, STRETCH))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        self._add_shortcuts(self)
        self.draw_on(view, box)
        self.offer(tools)

    def draw_on(self, view: QGraphicsView, box: Any) -> None:
        """Every view has the same coordinates."""
        self._canvases[view.viewport()] = Canvas(view, box)
        self._add_shortcuts(view)
        view.viewport().installEventFilter(self)

    def _add_shortcuts(self, owner: QWidget) -> None:
        keys = QKeySequence.StandardKey
        for key, action in ((keys.Undo, self.undo), (keys.Redo, self.redo)):
            QShortcut(key, owner, action, context=Qt.ShortcutContext.WidgetWithChildrenShortcut)

    def offer(self, tools: Sequence[str]) -> None:
        for name, tool in self.tools.items():
            tool.setVisible(name in (*tools, "move"))
        self.use("")

    def use(self, tool: str) -> None:
        self.tool, self._points, self._grabbed = tool, [], None
        for name, widget in self.tools.items():
            widget.setChecked(name == tool)
        for canvas in self._canvases.values():
            canvas.view.viewport().setCursor(
                Qt.CursorShape.CrossCursor if tool else Qt.CursorShape.ArrowCursor
            )
        self._redraw()

    def set_shapes(self, shapes: Sequence[Shape]) -> None:
        """As an edit, which can be undone."""
        self._earlier.append(self.shapes)
        self._later.clear()
        self._become(list(shapes))

    def reset(self, shapes: Sequence[Shape] = ()) -> None:
        """Start afresh, without a signal."""
        self.shapes, self._earlier, self._later = list(shapes), [], []
        self._redraw()

    @property
    def is_edited(self) -> bool:
        return bool(self._earlier)

    def undo(self) -> None:
        self._travel(self._earlier, self._later)

    def redo(self) -> None:
        self._travel(self._later, self._earlier)

    def _travel(self, source: list[list[Shape]], target: list[list[Shape]]) -> None:
        if source:
            target.append(self.shapes)
            self._become(source.pop())

    def _become(self, shapes: list[Shape]) -> None:
        self.shapes, self._points, self._grabbed = shapes, [], None
        self._redraw()
        self.changed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if (
            not isinstance(event, QMouseEvent)
            or not self.tool
            or event.buttons() & Qt.MouseButton.MiddleButton
        ):
            return False
        canvas = self._canvases[watched]
        self._box = canvas.box
        place: QPointF = canvas.box.mapSceneToView(canvas.view.mapToScene(event.position().toPoint()))
        point, kind = np.array([place.x(), place.y()]), event.type()
        if event.button() == Qt.MouseButton.RightButton:
            if kind == QEvent.Type.MouseButtonPress:
                self._delete(point)
        elif kind == QEvent.Type.MouseMove:
            if self._points:
                self._points += [point] * (self.tool == "freehand")
                self._redraw(self._draft(point))
        elif event.button() != Qt.MouseButton.LeftButton:
            return False
        elif self.tool in ("polygon", "polyline"):
            if kind == QEvent.Type.MouseButtonPress:
                self._points.append(point)
            elif kind == QEvent.Type.MouseButtonDblClick and self._points:
                self._finish(point)
        elif kind != QEvent.Type.MouseButtonRelease:
            self._grabbed = self._shape_at(point) if self.tool == "move" else None
            self._points = [point] if self.tool != "move" or self._grabbed is not None else []
        elif self._points:
            self._finish(point)
        return True

    def _draft(self, point: NDArray[np.float64]) -> list[Shape]:
        """The shapes as they would be if the mouse were let go here."""
        first, shapes = self._points[0], list(self.shapes)
        if self._grabbed is not None:
            shapes[self._grabbed] = Shape(shapes[self._grabbed].points + point - first)
            return shapes
        if self.tool == "circle":
            return [*shapes, Shape(Circle(first[0], first[1], float(np.hypot(*(point - first)))).outline())]
        points = self._points + [point] * (not np.array_equal(point, self._points[-1]))
        return [*shapes, Shape(np.array(points + [first] * (self.tool in AREA_TOOLS)))]

    def _finish(self, point: NDArray[np.float64]) -> None:
        shapes = self._draft(point)
        new = shapes[-1]
        if self._grabbed is not None or (
            np.ptp(new.points, axis=0).max() >= 1 and new.closed == (self.tool in AREA_TOOLS)
        ):
            self.set_shapes(shapes)
        else:  # a stray click
            self.use(self.tool)

    def _shape_at(self, point: NDArray[np.float64]) -> int | None:
        distances = [shape.distance(point) for shape in self.shapes]
        near = distances and min(distances) <= GRAB_SCREEN_PX * self._box.viewPixelSize()[0]
        return int(np.argmin(distances)) if near else None

    def _delete(self, point: NDArray[np.float64]) -> None:
        if self._points:
            self.use(self.tool)
        elif (place := self._shape_at(point)) is not None:
            self.set_shapes(self.shapes[:place] + self.shapes[place + 1 :])

    def _redraw(self, shapes: list[Shape] | None = None) -> None:
        shapes = self.shapes if shapes is None else shapes
        for canvas in self._canvases.values():
            canvas.show(shapes)
        self.undo_button.setEnabled(bool(self._earlier))
