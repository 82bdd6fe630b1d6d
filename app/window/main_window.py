"""The window: it holds the panes and ties them together."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMainWindow, QMessageBox, QTabWidget

from evrig.app.result_files import is_result, is_run
from evrig.app.window.analysis_pane import AnalysisPane
from evrig.app.window.background import Desk
from evrig.app.window.check_dialog import CheckDialog
from evrig.app.window.dialogs import agreed
from evrig.app.window.docks import Docks
from evrig.app.window.file_actions import FileActions
from evrig.app.window.launcher import ICON
from evrig.app.window.live_pane import LivePane
from evrig.app.window.menus import Menus
from evrig.app.window.player import Player
from evrig.app.window.protocol_pane import ProtocolPane
from evrig.app.window.queue_pane import QueuePane
from evrig.app.window.rig_bar import RigBar
from evrig.app.window.rig_editor import RigEditor
from evrig.app.window.rig_link import RigLink
from evrig.app.window.rig_pane import RigPane
from evrig.app.window.run_actions import RunActions
from evrig.app.window.runs_pane import RunsPane
from evrig.app.window.status import Banner, Log, StatusBar
from evrig.app.window.targets_pane import TargetsPane
from evrig.app.window.theme import apply_theme
from evrig.app.window.welcome import Welcome
from evrig.app.window.widgets import panel, paragraphs, remembered
from evrig.instruments.devices import MAY_BE_LIT
from evrig.protocols.queue.record import RECORD


class MainWindow(QMainWindow):
    collector: object  # of garbage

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
        self.log, self.banner, self.status = Log(), Banner(), StatusBar(self.link, self.desk.disk)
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
        self.run_actions, self.file_actions = RunActions(self), FileActions(self)
        self.menus = Menus(self)
        self._connect()

    def _connect(self) -> None:
        link, runs = self.link, self.runs_pane
        for signal in (link.problem, self.analysis_pane.problem):
            signal.connect(self.warn)
        link.question.connect(self._ask)
        link.rig_changed.connect(self._rig_changed)
        link.run_began.connect(self._run_began)
        link.run_ended.connect(self._run_ended)
        link.went_dark.connect(
            lambda: self.tell("Trying to darken the rig…" if link.may_be_lit else "All off.")
        )
        runs.chosen.connect(self.show_source)
        runs.opened.connect(self.open_source)
        runs.many_wanted.connect(self.file_actions.analyse_many)
        self.queue_pane.runner.analysed.connect(self.analysis_pane.arrive)
        self.rig_bar.marked.connect(lambda text: self.tell(f"Marked: {text}"))
        self.rig_pane.check_wanted.connect(self.check_dialog.show)
        self.rig_pane.edit_wanted.connect(lambda: self.rig_bar.set_up(link.rig))
        self.live_pane.snapshot_saved.connect(lambda path: self.tell(f"Saved {path}"))
        self.protocol_pane.sample_named.connect(link.name_sample)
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

    def open_folder(self) -> None:
        self._open_chosen(QFileDialog.getExistingDirectory(self, "Open a run, a queue or a result"))

    def _open_chosen(self, name: str) -> None:
        if name:
            self.open_source(Path(name))

    def open_source(self, path: Path) -> None:
        """A run, a recording, a result, a queue that has run, or a protocol script."""
        path = (path.parent if path.name in ("run.json", "summary.json", RECORD) else path).absolute()
        if path.suffix.lower() == ".py":
            self.protocol_pane.choose(str(path))
            self.docks.bring_up("Protocol")
        elif (path / RECORD).exists():
            self.queue_pane.open(path / RECORD)
            self.docks.bring_up("Queue")
        elif is_result(path):
            self.analysis_pane.show_source(path)
            self.docks.bring_up("Analysis")
        else:
            if is_run(path):
                self.runs_pane.update_run(path, select=True)
            self.show_source(path)
            self.views.setCurrentWidget(self.player)
            self.file_actions.look_over()

    def show_source(self, path: Path, offer: str = "") -> None:
        self.source = path
        self.player.show_source(path)
        self.analysis_pane.show_source(path, offer=offer)

    def _rig_changed(self) -> None:
        assert self.link.rig
        self.views.setTabVisible(self.views.indexOf(self.welcome), False)
        self.views.setCurrentWidget(self.live_pane)
        self.setWindowTitle(f"evrig · {self.link.rig.name}" + " (simulated)" * self.link.rig.simulated)

    def _run_began(self, path: Path) -> None:
        self.tell(f"Recording {path.name}")
        self.runs_pane.update_run(path)
        self.analysis_pane.run_began(path, analyse=not self.queue_pane.runner.owns(path))

    def _run_ended(self, path: Path) -> None:
        self.runs_pane.update_run(path, select=True)
        self.tell(f"{path.name}: {self.runs_pane.runs[path].status}")
        self.source = path
        self.player.show_source(path)
        self.analysis_pane.run_ended(path, analyse=not self.queue_pane.runner.owns(path))

    def _ask(self, question: str) -> None:
        """It does not block, so that "all off" stays in reach."""
        self.question = dialog = QInputDialog(self)
        dialog.setWindowTitle("The run waits for you")
        dialog.setLabelText(paragraphs(question))
        dialog.textValueSelected.connect(self.link.answer)
        dialog.rejected.connect(self.link.all_off)
        for signal in (self.link.went_dark, self.link.run_ended):
            signal.connect(dialog.hide)
        dialog.show()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: QDropEvent) -> None:
        self._open_chosen(event.mimeData().urls()[0].toLocalFile())

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._is_shut_down:
            return
        if (losses := self._unfinished()) and not agreed(self, *losses, "", "Close all the same?"):
            event.ignore()
            return
        self.shut_down()
        if self.link.may_be_lit:
            QMessageBox.critical(self, "evrig", f"{MAY_BE_LIT}. Switch it off at the LED driver.")

    def _unfinished(self) -> list[str]:
        busy, queue, analysis = self.link.is_busy, self.queue_pane, self.analysis_pane
        states = {
            "A run or a queue is going. It will be aborted: the light goes off, and what was recorded is kept.": busy,
            "An analysis has not finished.": any(job.is_pending for job in analysis.jobs.jobs)
            or (queue.runner.night and not busy),
            "The analysis has not run with the shapes that you drew.": analysis.view.editor.is_edited,
            "The queue has changes that are not saved.": queue.draft.is_unsaved,
            "The rig has changes that are not saved.": any(
                one.is_edited for one in self.findChildren(RigEditor)
            ),
        }
        working = [f"“{title}” has not finished." for title in self.file_actions.working()]
        return [text for text, holds in states.items() if holds] + working

    def shut_down(self) -> None:
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self.link.close()
        self.queue_pane.runner.shut_down()
        self.analysis_pane.jobs.close()
        self.file_actions.close()
        self.desk.close()
        self.protocol_pane.remember()
        settings = remembered()
        settings.setValue("geometry", self.saveGeometry())
        settings.setValue("docks", self.saveState())
