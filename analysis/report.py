"""One self-contained HTML page for any result."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evrig.analysis.drawing import save_figure
from evrig.analysis.figures import Figure
from evrig.analysis.pages import render
from evrig.analysis.storage import Summary

MAX_ROWS, MAX_COLUMNS = 80, 14  # a larger table is left to its CSV file


def embedded(figure: Figure, simulated: bool) -> dict[str, Any]:
    png = io.BytesIO()
    save_figure(figure, png, simulated)
    data = base64.b64encode(png.getvalue()).decode()
    return {"title": figure.title, "caption": figure.caption, "wide": figure.wide, "png": data}


def write_report(summary: Summary, figures: list[Figure], tables: Mapping[str, Any], folder: Path) -> None:
    frames = {name: pd.DataFrame(table) for name, table in tables.items()}
    page = render(
        "report.html",
        summary=summary,
        figures=[embedded(figure, summary.simulated) for figure in figures],
        tables={
            name: (list(frame.columns), frame.to_dict("split")["data"])
            for name, frame in frames.items()
            if len(frame) <= MAX_ROWS and len(frame.columns) <= MAX_COLUMNS
        },
        files=sorted(path.name for path in folder.iterdir() if path.is_file() and path.suffix != ".npz"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
