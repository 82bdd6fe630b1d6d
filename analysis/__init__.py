"""Analyse a run or a file, and what an analysis needs (docs/analyses.md)."""

from evrig.analysis.engine import analyze
from evrig.analysis.figures import Outline, Picture, Plot, Series
from evrig.analysis.result import Result
from evrig.analysis.storage import StoredResult

__all__ = ["Outline", "Picture", "Plot", "Result", "Series", "StoredResult", "analyze"]
