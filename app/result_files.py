"""Find a source's results, read one for the window, and export its figures. Nothing here imports Qt."""

import csv
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from evrig.analysis.figures import Figure, Picture, Plot, Series, thinned
from evrig.analysis.storage import StoredResult, write_table
from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name
from evrig.recordings.run import Run, read_record


def is_run(path: Path) -> bool:
    return (path / "run.json").exists()


def is_result(path: Path) -> bool:
    return (path / "summary.json").exists()


def results_folder() -> Path:
    """For the results of files, which have no run to lie in."""
    return data_folder() / "results"


class ShownResult(StoredResult):
    """With all that is slow to read or to reckon done beforehand."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.tables = self.table_names()
        try:
            self.drawn = [_ready(figure) for figure in self.figures()]
        except Exception as error:
            raise BadInput(f"the figures in {path} cannot be read: {error}") from None


def _ready(figure: Figure) -> Figure:
    if isinstance(figure, Plot):
        return replace(figure, series=[thinned(series) for series in figure.series])
    if figure.image.ndim != 2:
        return figure
    return replace(figure, image=figure.image.astype(np.float32), limits=figure.levels())


@dataclass(frozen=True)
class Findings:
    source: Path | None  # what can be analysed again
    folders: dict[Path, str]  # its results and their parts, with a name for each
    shown: ShownResult | None
    analysis: str  # that of the result shown, or else the one that the run asks for
    parameters: dict[str, Any]


def look_up(path: Path, wanted: Path | None = None) -> Findings:
    """The results of a run or a file, with the newest read. `path` may also be a result that stands alone."""
    source = None if is_result(path) else path
    results = _results_of(source) if source else [path]
    folders: dict[Path, str] = {}
    for folder in results:
        parts = sorted(summary.parent for summary in folder.glob("*/summary.json"))
        folders |= {folder: folder.name} | {part: f"{folder.name} / {part.name}" for part in parts}
    if wanted or results:
        shown = ShownResult(wanted or results[-1])
        return Findings(source, folders, shown, shown.summary.analysis, shown.summary.parameters)
    if is_run(path) and (record := read_record(path)).analysis:
        return Findings(source, {}, None, record.analysis, record.analysis_parameters)
    return Findings(source, {}, None, "activity", {})


def _results_of(source: Path) -> list[Path]:
    if is_run(source):
        return Run(source, recover=False).results()
    summaries = results_folder().glob(f"{file_name(source.stem)}-*/summary.json")
    folders = [path.parent for path in sorted(summaries, key=lambda path: path.stat().st_mtime_ns)]
    return [folder for folder in folders if StoredResult(folder).summary.source == str(source.absolute())]


def first_rows(path: Path, count: int) -> list[list[str]]:
    """The header, then the rows."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(islice(csv.reader(file), count + 1)) or [[]]


def linked_plot(folder: Path, tables: list[str], column: str) -> Plot:
    """One column from each table that has it, against that table's first."""
    import pandas as pd

    series, x_label = [], ""
    for name in tables:
        path = folder / f"{name}.csv"
        names = first_rows(path, 0)[0] if path.exists() else []
        if column in names:
            table, x_label = pd.read_csv(path, usecols=[names[0], column]), names[0]
            series.append(thinned(Series(table[x_label].to_numpy(), table[column].to_numpy(), name)))
    return Plot(column, x_label.replace("time_s", "time (s)"), column.replace("roi_", "ROI "), series)


def export_figure(folder: Path, place: int, path: Path) -> Path:
    """A picture of a result's figure, or all of its data, as the suffix says."""
    from evrig.analysis.drawing import save_figure

    result = StoredResult(folder)
    figure, simulated = result.figures()[place], result.summary.simulated
    if path.suffix.lower() != ".csv":
        save_figure(figure, path, simulated, path.suffix.lower()[1:], dpi=300)
    elif isinstance(figure, Picture):
        np.savetxt(
            path, figure.image.reshape(len(figure.image), -1), "%.7g", ",", footer="simulated" * simulated
        )
    else:
        names = figure.x_label or "x", figure.y_label or "y", "low", "high"
        rows = [
            {"series": series.label, **dict(zip(names, point, strict=True)), "simulated": simulated}
            for series in figure.series
            for point in np.broadcast(
                *(np.nan if part is None else part for part in (series.x, series.y, series.low, series.high))
            )
        ]
        write_table(rows, path)
    return path
