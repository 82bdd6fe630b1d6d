"""Choose a protocol, fill in its form, see what it will do, and run it."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QFileSystemWatcher, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QPushButton, QWidget

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.app import desk_jobs
from evrig.app.window.background import Desk
from evrig.app.window.figure_view import FigureView
from evrig.app.window.form import Form
from evrig.app.window.preset_menu import PresetMenu
from evrig.app.window.rig_link import RigLink
from evrig.app.window.run_controls import RunControls
from evrig.app.window.widgets import (
    Choice,
    Message,
    column,
    label,
    paragraphs,
    refusals,
    remembered,
    row,
    scrolling,
)
from evrig.instruments.virtual.specimens import SPECIMENS
from evrig.protocols import jobs
from evrig.protocols.catalog import PROTOCOLS, Protocol, is_script, load_protocol
from evrig.protocols.plan import Labels
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import Parameters

SETTLE_MS = 250
OF_THE_SAMPLE = ("sample", "notes")  # these stay, whichever protocol is chosen


class ProtocolPane(QWidget):
    edited = Signal()
    sample_named = Signal(str)
    specimen_chosen = Signal(str)

    def __init__(self, link: RigLink, desk: Desk) -> None:
        super().__init__()
        self._link, self._desk = link, desk
        self.protocol: Protocol | None = None
        self._analysis = ""
        self._last_values = json.loads(str(remembered().value("forms", "{}")))  # by protocol
        self.protocol_choice = Choice(PROTOCOLS.names())
        self.protocol_choice.textActivated.connect(self.choose)
        self.presets_button = QPushButton("Presets")
        self.presets_button.setMenu(PresetMenu(self, link))
        self._summary = label(role="faint", wrap=True)
        self._forms = self.labels, self.form, self.analysis_form = Form(), Form(), Form()
        self.analysis_toggle = QCheckBox()
        self.analysis_toggle.toggled.connect(self.analysis_form.setVisible)
        self.analysis_form.hide()
        self.preview, self.cost, self.error = FigureView(), label(wrap=True), Message()
        self.preview.setFixedHeight(105)
        self.preview.hide()
        self.controls = RunControls(link, self.run)
        self.controls.failed.connect(self._failed)
        column(
            row((self.protocol_choice, 1), self.presets_button),
            self._summary,
            (scrolling(self.labels, self.form, self.analysis_toggle, self.analysis_form), 1),
            self.preview,
            self.cost,
            self.error,
            self.controls,
            into=self,
        )
        self._checking = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._checking.timeout.connect(self._check)
        for form in self._forms:
            form.changed.connect(self._edited)
        self._script_watcher = QFileSystemWatcher(self)
        self._script_watcher.fileChanged.connect(lambda: QTimer.singleShot(100, self, self._reload_script))
        link.rig_changed.connect(self._rig_changed)
        self._rig_changed()
        self.labels.set_values(json.loads(str(remembered().value("labels", "{}"))))
        last = str(remembered().value("protocol", "record"))
        self.choose(last if last in PROTOCOLS.names() or Path(last).is_file() else "record")

    def choose(self, name: str, values: dict[str, Any] | None = None) -> None:
        """Without `values`, those that its form had last."""
        self._keep_values()
        self.protocol_choice.choose(name)
        if watched := self._script_watcher.files():
            self._script_watcher.removePaths(watched)
        if is_script(name):
            self._script_watcher.addPath(name)
        self.protocol, self._analysis = None, "?"
        self._desk.drop(self)
        self.preview.show_figure(None)
        with refusals(self._refuse):
            self.protocol = protocol = load_protocol(name)
            self._summary.setText(protocol.summary)
            self.form.set_model(protocol.model, choices={"analysis": [*ANALYSES.names(), "none"]})
            self.set_values(self._last_values.get(protocol.name, {}) if values is None else values)

    def set_values(self, values: dict[str, Any]) -> None:
        """The sample's name and notes stay, unless they are given."""
        self.form.set_values(values)
        self._follow_analysis()
        self.analysis_form.set_values(values)
        self.labels.set_values(self._sample_labels() | values)
        self._name_sample()
        self._edited()

    def values(self) -> dict[str, Any]:
        return self.labels.values() | self.form.values() | self.analysis_form.values()

    def settings(self) -> dict[str, Any]:
        """The values that do not belong to one sample."""
        return {name: value for name, value in self.values().items() if name not in OF_THE_SAMPLE}

    def remember(self) -> None:
        """For the next start."""
        self._keep_values()
        settings = remembered()
        settings.setValue("protocol", self.protocol_choice.currentText())
        settings.setValue("forms", json.dumps(self._last_values, default=str))
        settings.setValue("labels", json.dumps(self._sample_labels()))

    def run(self) -> None:
        if self.protocol and not self._link.is_busy:
            with refusals(self._refuse):
                values = self.values()
                self._name_sample()
                self.remember()
                self.start(jobs.run, self.protocol.name, values, None)

    def start(self, job: Callable[..., Any], *arguments: Any) -> None:
        if not self._link.is_busy:
            self.error.say()
            self.controls.start(job, *arguments)

    def open_script(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a protocol script", filter="Python (*.py)")[0]:
            self.choose(path)

    def _sample_labels(self) -> dict[str, Any]:
        return {name: text for name, text in self.labels.values().items() if name in OF_THE_SAMPLE}

    def _keep_values(self) -> None:
        if self.protocol:
            with contextlib.suppress(BadInput):
                self._last_values[self.protocol.name] = self.settings()

    def _reload_script(self) -> None:
        self.choose(self.protocol_choice.currentText())

    def _rig_changed(self) -> None:
        rig, kept = self._link.rig, self.labels.values()
        unused = () if rig and rig.simulated else ("specimen",)
        self.labels.set_model(Labels, unused, {"specimen": SPECIMENS.names()})
        self.labels.set_values(kept)
        self.labels.editors["sample"].editingFinished.connect(self._name_sample)
        if specimen := self.labels.editors.get("specimen"):
            specimen.textActivated.connect(self.specimen_chosen)
        self._name_sample()
        self._edited()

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
        """The time and dose of the values before are taken away at once."""
        self._desk.drop(self)
        self.cost.setText(
            "Choose a rig first, at the top." if not self._link.rig else "Checking…" * bool(self.protocol)
        )
        if self.protocol:
            self._follow_analysis()
            self._checking.start()
        self.edited.emit()

    def _check(self) -> None:
        if self.protocol and self._link.rig:
            with refusals(self._refuse):
                arguments = self.protocol.name, self._link.rig, self.values()
                self._desk.ask(self, desk_jobs.preview, *arguments, then=self._show_plan, failed=self._refuse)

    def _show_plan(self, preview: tuple[str, list[str], Any]) -> None:
        brief, lines, plot = preview
        for form in self._forms:
            form.show_errors({})
        self.error.say()
        self.cost.setText(brief)
        self.cost.setToolTip(paragraphs(*lines))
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
        if isinstance(error, BadInput):
            self._refuse(error)
        else:
            self.error.say(error)
            self._link.problem.emit(str(error))
