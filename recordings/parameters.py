"""The base of every parameter model, and how users' values become one."""

import re
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from evrig.recordings.errors import BadInput, EvrigError, describe

MAX_TOML_BYTES = 16_000_000
Model = TypeVar("Model", bound=BaseModel)
ADVANCED: dict[str, Any] = {"json_schema_extra": {"advanced": True}}  # a form folds such a field away


def used_with(field: str, *choices: str, advanced: bool = False) -> dict[str, Any]:
    """For a Field that has an effect only while another has one of `choices`. Otherwise a form leaves it out."""
    return {"json_schema_extra": {"advanced": advanced, "used_with": [field, *choices]}}


def _existing(path: Path) -> Path:
    if not path.expanduser().exists():
        raise ValueError(f"{path} does not exist")
    return path.expanduser().absolute()


InputFile = Annotated[Path, AfterValidator(_existing)]


class Parameters(BaseModel):
    """Frozen values whose field names carry units. Forms, help and validation all come from the fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_as_typed(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        accepted = {}
        for key, value in values.items():
            name = key if key in cls.model_fields else str(key).strip().lower()
            if name not in cls.model_fields:
                raise ValueError(unknown("parameter", key, cls.model_fields))
            if name in accepted:
                raise ValueError(f"{name} is given twice")
            accepted[name] = _as_meant(name, value, value_type(cls.model_fields[name].annotation))
        return accepted


def _as_meant(name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, bool) and kind in (int, float):
        raise ValueError(f"{name} takes a number, not {str(value).lower()}")
    if get_origin(kind) is Literal and isinstance(value, str | float):  # to TOML, the method inf is a float
        return next((choice for choice in get_args(kind) if str(choice).lower() == str(value).lower()), value)
    if get_origin(kind) is tuple and get_origin(item := value_type(get_args(kind)[0])) is Literal:
        items = value if isinstance(value, list | tuple) else re.findall(r"[^\s,;\[\]]+", str(value))
        return tuple(_as_meant(name, one, item) for one in items)
    of_whole_numbers = get_origin(kind) is tuple and value_type(get_args(kind)[0]) is int
    if of_whole_numbers and isinstance(value, str):  # among fractions, a comma may be a decimal mark
        return tuple(numbers) if isinstance(numbers := parse_value(f"[{value}]"), list) and numbers else value
    if get_origin(kind) is tuple and isinstance(value, int | float):
        return (value,)
    return value


def value_type(annotation: Any) -> Any:
    """A field's type without its constraints and without `| None`."""
    if get_origin(annotation) is Annotated:
        return value_type(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        kinds = [kind for kind in get_args(annotation) if kind is not type(None)]
        return value_type(kinds[0]) if len(kinds) == 1 else annotation
    return annotation


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    import difflib

    known = list(known)
    close = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(known) or 'none'}"
    return f"unknown {what} {name!r}; {hint}"


class BadParameters(BadInput):
    """Refused values. `by_field` lets a form show each message beside its field."""

    def __init__(self, message: str, by_field: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.by_field = dict(by_field or {})


def portable(error: Exception) -> EvrigError:
    """An error that another process can unpickle, whatever a script or a vendor's library raised."""
    if isinstance(error, BadParameters):
        return BadParameters(str(error), error.by_field)
    return (BadInput if isinstance(error, BadInput) else EvrigError)(describe(error))


class Typed(str):
    """Text from a command line. A field that takes text keeps it as it is; for any other it is a TOML value."""

    def value_for(self, field: FieldInfo | None) -> Any:
        kind = value_type(field.annotation) if field else None
        return str(self) if kind in (str, Path) else parse_value(str(self))


def parse(model: type[Model], values: Mapping[str, Any], where: str = "") -> Model:
    """Validate `values`, naming every field that is refused."""
    values = {
        name: value.value_for(model.model_fields.get(name.lower())) if isinstance(value, Typed) else value
        for name, value in values.items()
    }
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise refusal(error, where) from None


def refusal(error: ValidationError, where: str = "") -> BadParameters:
    by_field: dict[str, str] = {}
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "tuple_type":
            message = "Input should be a list such as [1, 2, 3]"
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {fault['input']!r:.60}"
        place = ".".join(part for part in fault["loc"] if isinstance(part, str))
        by_field.setdefault(place, message)
    causes = "; ".join(f"{place}: {text}" if place else text for place, text in by_field.items())
    return BadParameters(f"{where}: {causes}" if where else causes, by_field)


def parse_value(text: str) -> Any:
    """A TOML value, or else the bare string."""
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise BadInput(f"{path} is over {MAX_TOML_BYTES // 10**6} MB, too large for a settings file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid UTF-8 TOML: {error}") from None
