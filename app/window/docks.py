"""Where the panes lie: as the user left them, or laid out for a kind of work."""

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

Area = Qt.DockWidgetArea
AREAS = {
    "left": Area.LeftDockWidgetArea,
    "right": Area.RightDockWidgetArea,
    "bottom": Area.BottomDockWidgetArea,
}
# The panes that each layout brings to the front, and those that it hides.
LAYOUTS = {
    "Experimenter": (("Protocol", "Runs", "Analysis"), ()),
    "Technician": (("Rig", "Log", "Analysis"), ("Queue",)),
    "Overnight": (("Protocol", "Queue", "Analysis"), ()),
    "Desk": (("Runs", "Analysis"), ("Protocol", "Rig", "Queue")),
}


class Docks(QObject):
    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.docks: dict[str, QDockWidget] = {}
        self._areas: dict[str, str] = {}
        window.setDockOptions(window.dockOptions() | QMainWindow.DockOption.GroupedDragging)
        window.setTabPosition(Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        window.setCorner(Qt.Corner.BottomLeftCorner, Area.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)

    def add(self, title: str, pane: QWidget, area: str) -> None:
        self.docks[title], self._areas[title] = QDockWidget(title, self._window), area
        self.docks[title].setObjectName(title)
        self.docks[title].setWidget(pane)
        self.docks[title].visibilityChanged.connect(
            self._drop_double_titles, Qt.ConnectionType.QueuedConnection
        )
        self._window.addDockWidget(AREAS[area], self.docks[title])
        first = next(other for other, place in self._areas.items() if place == area)
        if first != title:  # side by side, they would open the window wider than a small screen
            self._window.tabifyDockWidget(self.docks[first], self.docks[title])

    def _drop_double_titles(self) -> None:
        """A pane with a tab needs no title bar, and is dragged by the tab."""
        for dock in self.docks.values():
            tabbed = any(not other.isHidden() for other in self._window.tabifiedDockWidgets(dock))
            if tabbed != bool(dock.titleBarWidget()):
                dock.setTitleBarWidget(QWidget() if tabbed else None)  # type: ignore[arg-type]

    def bring_up(self, title: str) -> None:
        self.docks[title].show()
        self.docks[title].raise_()

    def lay_out(self, name: str) -> None:
        window, (front, hidden) = self._window, LAYOUTS[name]
        first: dict[str, QDockWidget] = {}
        for title, dock in self.docks.items():
            area = self._areas[title]
            dock.setFloating(False)
            window.addDockWidget(AREAS[area], dock)
            if first.setdefault(area, dock) is not dock:
                window.tabifyDockWidget(first[area], dock)
            dock.setVisible(title not in hidden)
        for title in front:
            if title in self.docks:
                self.docks[title].raise_()
        width = window.width()
        sizes = [round(width * 0.24), round(width * (0.45 if name == "Desk" else 0.32))]
        window.resizeDocks([first["left"], first["right"]], sizes, Qt.Orientation.Horizontal)
        window.resizeDocks(
            [first["bottom"]],
            [round(window.height() * (0.38 if name == "Overnight" else 0.2))],
            Qt.Orientation.Vertical,
        )
