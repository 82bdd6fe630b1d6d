"""Set up a rig, one page at a time, and save it as a rig file."""

import pkgutil
import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QStackedWidget, QWidget

from evrig.app.fields import toml_text
from evrig.app.window.dialogs import agreed
from evrig.app.window.form import Form
from evrig.app.window.widgets import STRETCH, Choice, Message, button, column, label, row, scrolling
from evrig.instruments.catalog import DRIVERS
from evrig.instruments.rig_file import Limits, Optics, RigFile, Simulation, load_rig, rig_names
from evrig.instruments.settings import MicroManager
from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name, now, write_text
from evrig.recordings.parameters import BadParameters, Parameters, parse

ABSENT = "not on this rig"
PLAIN_TABLES: dict[str, type[BaseModel]] = {
    "optics": Optics,
    "limits": Limits,
    "micro_manager": MicroManager,
    "simulation": Simulation,
}


def own_rigs() -> list[Path]:
    return sorted((data_folder() / "rigs").glob("*.toml"))


class Page(QWidget):
    def __init__(self, table: str) -> None:
        super().__init__()
        self._table = table
        self.driver = Choice([ABSENT, *DRIVERS[table].names()] if table in DRIVERS else [])
        self.driver.currentTextChanged.connect(lambda driver: self.show_values({"driver": driver}))
        self.form, self._about = Form(), label(role="faint", wrap=True)
        column(self.driver, self._about, scrolling(self.form), into=self)
        self.driver.setVisible(table in DRIVERS)

    def show_values(self, values: dict[str, Any]) -> None:
        driver = values.get("driver", ABSENT)
        self.driver.choose(driver)
        model: Any = PLAIN_TABLES.get(self._table, Parameters)
        if driver != ABSENT:
            model = pkgutil.resolve_name(driver) if ":" in driver else DRIVERS[self._table].load(driver)
        self._about.setText(" ".join((model.__doc__ or "").split()) * (model is not Parameters))
        self.form.set_model(model, without=("driver",))
        self.form.set_values(values)

    def values(self) -> dict[str, Any]:
        driver = self.driver.currentText()
        return ({} if driver == ABSENT else {"driver": driver}) | self.form.values()


class RigEditor(QDialog):
    def __init__(self, rig: RigFile | None, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Set up a rig")
        self.resize(720, 600)
        self.saved: Path | None = None
        self.is_edited = False
        self.name, self.error, self.model_rig = QLineEdit(), Message(), Choice(rig_names())
        self.model_rig.setMinimumContentsLength(16)
        self.model_rig.textActivated.connect(self._start_from)
        self.pages = {
            table: Page(table) for table in ("optics", "limits", *DRIVERS, "micro_manager", "simulation")
        }
        self.contents, stack = QListWidget(), QStackedWidget()
        self.contents.setFixedWidth(150)
        for table, page in self.pages.items():
            self.contents.addItem(table.replace("_", " ").capitalize())
            stack.addWidget(page)
            page.form.changed.connect(self._edited)
            page.driver.activated.connect(self._edited)
        self.contents.currentRowChanged.connect(stack.setCurrentIndex)
        self.contents.setCurrentRow(0)
        self.save_button = button("Save and use", self._save, role="go")
        column(
            label(
                "Start from the rig that is most like yours, then go through its pages. Click a field for help.",
                "faint",
                True,
            ),
            row("Start from", self.model_rig, "Name", (self.name, 1)),
            (row(self.contents, (stack, 1)), 1),
            self.error,
            row(STRETCH, button("Cancel", self.reject), self.save_button),
            into=self,
            margin=10,
        )
        self._show_rig(rig or load_rig(next((name for name in rig_names() if name != "virtual"), "virtual")))

    def reject(self) -> None:
        if self._may_drop_edits():
            super().reject()

    def _edited(self) -> None:
        self.is_edited = True

    def _may_drop_edits(self) -> bool:
        self.is_edited = self.is_edited and not agreed(
            self, "The rig has changes that are not saved. Drop them?"
        )
        return not self.is_edited

    def _start_from(self, name: str) -> None:
        if self._may_drop_edits():
            self._show_rig(load_rig(name))

    def _show_rig(self, rig: RigFile) -> None:
        shipped = rig.origin in rig_names()
        self.model_rig.setCurrentIndex(self.model_rig.findText(rig.origin))
        self.name.setText(f"my-{rig.name}" if shipped else rig.name)
        values = rig.model_dump(mode="json")
        for table, page in self.pages.items():
            page.show_values(values[table] or {})

    def _save(self) -> None:
        name = file_name(self.name.text())
        try:
            tables = {
                table: values
                for table, page in self.pages.items()
                if (values := page.values()) or table in ("optics", "limits")
            }
            if not tables.get("micro_manager", {}).get("folder"):
                tables.pop("micro_manager", None)
            parse(RigFile, {"name": name, **tables})
            path = data_folder() / "rigs" / f"{name}.toml"
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():  # its comments and its old values are not lost
                shutil.copy(path, path.with_suffix(f".{now():%Y%m%d-%H%M%S}.old"))
            write_text(path, "\n".join(f"[{table}]\n{toml_text(values)}" for table, values in tables.items()))
        except (BadInput, OSError) as error:
            self.error.say(error)
            places = (
                [place.partition(".")[0] for place in error.by_field]
                if isinstance(error, BadParameters)
                else []
            )
            if places and places[0] in self.pages:
                self.contents.setCurrentRow(list(self.pages).index(places[0]))
            return
        self.saved, self.is_edited = path, False
        self.accept()
