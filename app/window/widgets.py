"""Small pieces that every pane uses."""

import contextlib
import html
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder

Box = TypeVar("Box", bound=QBoxLayout)
STRETCH = None  # in a row or a column


def remembered() -> QSettings:
    return QSettings(str(data_folder() / "window.ini"), QSettings.Format.IniFormat)


def as_text(text: str) -> str:
    """For the places where Qt and pyqtgraph read HTML."""
    return html.escape(text)


def paragraphs(*lines: str) -> str:
    """Text for a tool tip or a dialog, which Qt might otherwise take for HTML."""
    return f"<p>{'<br>'.join(map(as_text, lines))}</p>"


@contextlib.contextmanager
def refusals(say: Callable[[BaseException], Any]) -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError) as error:
        say(error)


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Whatever it is given stays text."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


class Message(QLabel):
    """Takes no room while it has nothing to say."""

    def __init__(self, role: str = "error") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(True)
        self.setMinimumWidth(60)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.hide()

    def say(self, text: object = "") -> None:
        self.setText(str(text))
        self.setVisible(bool(str(text)))


def button(text: str, action: Callable[[], Any], tip: str = "", role: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.setProperty("role", role)
    widget.setAutoDefault(False)
    widget.setMinimumWidth(widget.fontMetrics().horizontalAdvance(text) + 14)
    widget.clicked.connect(lambda: action())
    return widget


def menu_button(text: str) -> tuple[QPushButton, QMenu]:
    widget = QPushButton(text)
    widget.setMenu(menu := QMenu(widget))
    return widget, menu


class Choice(QComboBox):
    """The wheel scrolls the page, and never changes the choice."""

    empty_text = ""  # what the empty choice means

    def __init__(self, items: Iterable[str] = ()) -> None:
        super().__init__()
        self.addItems(list(items))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.empty_text and not self.currentText():
            with QPainter(self) as painter:
                painter.setPen(self.palette().placeholderText().color())
                painter.drawText(
                    self.rect().adjusted(5, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, self.empty_text
                )

    def choose(self, text: str) -> None:
        if self.findText(text) < 0:
            self.addItem(text)
        self.setCurrentText(text)

    def refill(self, items: Iterable[str], place: int = 0) -> None:
        """Without a signal."""
        self.blockSignals(True)
        self.clear()
        self.addItems(list(items))
        self.setCurrentIndex(place)
        self.blockSignals(False)


def _fill(layout: Box, items: tuple[Any, ...]) -> Box:
    """An item is a widget, a layout, a text or STRETCH; (item, weight) stretches it."""
    for item in items:
        item, weight = item if isinstance(item, tuple) else (item, 0)
        if item is STRETCH:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, weight)
        else:
            layout.addWidget(label(item) if isinstance(item, str) else item, weight)
    return layout


def row(*items: Any) -> QHBoxLayout:
    return _fill(QHBoxLayout(), items)


def column(*items: Any, into: QWidget | None = None, margin: int = 6) -> QVBoxLayout:
    layout = QVBoxLayout(into) if into else QVBoxLayout()
    if into:
        layout.setContentsMargins(margin, margin, margin, margin)
    return _fill(layout, items)


def panel(*items: Any, margin: int = 0) -> QWidget:
    widget = QWidget()
    column(*items, into=widget, margin=margin)
    return widget


def scrolling(*items: Any) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel(*items, STRETCH, margin=2))
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area
