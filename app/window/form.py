"""A form made from a parameter model. Numbers are typed as text, so every value stays exactly as it was given."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QFormLayout, QLabel, QLineEdit, QToolButton, QWidget

from evrig.app.fields import FieldView, describe_fields
from evrig.app.window.field_text import read, written
from evrig.app.window.widgets import Choice, Message, as_text, column, label, row
from evrig.recordings.parameters import BadParameters, parse


class Form(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._model: type[BaseModel] = BaseModel
        self.editors: dict[str, Any] = {}
        self._fields: dict[str, FieldView] = {}
        self._errors: dict[str, Message] = {}
        self._body = QWidget()
        self._layout = column(self._body, into=self, margin=0)
        self._rows = QFormLayout(self._body)
        self._titles: dict[str, QLabel] = {}
        self._helps: dict[str, Message] = {}
        self._given: dict[str, str] = {}
        self.changed.connect(self._show_rows)

    def set_model(
        self,
        model: type[BaseModel],
        without: Collection[str] = (),
        choices: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`choices` are offered for fields that take any text."""
        self._model = model
        self._body.hide()
        self._body.deleteLater()
        self._body = QWidget()
        self._layout.addWidget(self._body)
        self._rows = QFormLayout(self._body)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(4)
        self._fields = {field.name: field for field in describe_fields(model) if field.name not in without}
        self.editors, self._errors, self._titles, self._helps = {}, {}, {}, {}
        self.more = QCheckBox("Advanced")
        self.more.toggled.connect(self._show_rows)
        for field in sorted(self._fields.values(), key=lambda field: field.advanced):
            if field.advanced and self.more.parent() is None:
                self._rows.addRow(self.more)
            self._add(field, (choices or {}).get(field.name, field.choices))
        self.set_values({})

    def _add(self, field: FieldView, choices: Sequence[Any]) -> None:
        editor: Any
        if choices:
            editor = Choice(["", *map(str, choices)][field.default not in (None, "") :])
            editor.empty_text = "automatic"
            editor.activated.connect(lambda: self._explain(field.name))
            editor.activated.connect(lambda: self.changed.emit())
        elif field.kind is bool:
            editor = QCheckBox()
            editor.clicked.connect(lambda: self.changed.emit())
        else:
            editor = QLineEdit()
            editor.setMaxLength(2**20)
            editor.installEventFilter(self)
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
        editor.setObjectName(field.name)
        self.editors[field.name], self._errors[field.name] = editor, Message()
        self._titles[field.name], self._helps[field.name] = title, Message("faint")
        entry = row((editor, 1), *beside)
        entry.setSpacing(4)
        self._rows.addRow(title, column(entry, self._errors[field.name], self._helps[field.name]))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusIn:
            self._explain(watched.objectName())
        return False

    def _explain(self, name: str) -> None:
        """Help stays until the next field's takes its place, so that nothing moves under a click on a button."""
        for other, message in self._helps.items():
            message.say(self._fields[other].help * (other == name))

    def _browse(self, editor: QLineEdit) -> None:
        if path := QFileDialog.getOpenFileName(self, dir=editor.text())[0]:
            editor.setText(path)
            self.changed.emit()

    def _show_rows(self) -> None:
        """A field without effect is left out, unless it holds a value. An edited one has a bold title."""
        for name, field in self._fields.items():
            title, text = self._titles[name], self._text(name)
            other, *choices = field.used_with or ("",)
            counts = other not in self.editors or self._text(other) in choices
            shown = (counts or text != written(field.default)) and (
                self.more.isChecked() or not field.advanced
            )
            if shown != self._rows.isRowVisible(title):
                self._rows.setRowVisible(title, shown)
                for message in (self._errors[name], self._helps[name]):
                    message.say(message.text() * shown)
            font = title.font()
            font.setBold(text != self._given.get(name, text))
            title.setFont(font)

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Every other field goes back to its default."""
        values = {name.lower(): value for name, value in values.items()}
        for name, field in self._fields.items():
            self._write(name, values.get(name.lower(), field.default))
        self.show_errors({})
        self.more.setChecked(any(self._fields[name].advanced for name in self._changed(lambda *_: None)))
        self._given = {name: self._text(name) for name in self.editors}
        self._explain("")
        self._show_rows()

    def set_value(self, name: str, value: Any) -> None:
        self._write(name, value)
        self._show_rows()

    def _write(self, name: str, value: Any) -> None:
        editor = self.editors[name]
        if isinstance(editor, QCheckBox):
            editor.setChecked(bool(value))
        elif isinstance(editor, Choice):
            editor.choose(written(value))
        else:
            editor.setText(written(value))
            editor.setCursorPosition(0)

    def _text(self, name: str) -> str:
        editor = self.editors[name]
        if isinstance(editor, QCheckBox):
            return written(editor.isChecked())
        return str(editor.currentText() if isinstance(editor, Choice) else editor.text())

    def values(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        faults: dict[str, str] = {}
        values = self._changed(faults.__setitem__)
        if faults:
            raise BadParameters("; ".join(f"{name}: {text}" for name, text in faults.items()), faults)
        return values

    def checked_values(self, error: Message) -> dict[str, Any] | None:
        """None if the model refuses them. The causes then stand beside their fields, or else in `error`."""
        try:
            parse(self._model, values := self.values())
        except BadParameters as refusal:
            error.say("" if self.show_errors(refusal.by_field) else refusal)
            return None
        self.show_errors({})
        error.say()
        return values

    def _changed(self, refuse: Callable[[str, str], None]) -> dict[str, Any]:
        values = {}
        for name, field in self._fields.items():
            try:
                value = read(self._text(name), field)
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
