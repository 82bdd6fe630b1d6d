"""One recording, as a protocol asks for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evrig.instruments.interfaces import Readout
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import EventSetup, FrameSetup, Metadata, Region
from evrig.recordings.rois import Mask

Watcher = Callable[[float, Readout], None]  # given the seconds since the start, and what has just been read


@dataclass(frozen=True)
class Frames:
    """A frame at each sync pulse. No region means the whole sensor."""

    exposure_s: float
    region: Region | None = None

    def region_on(self, rig: RigFile) -> Region:
        camera = rig.need("frame_camera")
        sensor = Region(0, 0, camera.width, camera.height)
        if self.region and (self.region.within(sensor) != self.region or min(self.region[2:]) < 1):
            raise BadInput(
                f"{self.region} is not within the frame camera's {camera.width} x {camera.height} pixels"
            )
        if not self.exposure_s >= camera.min_exposure_s:
            raise BadInput(
                f"an exposure of {self.exposure_s:g} s is under the shortest, {camera.min_exposure_s:g} s"
            )
        return self.region or sensor

    def setup(self, rig: RigFile) -> FrameSetup:
        camera = rig.need("frame_camera")
        return FrameSetup(
            region=self.region or Region(0, 0, camera.width, camera.height),
            exposure_s=self.exposure_s,
            um_per_px=rig.frame_um_per_px,
            full_scale=camera.full_scale,
            dark_counts=camera.dark_counts,
        )


def check_pattern(rig: RigFile, pattern: Mask) -> None:
    projector = rig.need("projector")
    if pattern.shape != (projector.height, projector.width):
        raise BadInput(f"a pattern has the shape {pattern.shape}, not {projector.height, projector.width}")


@dataclass(frozen=True)
class Step:
    name: str
    timeline: Timeline
    events: bool
    frames: Frames | None
    threshold: int | None
    patterns: Sequence[Mask]
    tags: dict[str, Any]
    repeatable: bool
    watch: Watcher | None
    breaks_s: Sequence[float] = ()

    def check(self, rig: RigFile) -> None:
        if not isinstance(self.timeline, Timeline) or not isinstance(self.frames, Frames | None):
            raise BadInput(
                "it takes a Timeline(duration_s=..., led=...), and for frames a Frames(exposure_s=...)"
            )
        rig.need("timing")
        if self.timeline.led.peak_a:
            rig.need("light")
        rig.check(self.timeline)
        if not self.events and not self.frames:
            raise BadInput("it records neither events nor frames")
        if self.events and self.frames and rig.light_path:
            raise BadInput("a flip mirror lights one camera at a time; record events or frames")
        self._event_setup(rig)
        if self.frames:
            rows = self.frames.region_on(rig).height
            longest_s = rig.need("frame_camera").longest_exposure_s(self.timeline.sync_period_s, rows)
            if self.frames.exposure_s > longest_s + 1e-9:
                raise BadInput(
                    f"an exposure of {self.frames.exposure_s * 1e3:g} ms and the readout of {rows} rows do not fit in "
                    f"{self.timeline.sync_period_s * 1e3:g} ms; shorten the exposure, lower the frame rate or crop"
                )
        times = len(self.timeline.pattern_times_s)
        if len(self.patterns) != times and (times or len(self.patterns) > 1):
            raise BadInput(f"it has {len(self.patterns)} patterns for {times} pattern times")
        for pattern in self.patterns:
            check_pattern(rig, pattern)

    def metadata(self, rig: RigFile) -> Metadata:
        """What is known of its recording without any device."""
        return Metadata(
            step=self.name,
            simulated=rig.simulated,
            events=self._event_setup(rig),
            frames=self.frames.setup(rig) if self.frames else None,
            duration_s=self.timeline.duration_s,
            sync=self.timeline.sync,
            tags=self.tags,
        )

    def _event_setup(self, rig: RigFile) -> EventSetup | None:
        if not self.events:
            return None
        camera = rig.need("event_camera")
        threshold = camera.threshold if self.threshold is None else self.threshold
        camera.check_threshold(threshold)
        return EventSetup(
            width=camera.width,
            height=camera.height,
            um_per_px=rig.event_um_per_px,
            threshold=threshold,
            nominal_contrast=camera.nominal_contrast(threshold),
        )

    def frame_bytes(self, rig: RigFile) -> int:
        """Before compression."""
        if not self.frames:
            return 0
        region = self.frames.region_on(rig)
        return 2 * region.width * region.height * self.timeline.sync.count
