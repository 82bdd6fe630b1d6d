"""Analyse a run or a file, and what an analysis needs (docs/extending.md)."""

from evrig.analysis.engine import analyze
from evrig.analysis.figures import Outline, Picture, Plot, Series
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.analysis.storage import StoredResult
from evrig.recordings.parameters import Parameters

__all__ = [
    "Outline",
    "Parameters",
    "Picture",
    "Plot",
    "Result",
    "Series",
    "StoredResult",
    "analyze",
    "report_progress",
]
