"""An event camera that plays a file as if it were live. The events do not answer the rig's light."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, model_validator

from evrig.instruments.interfaces import EventCamera, Readout
from evrig.instruments.settings import EventCameraSettings, Site
from evrig.instruments.virtual.bench import Bench, Stretch
from evrig.instruments.virtual.view import VirtualSettings
from evrig.recordings.data import Events, Triggers
from evrig.recordings.readers import open_recording

FIRST_FILE_CHANNEL = 16  # the file's own triggers stay apart from the rig's sync pulses


class ReplaySettings(VirtualSettings, EventCameraSettings):
    file: Path
    loop: bool = False
    contrast: PositiveFloat = 0.13
    pixel_um: PositiveFloat = 9
    threshold: int = 0
    threshold_range: ClassVar[tuple[int, int]] = (0, 0)
    sweep_thresholds: ClassVar[tuple[int, ...]] = (0,)

    @model_validator(mode="before")
    @classmethod
    def _size_of_the_file(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or not isinstance(values.get("file"), str | Path):
            return values
        recording = open_recording(values["file"])
        return {
            **values,
            "file": recording.path.absolute(),
            "width": recording.width,
            "height": recording.height,
        }

    def nominal_contrast(self, threshold: int) -> float:
        return self.contrast

    def open(self, site: Site) -> EventCamera:
        return ReplayCamera(Bench.of(site), self)


class ReplayCamera(EventCamera):
    """The file starts again at each `start` and at the first sync pulse, so a recording holds it whole."""

    def __init__(self, bench: Bench, settings: ReplaySettings) -> None:
        self._bench = bench
        self._settings = settings
        self._recording = open_recording(settings.file)
        self._first_us, stop_us = self._recording.span_us
        self._length_us = stop_us - self._first_us
        self._readouts: list[Readout] = []

    def set_threshold(self, threshold: int) -> None:
        self._settings.check_threshold(threshold)

    def start(self) -> None:
        self.stop()
        with self._bench.up_to_date():
            self._readouts, self._synced = [], False
            self._rewind(round(self._bench.time_s * 1e6))
            self._bench.observers.append(self)

    def read(self) -> Readout:
        with self._bench.up_to_date():
            parts, self._readouts = self._readouts, []
        return Readout(
            Events.join([part.events for part in parts]), Triggers.join([part.triggers for part in parts])
        )

    def stop(self) -> None:
        with self._bench.up_to_date():
            if self in self._bench.observers:
                self._bench.observers.remove(self)

    def describe(self) -> dict[str, Any]:
        return {"model": "replay", "file": str(self._settings.file)}

    def close(self) -> None:
        self.stop()

    def observe(self, stretch: Stretch) -> None:
        start_us, stop_us = round(stretch.start_s * 1e6), round(stretch.stop_s * 1e6)
        edges = np.array(
            [(round(time_s * 1e6), 0, rising) for time_s, rising in stretch.sync_edges], np.int64
        )
        if len(edges) and not self._synced:
            self._synced = True
            self._rewind(int(edges[0, 0]))
        self._readouts.append(Readout(Events.empty(), Triggers(*edges.reshape(-1, 3).T)))
        self._play(start_us, stop_us)
        while self._settings.loop and (end_us := self._first_us + self._shift_us + self._length_us) < stop_us:
            self._rewind(end_us)
            self._play(end_us, stop_us)

    def _rewind(self, now_us: int) -> None:
        self._shift_us = now_us - self._first_us
        self._chunks: Iterator[Events] = self._recording.events()
        self._ahead: Events | None = Events.empty()

    def _play(self, start_us: int, stop_us: int) -> None:
        due = []
        while self._ahead is not None:
            count = int(np.searchsorted(self._ahead.t_us, stop_us - self._shift_us))
            due.append(self._ahead[:count])
            if count < len(self._ahead):
                self._ahead = self._ahead[count:]
                break
            self._ahead = next(self._chunks, None)
        events = Events.join(due)
        edges = self._recording.triggers.between(start_us - self._shift_us, stop_us - self._shift_us)
        self._readouts.append(
            Readout(
                Events(events.t_us + self._shift_us, events.x, events.y, events.on),
                Triggers(edges.t_us + self._shift_us, edges.channel + FIRST_FILE_CHANNEL, edges.rising),
            )
        )
