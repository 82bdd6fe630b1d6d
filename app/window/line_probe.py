"""The kymograph and the speed along the line that was drawn last."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from evrig.analysis.figures import Picture
from evrig.app.window.background import Desk
from evrig.app.window.figure_view import FigureView
from evrig.app.window.shapes import ShapeEditor
from evrig.app.window.widgets import column, label

LINE_TOOLS = ("line", "polyline")


class LineProbe(QWidget):
    """It takes no room until there is a line."""

    def __init__(self, desk: Desk, editor: ShapeEditor) -> None:
        super().__init__()
        self._desk, self._editor = desk, editor
        self.speed, self.kymograph = label(wrap=True), FigureView()
        self.speed.setToolTip("Positive from the line's first point to its last, with the s.d. over time")
        column(self.speed, (self.kymograph, 1), into=self, margin=0)
        self.follow_editor()

    @property
    def line(self) -> Any:
        return next((shape.points for shape in self._editor.shapes[::-1] if not shape.closed), None)

    def follow_editor(self) -> None:
        self.setHidden(self.line is None)
        self._say("Measuring…")

    def measure(self, job: Callable[..., tuple[Picture, str]], *arguments: Any) -> None:
        """Shows what `job(line, *arguments)` gives, unless the line has changed by then."""
        line = self.line

        def show(text: object, picture: Picture | None = None) -> None:
            if self.line is line:
                self._say(text, picture)

        if line is not None:
            self._desk.ask(self, job, line, *arguments, then=lambda seen: show(*seen[::-1]), failed=show)

    def _say(self, text: object, picture: Picture | None = None) -> None:
        self.speed.setText(str(text))
        self.kymograph.show_figure(picture)
