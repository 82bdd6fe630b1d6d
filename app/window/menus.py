"""The menus and their keys."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

from evrig.app.window.docks import LAYOUTS
from evrig.app.window.launcher import add_launcher
from evrig.app.window.theme import THEMES, apply_theme
from evrig.app.window.widgets import remembered

if TYPE_CHECKING:
    from evrig.app.window.main_window import MainWindow


class Menus:
    def __init__(self, window: "MainWindow") -> None:
        self.file, self.rig, self.view = map(window.menuBar().addMenu, ("&File", "&Rig", "&View"))
        self.file.addAction("Open a file…", "Ctrl+O", window.open_file)
        self.file.addAction("Open a run, a queue or a result…", "Ctrl+Shift+O", window.open_folder)
        self.file.addAction("Open a protocol script…", window.protocol_pane.open_script)
        self.file.addSeparator()
        self.file.addAction("Read options…", window.file_actions.ask_how_to_read)
        self.file.addAction("Pair events with a stack…", window.file_actions.pair)
        self.file.addAction("Analyse many…", window.file_actions.analyse_many)
        self.file.addAction("Export…", "Ctrl+E", window.file_actions.export)
        self.file.addSeparator()
        self.file.addAction("Add a desktop launcher", lambda: window.tell(f"Made {add_launcher()}"))
        self.file.addAction("Quit", "Ctrl+Q", window.close)

        all_off = self.rig.addAction("All off", "Esc", window.link.all_off)
        all_off.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        self.rig.addAction("Light on or off", "Ctrl+L", window.live_pane.controls.toggle_light)
        self.rig.addAction("Run the protocol", "F5", window.protocol_pane.run)
        self.rig.addAction("Mark this moment", "Ctrl+M", window.rig_bar.mark)
        self.rig.addSeparator()
        self.rig.addAction("Check the wiring…", window.check_dialog.show)
        self.rig.addAction("Would a signal be detected?…", window.run_actions.ask_planner)

        for number, name in enumerate(LAYOUTS, 1):
            self.view.addAction(f"{name} layout", f"Ctrl+{number}", partial(window.docks.lay_out, name))
        self.view.addSeparator()
        for name in THEMES:
            self.view.addAction(f"{name.capitalize()} theme", partial(_set_theme, name))
        self.view.addSeparator()
        self.view.addActions([dock.toggleViewAction() for dock in window.docks.docks.values()])


def _set_theme(name: str) -> None:
    remembered().setValue("theme", name)
    apply_theme(name)
