"""Dark for a dark room, and light for a desk."""

import pyqtgraph as pg
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

THEMES = {
    "dark": {"window": "#1d2126", "base": "#121417", "button": "#2d333b", "text": "#cdd3da", "faint": "#8b949e",
             "accent": "#2f6fb3", "error": "#ff8f7a", "warning": "#e8b04a"},
    "light": {"window": "#f2f3f5", "base": "#ffffff", "button": "#e4e7eb", "text": "#1c2128", "faint": "#5f6872",
              "accent": "#2468ad", "error": "#b3261e", "warning": "#8a5300"},
}  # fmt: skip
STYLE = """
QPushButton, QToolButton {{ padding: 4px 9px; }}
QPushButton[role="go"]:enabled {{ background: {accent}; color: white; font-weight: bold; }}
QPushButton[role="stop"] {{ background: #9c1f18; border: 0; border-radius: 3px;
    color: white; font-weight: bold; padding: 8px 22px; }}
QLabel[role="error"] {{ color: {error}; }}
QLabel[role="warning"] {{ color: {warning}; }}
QLabel[role="faint"] {{ color: {faint}; }}
QLabel[role="title"] {{ font-size: 20px; }}
QLabel[role="badge"] {{ background: #e8b04a; color: black; font-weight: bold; padding: 3px 8px; border-radius: 3px; }}
QLabel[role="lit"] {{ background: {accent}; color: white; font-weight: bold; border-radius: 3px; }}
QLabel[role="alarm"] {{ background: #9c1f18; color: white; font-weight: bold; border-radius: 3px; }}
QLabel[role="heading"] {{ font-weight: bold; }}
QPushButton:checked, QToolButton:checked {{ background: {accent}; color: white; }}
QCommandLinkButton {{ background: {button}; border: 1px solid {faint}; border-radius: 4px; }}
QCommandLinkButton:hover, QCommandLinkButton:focus {{ border: 1px solid {accent}; }}
QCheckBox::indicator:unchecked {{ border: 1px solid {faint}; width: 12px; height: 12px; }}
QTabBar {{ qproperty-drawBase: 0; }}
QToolBar {{ spacing: 6px; padding: 3px; border: 0; }}
QStatusBar QLabel {{ padding: 0 8px; }}
"""
colours = dict(THEMES["dark"])


def legible(colour: str) -> str:
    """The reports' colours are made for white paper; the darkest are lifted on a dark ground."""
    shade = QColor(colour)
    return (
        shade.lighter(135).name()
        if QColor(colours["base"]).lightness() < 128 and shade.lightness() < 95
        else colour
    )


def apply_theme(name: str) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    colours.update(THEMES[name])
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours["button"]), QColor(colours["window"]))
    for key, roles in {
        "base": (role.Base, role.ToolTipBase),
        "window": (role.AlternateBase,),
        "text": (role.Text, role.WindowText, role.ButtonText, role.ToolTipText),
        "faint": (role.PlaceholderText,),
        "accent": (role.Highlight, role.Link),
    }.items():
        for one in roles:
            palette.setColor(one, QColor(colours[key]))
    palette.setColor(role.HighlightedText, QColor("white"))
    for one in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(
            QPalette.ColorGroup.Disabled, one, QColor("#6a727c" if name == "dark" else "#9aa1a9")
        )
    pg.setConfigOptions(background=colours["base"], foreground=colours["text"], imageAxisOrder="row-major")
    if application.palette() != palette:
        application.setStyle("Fusion")
        application.setPalette(palette)
        application.setStyleSheet(STYLE.format(**colours))
    for widget in application.allWidgets():
        if isinstance(widget, pg.PlotWidget):
            widget.setBackground(colours["base"])
            for item in widget.scene().items():
                if isinstance(item, pg.AxisItem):
                    item.setPen(colours["text"])
                    item.setTextPen(colours["text"])
                elif isinstance(item, pg.LabelItem):
                    item.setText(item.text, color=colours["text"])
