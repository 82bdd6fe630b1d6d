"""Find a protocol: a built-in one by name, or a user's script by its path."""

import hashlib
import inspect
import sys
import traceback
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from evrig.recordings.errors import BadInput, describe
from evrig.recordings.parameters import Parameters, refusal
from evrig.recordings.registry import Registry

PROTOCOLS = Registry(
    "protocol",
    "evrig.protocols",
    {
        "record": "evrig.protocols.record:record",
        "scan": "evrig.protocols.scan:scan",
        "characterize": "evrig.protocols.characterize:characterize",
        "stimulate": "evrig.protocols.stimulate:stimulate",
        "closed-loop": "evrig.protocols.closed_loop:closed_loop",
        "calibrate-dmd": "evrig.protocols.calibrate_dmd:calibrate_dmd",
        "calibrate-irradiance": "evrig.protocols.calibrate_irradiance:calibrate_irradiance",
        "calibrate-sensor": "evrig.protocols.calibrate_sensor:calibrate_sensor",
        "register-cameras": "evrig.protocols.register_cameras:register_cameras",
    },
)


@dataclass(frozen=True)
class Protocol:
    """`function(rig, params)`. The model may name its `analysis` and its virtual `specimen`."""

    name: str  # a script's is its absolute path
    function: Callable[..., Any]
    model: type[BaseModel]
    source: str

    @property
    def title(self) -> str:
        return Path(self.name).stem

    @property
    def own_file(self) -> str:
        """Of a script or another package's protocol, whose author wants the line of a mistake. Else empty."""
        is_built_in = self.function.__module__.startswith("evrig.protocols.")
        return "" if is_built_in else inspect.getfile(self.function)

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def __call__(self, rig: Any, params: BaseModel) -> None:
        self.function(*(rig, params)[: len(inspect.signature(self.function).parameters)])


def is_script(name: str) -> bool:
    return name.lower().endswith(".py")


def load_protocol(name: str | Path, source: str | None = None) -> Protocol:
    """`source` stands in for a script's file."""
    if not is_script(str(name)):
        function = PROTOCOLS.load(str(name))
        text = inspect.getsource(sys.modules[function.__module__])
        return Protocol(str(name).strip().lower(), function, _checked_model(function), text)
    path = Path(name).absolute()
    try:
        source = path.read_text(encoding="utf-8-sig") if source is None else source
    except (OSError, UnicodeDecodeError) as error:
        raise BadInput(f"cannot read the script {name}: {getattr(error, 'strerror', error)}") from None
    module = types.ModuleType(f"evrig_script_{hashlib.sha256(str(path).encode()).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
        function = _the_function(module, path)
        return Protocol(str(path), function, _checked_model(function), source)
    except (Exception, SystemExit) as error:
        raise BadInput(located(error, str(path))) from None


def located(error: BaseException, script: str) -> str:
    """The error's message, after the script's line if it arose there."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
    if isinstance(error, SyntaxError) and error.filename == script:
        return f"{script}, line {error.lineno}: {error.msg}"
    message = describe(refusal(error, error.title) if isinstance(error, ValidationError) else error)
    return f"{script}, line {lines[-1]}: {message}" if lines else message


def _the_function(module: types.ModuleType, path: Path) -> Callable[..., Any]:
    found = {
        name: function
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
        and not name.startswith("_")
        and list(inspect.signature(function).parameters)[:1] == ["rig"]
    }
    with_model = {name: function for name, function in found.items() if _model(function) is not Parameters}
    named = [found[name] for name in (path.stem.replace("-", "_"), "protocol", "run") if name in found]
    candidates = named[:1] or list((with_model or found).values())
    if len(candidates) != 1:
        raise BadInput(
            f"{path} must hold one function that takes (rig, params), or one named {path.stem}; "
            f"it has {', '.join(found) or 'none'}"
        )
    return candidates[0]


def _checked_model(function: Callable[..., Any]) -> type[BaseModel]:
    model, names = _model(function), list(inspect.signature(function).parameters)
    if len(names) > 1 and model is Parameters:
        raise BadInput(f"the second argument of {function.__name__} needs a pydantic model as its type")
    return model


def _model(function: Callable[..., Any]) -> type[BaseModel]:
    names = list(inspect.signature(function).parameters)
    kind = typing.get_type_hints(function).get(names[1]) if len(names) == 2 else None
    return kind if inspect.isclass(kind) and issubclass(kind, BaseModel) else Parameters
