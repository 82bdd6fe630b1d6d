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
from evrig.recordings.text_tables import LOST, column_name

Column = NDArray[Any]
NAMES = {
    "t": rf"(?:t|ts|times?|time_?stamps?)(?:_(?:in_)?(s|sec|seconds|ms|us|ns|{LOST}s|(?:milli|micro|nano)seconds))?",
    "x": r"xs?(?:_px|_pos|_coord)?|col|column",
    "y": r"ys?(?:_px|_pos|_coord)?|row",
    "p": r"ps?|pol|polarity|polarities|on",
}
UNIT_WORDS = {"sec": "s", "seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
USUAL_ORDERS = ("txyp", "xytp", "xypt", "tpxy", "ptxy")
ENOUGH_TIMES = 20  # to tell a clock's resolution from chance
MOST_REPEATS = 0.002  # of events, at the time and pixel of another


def unit_in(name: str) -> str | None:
    """The unit of time that a name ends with, as `t_us` and `Time (ms)` do."""
    word = column_name(name).rpartition("_")[2]
    return word if word in US_PER_UNIT else UNIT_WORDS.get(word)


def named_places(names: Sequence[str]) -> list[int] | None:
    """Where t, x, y and p are. Of two times, that with the finer unit."""
    places: list[int] = []
    for pattern in NAMES.values():
        found = [place for place, name in enumerate(names) if re.fullmatch(pattern, column_name(name))]
        steps_us = {place: US_PER_UNIT.get(unit_in(names[place]) or "", np.inf) for place in found}
        found = [place for place in found if steps_us[place] == min(steps_us.values())]
        if len(found) != 1:
            return None
        places += found
    return places


def stated_places(columns: str, width: int, path: Path) -> list[int]:
    names = re.split(r"[,;\s]+", columns.strip()) if re.search(r"[,;\s]", columns) else list(columns)
    named = named_places(names)
    if named is None or len(names) != width:
        raise NeedsOption(
            f"columns={columns} must name each of the {width} columns of {path}: t, x, y, p or -"
        )
    return named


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


def likely_unit(path: Path, t: Column, x: Column, y: Column) -> tuple[str, str]:
    """By custom whole times are µs and fractions are seconds. Where the values speak against that, ask."""
    times = np.unique(t[np.abs(t.astype(float)) < 1e19].astype(float))
    if len(times) and times[-1] > 1e17:  # as µs, that would be 3000 years
        unit, doubtful = "ns", False
    elif (times == np.floor(times)).all():
        # A µs clock in ns gives whole thousands. In ms, a pixel often fires twice at one time.
        repeats = len(t) - len(np.unique(t.astype(float) + 1j * (x + MAX_SENSOR_SIDE * y.astype(float))))
        has_ticks = np.gcd.reduce(np.diff(times).astype(np.int64)) >= 10  # then a flood repeats in µs too
        unlike_us = not (times % 1000).any() or (repeats > MOST_REPEATS * len(t) and not has_ticks)
        is_one_flood = len(times) < 3  # it says nothing of the clock
        unit, doubtful = "us", unlike_us and len(t) >= ENOUGH_TIMES and not is_one_flood
    else:
        three_decimals = np.allclose(times * 1e3, np.rint(times * 1e3), rtol=0, atol=1e-5)
        unit, doubtful = "s", three_decimals or (len(times) > 1 and np.median(np.diff(times)) > 0.1)
    if doubtful:
        raise NeedsOption(
            f"{path} does not state the unit of its times ({times[0]:g} to {times[-1]:g} at its start); "
            "give the read option time_unit: s, ms, us or ns"
        )
    return unit, f"it states no time unit; {unit} is taken from the values (read option time_unit)"


def to_events(columns: Sequence[Column], unit: str, path: Path) -> Events:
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
                f"{path}, at time {t[row]:.16g}: {name} is {values[row]:g}, "
                f"not a whole number from {low} to {high}"
            )
    if t.dtype.kind != "f" and unit in ("us", "ns"):
        return Events(t if unit == "us" else (t.astype(np.int64) + 500) // 1000, x, y, p > 0)
    if not np.abs(t.astype(float, copy=False)).max() < 2**61 / US_PER_UNIT[unit]:
        raise BadInput(f"{path} has times that are not finite, or too large for {unit}")
    return Events(np.rint(np.multiply(t, US_PER_UNIT[unit], dtype=float)), x, y, p > 0)
