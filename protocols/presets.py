"""Named parameter files: those that ship, and the user's own."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name
from evrig.recordings.parameters import read_toml, unknown


def own_folder(protocol: str) -> Path:
    return data_folder() / "presets" / file_name(Path(protocol).stem.lower())


def presets(protocol: str) -> dict[str, Path]:
    """The user's own win over shipped ones of the same name."""
    shipped = Path(str(files("evrig.resources") / "presets")) / own_folder(protocol).name
    return {
        path.stem: path
        for folder in (shipped, own_folder(protocol))
        for path in sorted(folder.glob("*.toml"))
    }


def load_preset(protocol: str, name: str) -> dict[str, Any]:
    known = {key.lower(): path for key, path in presets(protocol).items()}
    if name.lower() not in known:
        raise BadInput(unknown(f"preset of {protocol}", name, known))
    return read_toml(known[name.lower()])
