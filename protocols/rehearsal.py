"""Run a protocol with no devices, to check every step and to sum its time, light and disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import Image, Port
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.protocols.rig import Rig
from evrig.protocols.step import Frames, Step
from evrig.recordings.calibrations import Calibration, Kind
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

MAX_STEPS = 100_000


class NoRecording(Recording):
    """What a step gives in a rehearsal, and when it was cut and may not be repeated."""

    def __init__(self, step: Step, rig: RigFile) -> None:
        metadata = step.metadata(rig).model_copy(update={"complete": False})
        size = (metadata.events.width, metadata.events.height) if metadata.events else (1, 1)
        super().__init__(Path(step.name), *size, metadata)

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        return iter(())


class Rehearsal(Rig):
    rehearsing = True

    def __init__(self, file: RigFile, find_calibration: Callable[[type[Kind]], Kind]) -> None:
        super().__init__(file)
        self._find_calibration = find_calibration
        self.steps: list[str] = []
        self.first_timeline: Timeline | None = None
        self.to_analyse: dict[Any, Metadata] = {}  # the longest recording with each choice of cameras
        self.duration_s = 0.0
        self.event_seconds = 0.0
        self.frame_bytes = 0
        self.largest_frame_bytes = 0
        self.calibrations: dict[str, Calibration] = {}
        self.questions: list[str] = []
        self._port = ""
        self._first_is_auxiliary = False

    @property
    def devices(self) -> Devices:
        raise BadInput(
            "a rehearsal has no devices; use rig.devices inside rig.measure, or check rig.rehearsing"
        )

    def calibration(self, kind: type[Kind]) -> Kind:
        if kind.protocol not in self.calibrations:
            self.calibrations[kind.protocol] = self._find_calibration(kind)  # type: ignore[arg-type]
        return self.calibrations[kind.protocol]  # type: ignore[return-value]

    def store(self, calibration: Calibration) -> None: ...

    def wait(self, seconds: float) -> None:
        if not 0 <= seconds < np.inf:
            raise BadInput(f"cannot wait for {seconds} s")
        self.duration_s += seconds

    def ask(self, question: str) -> str:
        self.questions.append(question)
        return ""

    def select_filter(self, name: str) -> None:
        self.file.need("filter_wheel").check_filter(name)
        self.use("filter_wheel")

    def move_stage(self, x_um: float, y_um: float) -> None:
        self.use("stage")

    def use(self, role: str) -> None:
        if self.file.need(role).manual:
            self.questions.append(f"work the {role.replace('_', ' ')}")

    def note(self, event: str, **details: Any) -> None: ...

    def flag(self, problem: str) -> None: ...

    def spend(self, dose_mj_mm2: float) -> None:
        self.dose_mj_mm2 += dose_mj_mm2  # checked at the end, so that the message gives the whole

    def check_dose(self) -> None:
        super().spend(0)

    def _record(self, step: Step) -> Recording:
        if len(self.steps) >= MAX_STEPS:
            raise BadInput(f"the protocol has more than {MAX_STEPS} steps")
        self._route("events" if step.events else "frames")
        recording, is_auxiliary = NoRecording(step, self.file), bool(step.tags.get("auxiliary"))
        if self.first_timeline is None or self._first_is_auxiliary:
            self.first_timeline, self._first_is_auxiliary = step.timeline, is_auxiliary
        cameras = step.events, step.frames and step.frames.region_on(self.file)
        longest = self.to_analyse.get(cameras)
        if not is_auxiliary and (not longest or step.timeline.duration_s > (longest.duration_s or 0)):
            self.to_analyse[cameras] = recording.metadata
        self.steps.append(step.name)
        self.duration_s += step.timeline.duration_s
        self.event_seconds += step.events * step.timeline.duration_s
        self.frame_bytes += step.frame_bytes(self.file)
        self.largest_frame_bytes = max(self.largest_frame_bytes, step.frame_bytes(self.file))
        self.spend(self.file.dose_mj_mm2(step.timeline.charge_as()))
        return recording

    def _route(self, port: Port) -> None:
        if self.file.light_path and self._port != port:
            self._port = port
            self.use("light_path")

    def _snap(self, current_a: float, frames: Frames, pattern: Mask | None) -> Image:
        self._route("frames")
        self.duration_s += frames.exposure_s
        self.spend(self.file.dose_mj_mm2(current_a * frames.exposure_s))
        region = frames.region_on(self.file)
        return np.zeros((region.height, region.width), np.uint16)

    @contextmanager
    def _lit(self, current_a: float, pattern: Mask | None) -> Iterator[None]:
        self._route("frames")
        since_s, longest_s = self.duration_s, self.file.limits.max_recording_s
        yield
        if current_a and self.duration_s - since_s > longest_s:
            raise BadInput(
                f"steady light would last past the rig's limit of {longest_s:g} s (max_recording_s)"
            )
        self.spend(self.file.dose_mj_mm2(current_a * (self.duration_s - since_s)))
