"""A result as files (docs/format.md), and back."""

import dataclasses
import json
import math
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from evrig.analysis.figures import Figure, Outline, Picture, Plot, Series
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.files import now
from evrig.recordings.metadata import FORMAT_VERSION, FormatVersion, Stored
from evrig.recordings.parameters import refusal

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Summary(Stored):
    """The content of summary.json."""

    format_version: FormatVersion = FORMAT_VERSION
    analysis: str
    source: str
    sample: str = ""
    simulated: bool
    made: datetime = Field(default_factory=now)
    software_version: str = Field(default_factory=lambda: version("evrig"))
    fingerprint: str  # of the source, the parameters and the software: equal means up to date
    parameters: dict[str, Any]
    numbers: dict[str, Any] = {}
    notes: list[str] = []
    parts: list[str] = []  # folders that hold one recording's result each


class StoredResult:
    """A result folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            self.summary = Summary.model_validate_json((self.path / "summary.json").read_bytes())
        except OSError:
            raise BadInput(f"{path} holds no result of an evrig analysis") from None
        except ValidationError as error:
            raise refusal(error, f"{path} holds no result that this evrig can read") from None

    @property
    def numbers(self) -> dict[str, Any]:
        return self.summary.numbers

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def table_names(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob("*.csv"))

    def table(self, name: str) -> Any:
        import pandas as pd

        return pd.read_csv(self.path / f"{name}.csv", encoding="utf-8")

    def image(self, name: str) -> Any:
        import tifffile

        return tifffile.imread(self.path / f"{name}.tif")

    def figures(self) -> list[Figure]:
        kinds = {kind.__name__: kind for kind in (Plot, Picture, Series, Outline)}
        with np.load(self.path / "figures.npz") as arrays:

            def revive(values: dict[str, Any]) -> Any:
                return arrays[values["array"]] if "array" in values else kinds[values.pop("kind")](**values)

            return json.loads(str(arrays["figures"]), object_hook=revive)


def plain(value: Any) -> Any:
    """As JSON holds it. What is not a finite number becomes null."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def single_values(numbers: dict[str, Any]) -> dict[str, Any]:
    """Those that fit a table's cell."""
    return {name: value for name, value in numbers.items() if not isinstance(value, list | dict)}


def write_table(table: Any, path: Path) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe."""
    import pandas as pd

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value

    frame = pd.DataFrame(table).rename(columns=as_text)
    texts = {
        name: frame[name].map(as_text) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])
    }
    frame.assign(**texts).to_csv(
        path, index=False, float_format="%.10g", encoding="utf-8", lineterminator="\n"
    )


def write_image(image: Any, path: Path, um_per_px: float | None, simulated: bool) -> None:
    import tifffile

    is_colour = image.dtype == np.uint8 and image.ndim > 2 and image.shape[-1] == 3
    tifffile.imwrite(
        path,
        image.astype(np.float32) if image.dtype == np.float64 else image,
        photometric="rgb" if is_colour else "minisblack",
        resolution=(1e4 / um_per_px, 1e4 / um_per_px) if um_per_px else None,
        resolutionunit="centimeter" if um_per_px else None,
        metadata={"simulated": simulated},
    )


def write_result(result: Result, summary: Summary, folder: Path) -> None:
    from evrig.analysis.report import write_report

    folder.mkdir(parents=True, exist_ok=True)
    for name, table in result.tables.items():
        write_table(table, folder / f"{name}.csv")
    for name, image in result.images.items():
        write_image(image, folder / f"{name}.tif", result.um_per_px, summary.simulated)
    for name, write in result.files.items():
        write(folder / name)
    _write_figures(result.figures, folder / "figures.npz")
    write_report(summary, result.figures, result.tables, folder)
    (folder / "summary.json").write_text(summary.model_dump_json(indent=2), encoding="utf-8")


def _write_figures(figures: list[Figure], path: Path) -> None:
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {"kind": type(value).__name__, **vars(value)}
        if isinstance(value, np.generic):
            return value.item()
        arrays[key := f"array_{len(arrays)}"] = np.asarray(value)
        return {"array": key}

    text = json.dumps(figures, default=encode)
    np.savez(path, figures=text, **arrays)
