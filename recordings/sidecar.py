"""NAME.json beside an exported NAME.npy or NAME.csv: what a bare table of events has no place for."""

from pathlib import Path

from pydantic import ValidationError

from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata, Stored
from evrig.recordings.parameters import refusal

MAX_BYTES = 200_000_000


class Sidecar(Stored):
    format: str = "evrig events"
    table_bytes: int
    width: int
    height: int
    metadata: Metadata
    triggers: list[tuple[int, int, int]]  # t_us, channel, rising


def sidecar_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.json")


def read_sidecar(table: Path) -> Sidecar | None:
    path = sidecar_path(table)
    if not path.is_file():
        return None
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is over {MAX_BYTES // 10**6} MB; move it away to read the events alone")
    text = path.read_bytes()
    try:
        return Sidecar.model_validate_json(text) if b'"evrig events"' in text[:100] else None
    except ValidationError as error:
        raise refusal(error, f"{path} is damaged") from None
