"""Small windows, and the system's own."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QMessageBox, QPlainTextEdit, QWidget

from evrig.app.window.widgets import STRETCH, button, column, paragraphs, row


def agreed(parent: QWidget, *lines: str) -> bool:
    """Only in answer to something that the user has just done, since it waits."""
    buttons = QMessageBox.StandardButton
    return QMessageBox.question(parent, "evrig", paragraphs(*lines), defaultButton=buttons.No) == buttons.Yes


def show_text(parent: QWidget, title: str, lines: Iterable[str]) -> None:
    """In a window that waits for no click."""
    dialog, page = QDialog(parent), QPlainTextEdit(readOnly=True)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.resize(760, 420)
    page.setPlainText("\n".join(lines))
    column(page, row(STRETCH, button("Close", dialog.close)), into=dialog)
    dialog.show()


def reveal(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
