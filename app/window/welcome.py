"""The first start."""

from collections.abc import Callable

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QCommandLinkButton, QWidget

from evrig.app.window.widgets import STRETCH, column, label, panel, row


class Welcome(QWidget):
    def __init__(
        self, use_virtual: Callable[[], None], set_up: Callable[[], None], open_file: Callable[[], None]
    ) -> None:
        super().__init__()
        self.virtual = _offer(
            "Try the virtual rig",
            "A simulated microscope. It needs no hardware, and its data is marked.",
            use_virtual,
        )
        self.real = _offer(
            "Set up a real rig", "Say which devices it has, and what its optics and limits are.", set_up
        )
        self.file = _offer(
            "Open a file",
            "Play and analyse a recording from any event camera. You can also drop one here.",
            open_file,
        )
        about = label(
            "Record with an event camera and an sCMOS under timed light, and see each run analysed.",
            "faint",
            True,
        )
        middle = panel(label("Welcome to evrig", "title"), about, self.virtual, self.real, self.file)
        middle.setMaximumWidth(480)
        column(STRETCH, row(STRETCH, (middle, 6), STRETCH), STRETCH, into=self)


def _offer(title: str, text: str, action: Callable[[], None]) -> QCommandLinkButton:
    widget = QCommandLinkButton(title, text)
    widget.setIcon(QIcon())
    widget.clicked.connect(lambda: action())
    return widget
