"""A parameter model's fields, as forms and help texts show them."""

import json
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from evrig.recordings.parameters import value_type

# By the end of a field's name; the longer endings come first.
UNITS = {
    "mw_mm2_per_a": "mW/mm² per A", "a_per_v": "A/V", "v": "V", "gb": "GB", "mb": "MB", "ppm": "ppm",
    "uw_mm2": "µW/mm²", "mw_mm2": "mW/mm²", "mj_mm2": "mJ/mm²", "um_per_px": "µm/px", "mm_s": "mm/s", "um_s": "µm/s",
    "per_ms": "per ms", "per_s": "per s", "ms": "ms", "us": "µs", "s": "s", "hz": "Hz", "a": "A", "uw": "µW",
    "um": "µm", "nm": "nm", "mm": "mm", "px": "px", "deg": "°",
}  # fmt: skip
SPELLINGS = {"roi": "ROI", "rois": "ROIs", "led": "LED", "daq": "DAQ", "url": "URL"}
BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}


@dataclass(frozen=True)
class FieldView:
    name: str
    title: str
    unit: str
    help: str
    kind: Any
    choices: tuple[Any, ...]
    default: Any
    required: bool
    advanced: bool
    used_with: tuple[str, ...]  # another field's name, then those of its choices with which this one counts

    @property
    def default_text(self) -> str:
        return "" if self.default in (None, "") else as_toml(self.default)


def as_toml(value: Any) -> str:
    value = to_jsonable_python(value)
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(
                f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items() if item is not None
            )
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def describe_fields(model: type[BaseModel]) -> list[FieldView]:
    return [_describe(name, field) for name, field in model.model_fields.items()]


def _describe(name: str, field: FieldInfo) -> FieldView:
    ending = next((ending for ending in UNITS if f"_{name}".endswith(f"_{ending}")), "")
    words = (
        name.removesuffix(ending).replace("_", " ").strip() if ending else name.replace("_", " ")
    ) or "pixel size"
    kind = value_type(field.annotation)
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    limits = [
        f"{word} {getattr(rule, key):.10g}"
        for key, word in BOUNDS.items()
        for rule in field.metadata
        if getattr(rule, key, None) is not None
    ]
    allowed = " | ".join(map(str, choices)) or ", ".join(limits)
    extra: Any = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    return FieldView(
        name=name,
        title=field.title
        or " ".join(SPELLINGS.get(word.lower(), word) for word in words.capitalize().split()),
        unit=UNITS.get(ending, ""),
        help=" ".join(filter(None, [field.description, f"({allowed})" if allowed else ""])),
        kind=kind,
        choices=choices,
        default=None if field.is_required() else field.get_default(call_default_factory=True),
        required=field.is_required(),
        advanced=bool(extra.get("advanced")),
        used_with=tuple(extra.get("used_with", ())),
    )


def toml_text(values: dict[str, Any]) -> str:
    return "".join(f"{name} = {as_toml(value)}\n" for name, value in values.items() if value is not None)
