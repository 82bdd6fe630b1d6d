"""Which columns of a table are time, x, y and polarity, and in what unit its time is."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.read_options import MAX_SENSOR_SIDE, US_PER_UNIT
from evrig.recordings.text_tables import column_name

Column = NDArray[Any]
NAMES = {
    "t": r"(?:t|ts|times?|time_?stamps?)(?:_(?:in_)?(s|sec|seconds|ms|us|ns|(?:milli|micro|nano)seconds))?",
    "x": r"xs?(?:_px|_pos|_coord)?|col|column",
    "y": r"ys?(?:_px|_pos|_coord)?|row",
    "p": r"ps?|pol|polarity|polarities|on",
}
UNIT_WORDS = {"sec": "s", "seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
USUAL_ORDERS = ("txyp", "xytp", "xypt", "tpxy", "ptxy")
ENOUGH_TIMES = 20  # to tell a clock's resolution from chance


def named_places(names: Sequence[str]) -> tuple[list[int], str | None] | None:
    """Where t, x, y and p are, and the unit in the time's name. Of two times, that with the finer unit."""
    places: list[int] = []
    unit = None
    for role, pattern in NAMES.items():
        found = {
            p: match for p, name in enumerate(names) if (match := re.fullmatch(pattern, column_name(name)))
        }
        if role == "t":
            units = {place: UNIT_WORDS.get(match[1], match[1]) for place, match in found.items()}
            finest = sorted(units, key=lambda place: US_PER_UNIT.get(units[place], np.inf))[:1]
            unit = units[finest[0]] if finest else None
            found = {place: match for place, match in found.items() if units[place] == unit}
        if len(found) != 1:
            return None
        places += found
    return places, unit


def stated_places(columns: str, width: int, path: Path) -> list[int]:
    names = re.split(r"[,;\s]+", columns.strip()) if re.search(r"[,;\s]", columns) else list(columns)
    named = named_places(names)
    if named is None or len(names) != width:
        raise NeedsOption(
            f"columns={columns} must name each of the {width} columns of {path}: t, x, y, p or -"
        )
    return named[0]


def likely_places(table: Sequence[Column], path: Path) -> tuple[list[int], str]:
    """The one usual order that the values of a table without names allow, and a note that says so."""
    fits = [
        order
        for order in USUAL_ORDERS
        if len(table) == 4 and _allows(*(table[order.index(r)] for r in NAMES))
    ]
    if len(fits) != 1:
        raise NeedsOption(
            f"{path} does not name its {len(table)} columns, and their values do not settle which are "
            "time, x, y and polarity; give the read option columns, such as columns=t,x,y,p"
        )
    note = f"it names no columns; {','.join(fits[0])} is taken from their values (read option columns)"
    return [fits[0].index(role) for role in NAMES], note


def _allows(t: Column, x: Column, y: Column, p: Column) -> bool:
    t = t.astype(float)
    if len(t) > 1 and (t == t[0]).all():
        return False
    nearly_sorted = len(t) and np.isfinite(t).all() and (np.maximum.accumulate(t) - t).max() <= np.ptp(t) / 10
    return (
        bool(nearly_sorted)
        and _whole(x, 0, MAX_SENSOR_SIDE - 1)
        and _whole(y, 0, MAX_SENSOR_SIDE - 1)
        and _whole(p, -1, 1)
    )


def _whole(values: Column, low: float, high: float) -> bool:
    inside = low <= values.min() and values.max() <= high
    return bool(inside and (values.dtype.kind != "f" or (values == np.floor(values)).all()))


def likely_unit(t: Column, path: Path) -> tuple[str, str]:
    """By custom whole times are µs and fractions are seconds. Where the values speak against that, ask."""
    t = np.unique(t[np.abs(t.astype(float)) < 1e19].astype(float))
    if (t == np.floor(t)).all():
        unit = "ns" if len(t) and t[-1] > 1e17 else "us"  # as µs, that would be 3000 years
    else:
        three_decimals = np.allclose(t * 1e3, np.rint(t * 1e3), rtol=0, atol=1e-5)
        if len(t) >= ENOUGH_TIMES and (three_decimals or np.median(np.diff(t)) > 0.1):
            raise NeedsOption(
                f"{path} does not state the unit of its times ({t[0]:g} to {t[-1]:g} at its start); "
                "give the read option time_unit: s, ms, us or ns"
            )
        unit = "s"
    return unit, f"it states no time unit; {unit} is taken from the values (read option time_unit)"


def to_events(columns: Sequence[Column], unit: str, path: Path, first_row: int = 0) -> Events:
    """From t, x, y and p of any numeric types. A value that would not survive is refused."""
    t, x, y, p = (np.ascontiguousarray(column) for column in columns)
    if not len(t):
        return Events.empty()
    for name, values, low, high in (
        ("x", x, 0, MAX_SENSOR_SIDE - 1),
        ("y", y, 0, MAX_SENSOR_SIDE - 1),
        ("polarity", p, -1, 1),
    ):
        if not _whole(values, low, high):
            row = int(np.argmin((values >= low) & (values <= high) & (values == np.floor(values))))
            raise BadInput(
                f"{path}, event {first_row + row + 1}: {name} is {values[row]}, "
                f"not a whole number from {low} to {high}"
            )
    if t.dtype.kind != "f" and unit in ("us", "ns"):
        return Events(t if unit == "us" else (t.astype(np.int64) + 500) // 1000, x, y, p > 0)
    if not np.abs(t.astype(float, copy=False)).max() < 2**61 / US_PER_UNIT[unit]:
        raise BadInput(
            f"{path} has times after event {first_row} that are not finite, or too large for {unit}"
        )
    return Events(np.rint(np.multiply(t, US_PER_UNIT[unit], dtype=float)), x, y, p > 0)
