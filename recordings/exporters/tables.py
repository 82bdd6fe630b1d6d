"""Events as one bare table, npy or CSV, which any program reads."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numpy.lib import format as npy

from evrig.recordings.recording import Recording
from evrig.recordings.sidecar import Sidecar

RECORD = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")])  # Metavision's and Tonic's names
LONGEST_LINE = 36
COMMA, NEWLINE, MINUS, ZERO = b",\n-0"


def write_npy(recording: Recording, path: Path) -> None:
    header: Any = {"descr": npy.dtype_to_descr(RECORD), "fortran_order": False, "shape": (0,)}
    count = 0
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, header)  # it leaves room for any length
        for events in recording.events():
            file.write(np.rec.fromarrays([events.x, events.y, events.on, events.t_us], dtype=RECORD).data)
            count += len(events)
        file.seek(0)
        npy.write_array_header_1_0(file, header | {"shape": (count,)})


def write_csv(recording: Recording, path: Path) -> None:
    with path.open("wb") as file:
        file.write(b"t_us,x,y,p\n")
        for events in recording.events():
            text = np.empty(len(events) * LONGEST_LINE, np.uint8)
            file.write(text[_print_backwards(text, *events.columns()) :].data)


@njit(cache=True, nogil=True)
def _print_backwards(text: Any, t_us: Any, x: Any, y: Any, on: Any) -> int:
    """Digits come lowest first, so `text` fills from its end. Returns where it starts."""
    at = len(text)
    for row in range(len(t_us) - 1, -1, -1):
        mark = NEWLINE
        for value in (np.int64(on[row]), np.int64(y[row]), np.int64(x[row]), t_us[row]):
            at -= 1
            text[at], mark, rest = mark, COMMA, abs(value)
            while True:
                at -= 1
                text[at], rest = ZERO + rest % 10, rest // 10
                if not rest:
                    break
            if value < 0:
                at -= 1
                text[at] = MINUS
    return at


def write_sidecar(recording: Recording, table: Path, path: Path) -> None:
    sidecar = Sidecar(
        table_bytes=table.stat().st_size,
        width=recording.width,
        height=recording.height,
        metadata=recording.metadata.model_copy(update={"frames": None}),
        triggers=np.column_stack(recording.triggers.columns()).tolist(),
    )
    path.write_text(sidecar.model_dump_json(), encoding="utf-8")
