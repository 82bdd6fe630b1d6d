"""A form made from a parameter model. Numbers are typed as text, so every value stays exactly as it was given."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QFormLayout, QLineEdit, QToolButton, QWidget

from evrig.app.fields import FieldView, as_toml, describe_fields
from evrig.app.window.widgets import Choice, Message, as_text, column, label, row
from evrig.recordings.parameters import BadParameters, parse_value, value_type


class Form(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.editors: dict[str, Any] = {}
        self._fields: dict[str, FieldView] = {}
        self._errors: dict[str, Message] = {}
        self._body = QWidget()
        self._layout = column(self._body, into=self, margin=0)
        self._rows = QFormLayout(self._body)
        self._advanced_rows: list[int] = []

    def set_model(
        self,
        model: type[BaseModel],
        without: Collection[str] = (),
        choices: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`choices` are offered for fields that take any text."""
        self._body.hide()
        self._body.deleteLater()
        self._body = QWidget()
        self._layout.addWidget(self._body)
        self._rows = QFormLayout(self._body)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(4)
        self._fields = {field.name: field for field in describe_fields(model) if field.name not in without}
        self.editors, self._errors, self._advanced_rows = {}, {}, []
        self.more = QCheckBox("Advanced")
        self.more.toggled.connect(self._fold)
        for field in sorted(self._fields.values(), key=lambda field: field.advanced):
            if field.advanced:
                if not self._advanced_rows:
                    self._rows.addRow(self.more)
                self._advanced_rows.append(self._rows.rowCount())
            self._add(field, (choices or {}).get(field.name, field.choices))
        self.set_values({})

    def _add(self, field: FieldView, choices: Sequence[Any]) -> None:
        editor: Any
        if choices:
            editor = Choice(["", *map(str, choices)][field.default not in (None, "") :])
            editor.activated.connect(lambda: self.changed.emit())
        elif field.kind is bool:
            editor = QCheckBox()
            editor.clicked.connect(lambda: self.changed.emit())
        else:
            editor = QLineEdit()
            editor.setMaxLength(2**20)
            editor.setPlaceholderText(
                "required" if field.required else "automatic" * (field.kind in (int, float))
            )
            editor.textEdited.connect(lambda: self.changed.emit())
        beside: list[Any] = [label(field.unit, "faint")] if field.unit else []
        if field.kind is Path:
            beside.append(browse := QToolButton())
            browse.setText("…")
            browse.clicked.connect(lambda: self._browse(editor))
        title = label(field.title)
        for widget in (title, editor):
            widget.setToolTip(f"<b>{field.name}</b> {as_text(field.help)}")
            widget.setStatusTip(f"{field.name}: {field.help}")
        editor.setObjectName(field.name)
        self.editors[field.name], self._errors[field.name] = editor, Message()
        entry = row((editor, 1), *beside)
        entry.setSpacing(4)
        self._rows.addRow(title, column(entry, self._errors[field.name]))

    def _browse(self, editor: QLineEdit) -> None:
        if path := QFileDialog.getOpenFileName(self, dir=editor.text())[0]:
            editor.setText(path)
            self.changed.emit()

    def _fold(self, shown: bool) -> None:
        for number in self._advanced_rows:
            self._rows.setRowVisible(number, shown)
        for message in self._errors.values():
            message.say(message.text())

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Every other field goes back to its default."""
        values = {name.lower(): value for name, value in values.items()}
        for name, field in self._fields.items():
            self.set_value(name, values.get(name.lower(), field.default))
        self.show_errors({})
        self.more.setChecked(any(self._fields[name].advanced for name in self._changed(lambda *_: None)))
        self._fold(self.more.isChecked())

    def set_value(self, name: str, value: Any) -> None:
        editor = self.editors[name]
        if isinstance(editor, QCheckBox):
            editor.setChecked(bool(value))
        elif isinstance(editor, Choice):
            editor.choose(_written(value))
        else:
            editor.setText(_written(value))

    def values(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        faults: dict[str, str] = {}
        values = self._changed(faults.__setitem__)
        if faults:
            raise BadParameters("; ".join(f"{name}: {text}" for name, text in faults.items()), faults)
        return values

    def _changed(self, refuse: Callable[[str, str], None]) -> dict[str, Any]:
        values = {}
        for name, editor in self.editors.items():
            field = self._fields[name]
            try:
                if isinstance(editor, QCheckBox):
                    value = editor.isChecked()
                else:
                    value = _read(
                        editor.currentText() if isinstance(editor, Choice) else editor.text(), field
                    )
            except ValueError as error:
                refuse(name, str(error))
                continue
            if value != to_jsonable_python(field.default):
                values[name] = value
        return values

    def show_errors(self, by_field: Mapping[str, str]) -> bool:
        """Whether any belongs to this form."""
        by_name = {place.partition(".")[0]: text for place, text in by_field.items()}
        for name, message in self._errors.items():
            message.say(by_name.get(name, ""))
            if name in by_name and self._fields[name].advanced:
                self.more.setChecked(True)
        return bool(by_name.keys() & self._errors.keys())


def _written(value: Any) -> str:
    value = to_jsonable_python(value)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return ", ".join(as_toml(item) if isinstance(item, str) else _nested(item) for item in value)
    return as_toml(value).removesuffix(".0")


def _nested(value: Any) -> str:
    return f"[{_written(value)}]" if isinstance(value, list) else _written(value)


def _read(text: str, field: FieldView) -> Any:
    if field.kind is str:
        return text
    text = text.strip()
    if get_origin(field.kind) in (tuple, list) and (text or field.default is not None):
        if value_type(get_args(field.kind)[0]) is float and re.search(r"(?<![\d.])0,\d", text):
            raise ValueError("write decimals with a point, and put a space after each comma")
        listed = parse_value(f"[{text}]")
        if isinstance(listed, list):
            whole = len(listed) == 1 and isinstance(listed[0], list)
            return listed[0] if whole and get_origin(value_type(get_args(field.kind)[0])) is None else listed
        return re.split(r"[;\s]+|,\s*", text.strip("[]").replace(", ", " "))
    if not text:
        return field.default if field.default == "" else None
    return text if field.kind is Path else parse_value(text)
