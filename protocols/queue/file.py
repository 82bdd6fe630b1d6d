"""A queue, as the user writes it."""

import math
import os
from collections.abc import Mapping
from datetime import datetime, time
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from evrig.protocols.catalog import is_script
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import ADVANCED, Parameters, parse, read_toml

MOST_RUNS = 5000
LONGEST_WAIT_S = 14 * 86_400


class Entry(Parameters):
    """A `[[run]]` table. Keys that are not its own are the protocol's."""

    protocol: str
    params: dict[str, Any] = {}
    name: str = Field("", max_length=200, description="For its folder and the morning page")
    grid: dict[str, list[Any]] = Field({}, description="A run for each combination: {threshold = [2, 5]}")
    times: int = Field(1, ge=1, le=MOST_RUNS, description="How often all of it is run")
    wait_s: float = Field(0, ge=0, le=LONGEST_WAIT_S, description="In darkness, before each of its runs")
    start_at: time | datetime | None = Field(None, description="Not before this time, such as 02:30")
    again_every: int = Field(0, ge=0, description="Makes it a reference, repeated after this many later runs")
    shuffle_seed: int | None = Field(None, ge=0, description="Empty to keep the grid's order", **ADVANCED)

    @model_validator(mode="before")
    @classmethod
    def _gather_params(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        own = {key.strip().lower(): value for key, value in values.items()}
        rest = {key: own.pop(key) for key in list(own) if key not in cls.model_fields}
        if len(own) + len(rest) < len(values):
            raise ValueError("a key is given twice")
        params = own.get("params", {})
        if not isinstance(params, Mapping):
            return values
        if twice := rest.keys() & {key.lower() for key in params}:
            raise ValueError(f"{min(twice)} is given twice")
        return own | {"params": {**params, **rest}}

    @field_validator("start_at", mode="before")
    @classmethod
    def _as_a_clock_shows_it(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            raise ValueError('write it as "02:30", or with its date')
        return f"0{value}" if isinstance(value, str) and value[1:2] == ":" else value

    @model_validator(mode="after")
    def _grid_makes_sense(self) -> Self:
        for name, values in self.grid.items():
            if not values or name.lower() in map(str.lower, self.params):
                raise ValueError(
                    f"{name} is in the grid and has a value too" if values else f"{name} is empty"
                )
        if self.count > MOST_RUNS:
            raise ValueError(f"it has {self.count} runs; a queue holds {MOST_RUNS}")
        if self.again_every and self.count > 1:
            raise ValueError("a reference is one run, without a grid or times")
        return self

    @property
    def count(self) -> int:
        return self.times * math.prod(map(len, self.grid.values()))

    def points(self) -> list[dict[str, Any]]:
        """The grid's values for each run. If it is shuffled, each time has an order of its own."""
        grid = [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]
        random = Random(self.shuffle_seed)
        orders = [
            grid if self.shuffle_seed is None else random.sample(grid, len(grid)) for _ in range(self.times)
        ]
        return [point for order in orders for point in order]


class QueueFile(Parameters):
    run: tuple[Entry, ...] = Field(min_length=1)
    sample: str = Field("", description="For each run that names none")
    on_failure: Literal["continue", "stop"] = Field(
        "continue", description="When a run has used up its retries"
    )
    max_dose_mj_mm2: PositiveFloat | None = Field(
        None, description="For each sample; empty for the rig's limit"
    )
    max_drift: PositiveFloat = Field(0.2, description="Of a reference, as a fraction", **ADVANCED)
    stall_s: float = Field(
        600, ge=1, description="A run that shows no progress for this long is killed", **ADVANCED
    )
    notify_command: tuple[str, ...] = Field((), description="A program and its arguments", **ADVANCED)
    notify_url: str = Field("", pattern=r"^(https?://\S+)?$", description="Gets a POST with JSON", **ADVANCED)


def read_queue(path: Path | str) -> QueueFile:
    """Scripts and other files are looked for beside it first."""
    path = Path(path).absolute()
    values = {key.lower(): value for key, value in read_toml(path).items()}
    tables = values.get("run")
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise BadInput(f'{path} needs a [[run]] table for each run, with a line such as protocol = "record"')
    entries = [parse(Entry, table, f"{path}, run {number}") for number, table in enumerate(tables, 1)]
    return parse(QueueFile, values | {"run": [_anchored(entry, path.parent) for entry in entries]}, str(path))


def _anchored(entry: Entry, folder: Path) -> Entry:
    def found(name: str, value: Any) -> Any:
        is_name = isinstance(value, str) and name.lower() not in ("sample", "notes") and Path(value).suffix
        return str(folder / value) if is_name and os.path.isfile(folder / value) else value  # noqa: PTH113

    return entry.model_copy(
        update={
            "protocol": found("", entry.protocol) if is_script(entry.protocol) else entry.protocol,
            "params": {name: found(name, value) for name, value in entry.params.items()},
            "grid": {name: [found(name, value) for value in values] for name, values in entry.grid.items()},
        }
    )
