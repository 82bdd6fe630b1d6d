"""A field's value as the text that a form shows, and back."""

import re
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic_core import to_jsonable_python

from evrig.app.fields import FieldView, as_toml
from evrig.recordings.parameters import parse_value, value_type


def written(value: Any) -> str:
    value = to_jsonable_python(value)
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return ", ".join(as_toml(item) if isinstance(item, str) else _nested(item) for item in value)
    return as_toml(value).removesuffix(".0")


def _nested(value: Any) -> str:
    return f"[{written(value)}]" if isinstance(value, list) else written(value)


def read(text: str, field: FieldView) -> Any:
    if field.kind is str or text in field.choices:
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
