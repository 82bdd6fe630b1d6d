"""The window: it holds the panes and ties them together."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMainWindow, QMessageBox, QTabWidget

from evrig.app.window.analysis_pane import AnalysisPane
from evrig.app.window.background import Desk
from evrig.app.window.check_dialog import CheckDialog
from evrig.app.window.docks import LAYOUTS, Docks
from evrig.app.window.file_actions import FileActions
from evrig.app.window.launcher import ICON, add_launcher
from evrig.app.window.live_pane import LivePane
from evrig.app.window.player import Player
from evrig.app.window.protocol_pane import ProtocolPane
from evrig.app.window.queue_pane import QueuePane
from evrig.app.window.rig_bar import RigBar
from evrig.app.window.rig_link import RigLink
from evrig.app.window.rig_pane import RigPane
from evrig.app.window.run_actions import RunActions
from evrig.app.window.runs_pane import RunsPane
from evrig.app.window.status import Banner, Log, StatusBar
from evrig.app.window.targets_pane import TargetsPane
from evrig.app.window.theme import THEMES, apply_theme
from evrig.app.window.welcome import Welcome
from evrig.app.window.widgets import as_text, panel, remembered
from evrig.recordings.errors import EvrigError


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        apply_theme(str(remembered().value("theme", "dark")))
        self.setWindowTitle("evrig")
        self.setWindowIcon(QIcon(str(ICON)))
        self.setAcceptDrops(True)
        self.resize(self.screen().availableSize().boundedTo(QSize(1500, 900)))
        self.source: Path | None = None  # the run or file that is being looked at
        self._is_shut_down = False
        self.link, self.desk = RigLink(self), Desk(self)
        self.log, self.banner, self.status = Log(), Banner(), StatusBar(self.link)
        self.rig_bar = RigBar(self.link, self)
        self.protocol_pane, self.rig_pane = ProtocolPane(self.link, self.desk), RigPane(self.link)
        self.live_pane, self.player = LivePane(self.link, self.desk), Player(self.desk)
        self.analysis_pane, self.runs_pane = AnalysisPane(self.desk), RunsPane(self.desk)
        self.check_dialog = CheckDialog(self.link, self)
        self.welcome = Welcome(partial(self.rig_bar.use, "virtual"), self.rig_bar.set_up, self.open_file)

        self.views = QTabWidget(documentMode=True)
        self.views.addTab(self.welcome, "Start")
        self.views.addTab(self.live_pane, "Live")
        self.targets_pane = TargetsPane(self.link, self.desk, self.protocol_pane)
        self.views.addTab(self.targets_pane, "Targets")
        self.views.addTab(self.player, "Playback")
        self.setCentralWidget(panel(self.banner, (self.views, 1)))
        self.addToolBar(self.rig_bar)
        self.setStatusBar(self.status)
        self.docks = Docks(self)
        self.docks.add("Protocol", self.protocol_pane, "left")
        self.docks.add("Rig", self.rig_pane, "left")
        self.docks.add("Analysis", self.analysis_pane, "right")
        self.docks.add("Runs", self.runs_pane, "bottom")
        self.queue_pane = QueuePane(self.link, self.desk, self.protocol_pane)
        self.docks.add("Queue", self.queue_pane, "bottom")
        self.docks.add("Log", self.log, "bottom")
        self.run_actions = RunActions(self)
        self._add_menus()
        self._connect()

    def _add_menus(self) -> None:
        self.file_menu = files = self.menuBar().addMenu("&File")
        files.addAction("Open a file…", "Ctrl+O", self.open_file)
        files.addAction(
            "Open a run…", "Ctrl+Shift+O", lambda: self._open_chosen(QFileDialog.getExistingDirectory(self))
        )
        self.file_actions = FileActions(self)
        files.addAction("Open a protocol script…", self.protocol_pane.open_script)
        files.addAction("Add a desktop launcher", lambda: self.tell(f"Made {add_launcher()}"))
        files.addAction("Quit", "Ctrl+Q", self.close)
        self.rig_menu = rig = self.menuBar().addMenu("&Rig")
        rig.addAction("All off", "Esc", self.link.all_off).setShortcutContext(
            Qt.ShortcutContext.ApplicationShortcut
        )
        rig.addAction("Light on or off", "Ctrl+L", self.live_pane.controls.toggle_light)
        rig.addAction("Run the protocol", "F5", self.protocol_pane.run)
        rig.addAction("Check the wiring…", self.check_dialog.show)
        rig.addAction("Would a signal be detected?…", self.run_actions.ask_planner)
        rig.addAction("Mark this moment", "Ctrl+M", self.rig_bar.mark)
        self.view_menu = view = self.menuBar().addMenu("&View")
        for number, name in enumerate(LAYOUTS, 1):
            view.addAction(f"{name} layout", f"Ctrl+{number}", partial(self.docks.lay_out, name))
        view.addSeparator()
        for name in THEMES:
            view.addAction(f"{name.capitalize()} theme", partial(self._set_theme, name))
        view.addSeparator()
        view.addActions([dock.toggleViewAction() for dock in self.docks.docks.values()])

    def _connect(self) -> None:
        link, runs = self.link, self.runs_pane
        for signal in (link.problem, self.analysis_pane.problem):
            signal.connect(self.warn)
        link.question.connect(self._ask)
        link.rig_changed.connect(self._rig_changed)
        link.run_began.connect(self._run_began)
        link.run_ended.connect(self._run_ended)
        link.went_dark.connect(lambda: self.tell("All off."))
        runs.chosen.connect(self.show_source)
        runs.opened.connect(self.open_source)
        self.rig_pane.check_wanted.connect(self.check_dialog.show)
        self.rig_pane.edit_wanted.connect(lambda: self.rig_bar.set_up(link.rig))
        self.live_pane.snapshot_saved.connect(lambda path: self.tell(f"Saved {path}"))
        self.protocol_pane.sample_named.connect(self.status.follow_sample)
        self.protocol_pane.specimen_chosen.connect(self.live_pane.controls.place_specimen)

    def begin(self, source: Path | None = None) -> None:
        """Once it is on the screen. Given a source, it leaves the rig alone: somebody else may be using that."""
        settings = remembered()
        geometry, state = settings.value("geometry"), settings.value("docks")
        self.docks.lay_out("Experimenter")
        if geometry and state:
            self.restoreGeometry(geometry)
            self.restoreState(state)
        self.runs_pane.reload()
        if source:
            self.open_source(source)
        elif settings.value("rig"):
            self.rig_bar.use(str(settings.value("rig")))

    def tell(self, text: str) -> None:
        self.log.add(text)
        self.status.showMessage(text, 8000)

    def warn(self, text: str) -> None:
        self.log.add(text)
        self.banner.say(text)

    def open_file(self) -> None:
        self._open_chosen(QFileDialog.getOpenFileName(self, "Open a recording")[0])

    def _open_chosen(self, name: str) -> None:
        if name:
            self.open_source(Path(name))

    def open_source(self, path: Path) -> None:
        path = (path.parent if path.name == "run.json" else path).absolute()
        if path.suffix.lower() == ".py":
            self.protocol_pane.choose(str(path))
            return
        if (path / "run.json").exists():
            self.runs_pane.update_run(path, select=True)
        self.show_source(path)
        self.views.setCurrentWidget(self.player)
        self.file_actions.look_over()

    def show_source(self, path: Path) -> None:
        self.source = path
        self.player.show_source(path)
        try:
            self.analysis_pane.show_source(path)
        except EvrigError as error:
            self.warn(str(error))

    def _rig_changed(self) -> None:
        assert self.link.rig
        self.views.setTabVisible(self.views.indexOf(self.welcome), False)
        self.views.setCurrentWidget(self.live_pane)
        self.setWindowTitle(f"evrig · {self.link.rig.name}" + " (simulated)" * self.link.rig.simulated)

    def _run_began(self, path: Path) -> None:
        self.tell(f"Recording {path.name}")
        self.runs_pane.update_run(path)
        self.analysis_pane.run_began(path)

    def _run_ended(self, path: Path) -> None:
        self.runs_pane.update_run(path, select=True)
        self.tell(f"{path.name}: {self.runs_pane.runs[path].status}")
        self.source = path
        self.player.show_source(path)
        self.analysis_pane.run_ended(path, analyse=self.queue_pane.night is None)

    def _ask(self, question: str) -> None:
        """It does not block, so that "all off" stays in reach."""
        self.question = dialog = QInputDialog(self)
        dialog.setWindowTitle("The run waits for you")
        dialog.setLabelText(f"<p>{as_text(question)}</p>")
        dialog.textValueSelected.connect(self.link.answer)
        dialog.rejected.connect(self.link.all_off)
        self.link.went_dark.connect(dialog.hide)
        dialog.show()

    def _set_theme(self, name: str) -> None:
        remembered().setValue("theme", name)
        apply_theme(name)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: QDropEvent) -> None:
        self._open_chosen(event.mimeData().urls()[0].toLocalFile())

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.link.is_busy and not self._is_shut_down:
            text = "A run is going. Abort it and close? The light goes off, and what was recorded is kept."
            if (
                QMessageBox.question(self, "evrig", text, defaultButton=QMessageBox.StandardButton.No)
                != QMessageBox.StandardButton.Yes
            ):
                event.ignore()
                return
        self.shut_down()

    def shut_down(self) -> None:
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self.link.close()
        self.queue_pane.shut_down()
        self.analysis_pane.shut_down()
        self.file_actions.close()
        self.desk.close()
        settings = remembered()
        settings.setValue("geometry", self.saveGeometry())
        settings.setValue("docks", self.saveState())
