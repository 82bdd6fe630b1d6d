"""The protocol form's values from and to files, and as a command."""

import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QMenu

from evrig.app.fields import as_toml, toml_text
from evrig.app.window.dialogs import agreed
from evrig.app.window.rig_link import RigLink
from evrig.app.window.widgets import refusals
from evrig.protocols.plan import Labels
from evrig.protocols.presets import own_folder, presets
from evrig.recordings.errors import BadInput
from evrig.recordings.files import file_name, write_text
from evrig.recordings.parameters import read_toml

if TYPE_CHECKING:
    from evrig.app.window.protocol_pane import ProtocolPane


class PresetMenu(QMenu):
    def __init__(self, pane: "ProtocolPane", link: RigLink) -> None:
        super().__init__(pane)
        self._pane, self._link = pane, link
        self.aboutToShow.connect(self._fill)

    @property
    def _protocol(self) -> str:
        return self._pane.protocol_choice.currentText()

    def _fill(self) -> None:
        self.clear()
        for name, path in presets(self._protocol).items():
            self._offer(name.replace("&", "&&"), partial(self._load, path))
        self.addSeparator()
        self._offer("Defaults", lambda: self._pane.choose(self._protocol, {}))
        self._offer("Save as a preset…", self._save)
        self._offer("Load a parameter file…", self._load_chosen)
        self._offer("Copy as command", self._copy_command)
        self._offer("Open a protocol script…", self._pane.open_script)

    def _offer(self, text: str, action: Callable[[], None]) -> None:
        def attempt() -> None:
            with refusals(lambda error: self._link.problem.emit(str(error))):
                action()

        self.addAction(text, attempt)

    def _load_chosen(self) -> None:
        if name := QFileDialog.getOpenFileName(self._pane, "Load parameters", filter="TOML (*.toml)")[0]:
            self._load(Path(name))

    def _load(self, path: Path) -> None:
        pane = self._pane
        if pane.protocol is None:
            return
        pane.set_values(values := read_toml(path))
        known = {
            name.lower() for name in (*Labels.model_fields, *pane.form.editors, *pane.analysis_form.editors)
        }
        if strange := [key for key in values if key.lower() not in known]:
            raise BadInput(
                f"{path} has values that {pane.protocol.title} does not take: {', '.join(strange)}"
            )

    def _save(self) -> None:
        values = self._pane.settings()
        name, accepted = QInputDialog.getText(self._pane, "Save as a preset", "Name")
        path = own_folder(self._protocol) / f"{file_name(name)}.toml"
        if (
            accepted
            and name
            and (not path.exists() or agreed(self._pane, f"Replace the preset {path.stem}?"))
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, toml_text(values))

    def _copy_command(self) -> None:
        words = [
            "evrig",
            "run",
            self._protocol,
            "--rig",
            self._link.rig.origin if self._link.rig else "virtual",
        ]
        for name, value in self._pane.values().items():
            words += ["--set", f"{name}={as_toml(value)}"] * (value is not None)
        QApplication.clipboard().setText(
            subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
        )
