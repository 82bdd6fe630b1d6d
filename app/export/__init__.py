"""Export a run, a result or a file to the tools that a lab uses (docs/files.md)."""

from evrig.app.export.convert import convert
from evrig.app.export.options import FORMATS, ExportOptions

__all__ = ["FORMATS", "ExportOptions", "convert"]
