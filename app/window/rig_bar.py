"""The toolbar: which rig, whether it is simulated, marks, and "all off"."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QSizePolicy, QToolBar, QWidget

from evrig.app.window.rig_editor import RigEditor, own_rigs
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import Choice, button, label, remembered
from evrig.instruments.rig_file import RigFile, load_rig, rig_names
from evrig.recordings.errors import BadInput

OPEN, SET_UP = "Open a rig file…", "Set up a rig…"


class RigBar(QToolBar):
    marked = Signal(str)

    def __init__(self, link: RigLink, parent: QWidget) -> None:
        super().__init__("Rig", parent)
        self.setObjectName("rig bar")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)  # "all off" cannot be hidden
        self._link = link
        self._rigs: dict[str, str] = {}
        self.choice = Choice()
        self.choice.setMinimumContentsLength(16)
        self.choice.setPlaceholderText("none chosen")
        self.choice.textActivated.connect(self._chosen)
        self.real_time = QCheckBox("Real time")
        self.real_time.setChecked(True)
        self.real_time.setToolTip("Without it, the virtual rig runs as fast as it can")
        self.real_time.toggled.connect(link.set_paced)
        self.mark_text = QLineEdit(placeholderText="drug in")
        self.mark_text.setMaximumWidth(130)
        self.mark_button = button("Mark", self.mark, "Mark this moment on the recording's clock (Ctrl+M)")
        self.all_off_button = button(
            "ALL OFF  (Esc)", link.all_off, "The light goes off, and a run is aborted", "stop"
        )
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(self.all_off_button)
        self.addWidget(label("  Rig"))
        self.addWidget(self.choice)
        self._when_simulated = [self.addWidget(label("SIMULATED", "badge")), self.addWidget(self.real_time)]
        self.addWidget(spacer)
        self._when_busy = [self.addWidget(self.mark_text), self.addWidget(self.mark_button)]
        link.rig_changed.connect(self._refresh)
        link.busy_changed.connect(self._refresh)
        self._refresh()

    def use(self, name: str) -> None:
        try:
            rig = load_rig(name)
        except BadInput as error:
            self._link.problem.emit(str(error))
            return
        self._link.open(rig)
        if self._link.rig is rig:
            remembered().setValue("rig", rig.origin)

    def set_up(self, rig: RigFile | None = None) -> None:
        self.editor = editor = RigEditor(rig, self)
        editor.accepted.connect(lambda: self.use(str(editor.saved)))
        editor.show()

    def mark(self) -> None:
        if self._link.process and self._link.is_busy:
            self._link.process.mark(text := self.mark_text.text() or "mark")
            self.marked.emit(text)

    def _chosen(self, text: str) -> None:
        if text == SET_UP:
            self.set_up()
        elif (
            name := self._rigs.get(text) or QFileDialog.getOpenFileName(self, OPEN, filter="TOML (*.toml)")[0]
        ):
            self.use(name)
        self._refresh()

    def _refresh(self) -> None:
        rig, busy = self._link.rig, self._link.is_busy
        self._rigs = {name: name for name in rig_names()} | {path.stem: str(path) for path in own_rigs()}
        self._rigs |= {rig.name: rig.origin} if rig else {}
        self.choice.refill([*self._rigs, OPEN, SET_UP], list(self._rigs).index(rig.name) if rig else -1)
        self.choice.setEnabled(not busy)
        self.real_time.setEnabled(not busy)
        for action in self._when_simulated:
            action.setVisible(bool(rig and rig.simulated))
        for action in self._when_busy:
            action.setVisible(busy)
