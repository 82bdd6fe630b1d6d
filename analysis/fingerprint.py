"""All that a result depends on, as one word. A result with the same word is up to date."""

import hashlib
import inspect
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from evrig.analysis.catalog import Analysis
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run


def fingerprint(analysis: Analysis, source: Run | Recording, values: BaseModel) -> str:
    paths = source.recording_paths() if isinstance(source, Run) else [source.path]
    paths += [value for _, value in values if isinstance(value, Path)]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()]
    state = (
        source.status
        if isinstance(source, Run)
        else (source.shape, source.span_us, source.metadata.model_dump_json(), str(source.options))
    )
    code = version("evrig"), _code(Path(__file__)), _code(Path(inspect.getfile(analysis.function)))
    facts = analysis.name, code, values.model_dump(mode="json"), stamps, state
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


@cache  # a process keeps running the code that it first loaded
def _code(module: Path) -> str:
    """With its package, if it has one. A version number misses an edit or a `git pull`."""
    files = sorted(module.parent.rglob("*.py")) if (module.parent / "__init__.py").exists() else [module]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
