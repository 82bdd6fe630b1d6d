"""Choose a protocol, fill in its form, see what it will do, and run it."""

import contextlib
import json
from pathlib import Path
from typing import Any

from PySide6.QtCore import QFileSystemWatcher, QTimer, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QProgressBar,
    QPushButton,
    QWidget,
)

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.analysis.wording import clock_text
from evrig.app import desk_jobs
from evrig.app.window.background import Desk
from evrig.app.window.figure_view import FigureView
from evrig.app.window.form import Form
from evrig.app.window.preset_menu import PresetMenu
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import (
    Choice,
    Message,
    as_text,
    button,
    column,
    label,
    remembered,
    row,
    scrolling,
)
from evrig.instruments.virtual.specimens import SPECIMENS
from evrig.protocols import jobs
from evrig.protocols.catalog import PROTOCOLS, Protocol, is_script, load_protocol
from evrig.protocols.control import Progress, RunAborted
from evrig.protocols.plan import Labels
from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name
from evrig.recordings.parameters import Parameters

SETTLE_MS = 250


class ProtocolPane(QWidget):
    sample_named = Signal(str)
    specimen_chosen = Signal(str)

    def __init__(self, link: RigLink, desk: Desk) -> None:
        super().__init__()
        self._link = link
        self._desk = desk
        self.protocol: Protocol | None = None
        self._analysis = ""
        self.protocol_choice = Choice(PROTOCOLS.names())
        self.protocol_choice.activated.connect(lambda: self.choose(self.protocol_choice.currentText()))
        self.more_button = QPushButton("Presets")
        self.more_button.setMenu(PresetMenu(self, link))
        self._summary = label(role="faint", wrap=True)
        self.labels, self.form, self.analysis_form = Form(), Form(), Form()
        self.analysis_toggle = QCheckBox()
        self.analysis_toggle.toggled.connect(self.analysis_form.setVisible)
        self.analysis_form.hide()
        self.preview, self.cost, self.error = FigureView(), label(wrap=True), Message()
        self.preview.setFixedHeight(105)
        self.preview.hide()
        self.run_button = button("Run", self.run, "F5", "go")
        self.pause_button = button(
            "Pause", self._toggle_pause, "The rig waits, dark, when the present step has ended"
        )
        self.pause_button.setCheckable(True)
        self.abort_button = button(
            "Abort", link.all_off, "The light goes off at once; what was recorded is kept"
        )
        self.bar, self.state = QProgressBar(), Message("faint")
        column(
            row((self.protocol_choice, 1), self.more_button),
            self._summary,
            (scrolling(self.labels, self.form, self.analysis_toggle, self.analysis_form), 1),
            self.preview,
            self.cost,
            self.error,
            row((self.run_button, 2), (self.pause_button, 1), (self.abort_button, 1)),
            self.bar,
            self.state,
            into=self,
        )
        self._checking = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._checking.timeout.connect(self._check)
        for form in self._forms:
            form.changed.connect(self._edited)
        self._script_watcher = QFileSystemWatcher(self)
        self._script_watcher.fileChanged.connect(lambda: QTimer.singleShot(100, self, self._reload_script))
        link.rig_changed.connect(self._rig_changed)
        link.busy_changed.connect(self._show_busy)
        link.progress.connect(self._show_progress)
        self._rig_changed()
        last = str(remembered().value("protocol", "record"))
        self.choose(last if last in PROTOCOLS.names() or Path(last).is_file() else "record")

    @property
    def _forms(self) -> tuple[Form, ...]:
        return self.labels, self.form, self.analysis_form

    def choose(self, name: str, values: dict[str, Any] | None = None) -> None:
        """Without `values`, those that it last ran with."""
        self.protocol_choice.choose(name)
        if watched := self._script_watcher.files():
            self._script_watcher.removePaths(watched)
        if is_script(name):
            self._script_watcher.addPath(name)
        try:
            self.protocol = load_protocol(name)
        except BadInput as error:
            self.protocol = None
            self._refuse(error)
            return
        self._summary.setText(self.protocol.summary)
        self.form.set_model(self.protocol.model, choices={"analysis": [*ANALYSES.names(), "none"]})
        self._analysis = "?"
        self.set_values(json.loads(str(remembered().value(self._key, "{}"))) if values is None else values)

    @property
    def _key(self) -> str:
        return f"values/{file_name(self.protocol.title if self.protocol else '')}"

    def set_values(self, values: dict[str, Any]) -> None:
        """The sample's name and notes stay, unless they are given."""
        self.form.set_values(values)
        self._follow_analysis()
        self.analysis_form.set_values(values)
        self.labels.set_values(
            {name: text for name, text in self.labels.values().items() if name != "specimen"} | values
        )
        self._name_sample()
        self._edited()

    def values(self) -> dict[str, Any]:
        return self.labels.values() | self.form.values() | self.analysis_form.values()

    def run(self) -> None:
        if self.protocol is None or self._link.is_busy:
            return
        try:
            values = self.values()
        except BadInput as error:
            self._refuse(error)
            return
        self._name_sample()
        settings = remembered()
        settings.setValue("protocol", self.protocol.name)
        settings.setValue(self._key, json.dumps(values))
        self.start(jobs.run, self.protocol.name, values, None)

    def start(self, job: Any, *arguments: Any) -> None:
        if not self._link.is_busy:
            self.error.say()
            self.state.say("Checking…")
            self._link.occupy(
                job, *arguments, then=lambda _: self.state.say("Finished."), failed=self._failed
            )

    def open_script(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a protocol script", filter="Python (*.py)")[0]:
            self.choose(path)

    def _reload_script(self) -> None:
        with contextlib.suppress(BadInput):
            self.choose(self.protocol_choice.currentText(), self.values())

    def _rig_changed(self) -> None:
        rig, kept = self._link.rig, self.labels.values()
        self.labels.set_model(
            Labels, () if rig and rig.simulated else ("specimen",), {"specimen": SPECIMENS.names()}
        )
        self.labels.set_values(kept)
        self.labels.editors["sample"].editingFinished.connect(self._name_sample)
        if specimen := self.labels.editors.get("specimen"):
            specimen.textActivated.connect(self.specimen_chosen)
        self.cost.setText("" if rig else "Choose a rig first, at the top.")
        self._show_busy(False)
        self._checking.start()

    def _name_sample(self) -> None:
        self.sample_named.emit(self.labels.editors["sample"].text().strip())

    def _follow_analysis(self) -> None:
        assert self.protocol
        model, editor = self.protocol.model, self.form.editors.get("analysis")
        name = editor.currentText() if editor else getattr(model, "analysis", "activity")
        if name != self._analysis:
            self._analysis, known = name, name in ANALYSES.names()
            self.analysis_form.set_model(
                load_analysis(name).model if known else Parameters, model.model_fields
            )
            self.analysis_toggle.setText(f"Settings of the {name} analysis")
            self.analysis_toggle.setVisible(bool(self.analysis_form.editors))

    def _edited(self) -> None:
        if self.protocol:
            self._follow_analysis()
        self._checking.start()

    def _check(self) -> None:
        if not (self.protocol and self._link.rig):
            return
        try:
            arguments = self.protocol.name, self._link.rig, self.values()
        except BadInput as error:
            self._refuse(error)
            return
        self._desk.ask(self, desk_jobs.preview, *arguments, then=self._show_plan, failed=self._refuse)

    def _show_plan(self, preview: tuple[str, list[str], Any]) -> None:
        if self.protocol is None:
            return
        brief, lines, plot = preview
        for form in self._forms:
            form.show_errors({})
        self.error.say()
        self.cost.setText(brief)
        self.cost.setToolTip("<br>".join(map(as_text, lines)))
        self.preview.show_figure(plot)
        self.preview.setVisible(plot is not None)

    def _refuse(self, error: BaseException) -> None:
        placed = [form.show_errors(getattr(error, "by_field", {})) for form in self._forms]
        if placed[-1]:
            self.analysis_toggle.setChecked(True)
        self.error.say("Correct the marked values." if any(placed) else error)
        self.cost.setText("")
        self.preview.show_figure(None)

    def _failed(self, error: BaseException) -> None:
        self.state.say("Aborted. The light is off, and the data is kept." * isinstance(error, RunAborted))
        if isinstance(error, BadInput):
            self._refuse(error)
        elif not isinstance(error, RunAborted):
            self.error.say(error)
            self._link.problem.emit(str(error))

    def _toggle_pause(self) -> None:
        if self._link.process:
            self._link.process.pause(self.pause_button.isChecked())
            self.pause_button.setText("Continue" if self.pause_button.isChecked() else "Pause")

    def _show_busy(self, busy: bool) -> None:
        self.run_button.setEnabled(not busy and self._link.rig is not None)
        self.pause_button.setChecked(False)
        self.pause_button.setText("Pause")
        self.pause_button.setEnabled(busy)
        self.abort_button.setEnabled(busy)
        self.bar.setValue(0)
        self.bar.setVisible(busy)

    def _show_progress(self, progress: Progress) -> None:
        self.bar.setValue(round(100 * progress.fraction))
        step = f"step {min(progress.steps_done + 1, progress.steps)} of {progress.steps}"
        left = f"{clock_text(progress.left_s)} left"
        pausing = (
            "Paused, dark, before "
            if progress.paused
            else "Will pause after " * self.pause_button.isChecked()
        )
        self.state.say(f"{pausing}{step} · {left}")
