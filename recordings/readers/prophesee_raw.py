"""Prophesee's RAW files in the EVT3 encoding, through evt3."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import evt3

from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording

MAX_HEADER_BYTES = 65536
BATCH_BYTES = 2**20
SENSOR_SIZES = {"imx636": (1280, 720), "gen4": (1280, 720), "gen3": (640, 480), "genx320": (320, 320)}


class Evt3Recording(Recording):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            lines = re.match(rb"(% [^\n]*\n)*", file.read(MAX_HEADER_BYTES))
        header = lines.group().decode("latin-1").lower() if lines else ""
        # The decoder returns nonsense for any other encoding, and no error.
        encoding = re.search(r"% (?:evt |format evt)(\d)", header)
        if encoding is None:
            raise BadInput(f"{path} is not a Prophesee RAW file: no header names its encoding")
        if encoding[1] != "3":
            raise BadInput(f"{path} is encoded as EVT{encoding[1]}; evrig reads EVT3")
        super().__init__(path, *_sensor_size(header, path))

    def _batches(self) -> Iterator[tuple[Events, Triggers]]:
        try:
            for events, edges in evt3.decode_file_batches_with_triggers(str(self.path), BATCH_BYTES):
                yield Events(events.t, events.x, events.y, events.p), Triggers(edges.timestamp, edges.id, edges.value)
        except (OSError, ValueError) as error:
            raise BadInput(f"{self.path} is damaged or cut short: {error}") from None

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        for events, _ in self._batches():
            if len(events) and events.t_us.min() >= stop_us:
                return
            yield events.in_time_order()

    @cached_property
    def triggers(self) -> Triggers:
        return Triggers.join([triggers for _, triggers in self._batches()])


def _sensor_size(header: str, path: Path) -> tuple[int, int]:
    width, height = (re.search(rf"{side}=(\d+)", header) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    if geometry := re.search(r"% geometry (\d+)x(\d+)", header):
        return int(geometry[1]), int(geometry[2])
    for sensor, size in SENSOR_SIZES.items():
        if sensor in header:
            return size
    raise BadInput(f"the header of {path} names neither the sensor nor its size")
