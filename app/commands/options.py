"""What the commands share: options, values and exit statuses."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from evrig.app.commands.terminal import say

RigOption = Annotated[str, typer.Option("--rig", metavar="RIG", help="A shipped rig's name, or a TOML file.")]
ParamsOption = Annotated[Path | None, typer.Option("--params", metavar="FILE.toml", help="Parameters.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One parameter: a TOML value or a bare string."),
]
ReadOption = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="KEY=VALUE", help="What a file leaves unsaid, such as time_unit=ms."),
]
OutOption = Annotated[Path | None, typer.Option("--out", metavar="FOLDER", help="A new or empty folder.")]
FAILED, BAD_INPUT = 1, 2


@contextmanager
def user_errors() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except SystemExit as end:
        raise SystemExit(FAILED if end.code == 130 else end.code) from None
    except Exception as error:
        from evrig.recordings.errors import BadInput, EvrigError

        if not isinstance(error, EvrigError | OSError):
            raise
        say(f"error: {error}")
        raise SystemExit(BAD_INPUT if isinstance(error, BadInput) else FAILED) from None


def gather_values(
    params: Path | None, settings: list[str] | None, preset: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`--set` wins over the file, and that over the preset. `a.b=1` sets one value of the table `a`."""
    from evrig.recordings.errors import BadInput
    from evrig.recordings.parameters import Typed, parse_value, read_toml

    given = read_toml(params) if params else {}
    values = {
        key: value for key, value in (preset or {}).items() if key.lower() not in map(str.lower, given)
    } | given
    for setting in settings or ():
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise BadInput(f"a setting is KEY=VALUE, not {setting!r}")
        name, _, inner = key.strip().partition(".")
        before = [values.pop(known) for known in list(values) if known.lower() == name.lower()]
        value = parse_value(text.strip())
        if inner:
            table = before[0] if before else {}
            value = (table if isinstance(table, dict) else {"kind": table}) | {inner: value}
        values[name] = value if isinstance(value, str | dict) else Typed(text.strip())
    return values
