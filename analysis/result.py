"""What every analysis returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from evrig.analysis.figures import Figure

Table = Any  # a pandas DataFrame, or a dict of columns


@dataclass
class Result:
    numbers: dict[str, Any] = field(default_factory=dict)  # go into summary.json; names carry units
    tables: dict[str, Table] = field(default_factory=dict)  # NAME.csv
    images: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # NAME.tif
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the reader must know before trusting the rest
    files: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # by name, for what must stream
    um_per_px: float | None = None  # of the images
