"""Play one step on the devices and record it. Whatever happens, the light goes off first and the data is kept."""

import contextlib
import shutil
from bisect import bisect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError, Image, Port, Readout
from evrig.protocols.control import Control
from evrig.protocols.onset import Onset
from evrig.protocols.step import Step
from evrig.recordings.block_log import SUFFIX
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import FrameSetup, Metadata
from evrig.recordings.recorder import Recorder
from evrig.recordings.rois import Mask

HEALTH_INTERVAL_S = 0.25
SILENCE_S = 3.0  # past its due time, a device that has sent nothing has stalled
SHORTEST_DRAIN_S, LONGEST_DRAIN_S = 0.03, 1.0  # for what is still on its way when the Timeline ends
WATCH_INTERVAL_S = 0.01  # the longest; a real rig is polled more often anyway
SATURATED_SHARE = 1e-4  # a frame's few hot pixels are not saturation
NO_SIGNAL_COUNTS = 30


class DiskFull(EvrigError):
    """The run stops while what it has written can still be sealed."""


def check_disk(folder: Path, needed_bytes: float, reserve_gb: float) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes < needed_bytes + reserve_gb * 1e9:
        raise DiskFull(
            f"the disk has {free_bytes / 1e9:.3g} GB free, and {needed_bytes / 1e9:.3g} GB are needed "
            f"beside the reserve of {reserve_gb:g} GB (disk_reserve_gb)"
        )


def route_light(devices: Devices, port: Port, pattern: Mask | None) -> None:
    """Set the mirror and the projector, while the LED is dark."""
    rig = devices.rig
    if rig.light_path and devices.light_path.selected() != port:
        devices.light_path.select(port)
    if rig.projector:
        devices.projector.show(
            np.ones((rig.projector.height, rig.projector.width), bool) if pattern is None else pattern
        )


class Acquisition:
    def __init__(self, devices: Devices, step: Step, path: Path, control: Control) -> None:
        self._devices = devices
        self._step = step
        self._path = path
        self._control = control
        self._clock = devices.clock
        self._started_s: float | None = None
        self._pulses = self._frames = self._gaps = self._saturated = self._brightest = 0
        self._settling_gaps = 0
        self._onset = Onset()
        self._heard_s = {"event": 0.0, "frame": 0.0}
        self._latest_us: int | None = None
        self._marks: list[dict[str, Any]] = []
        self.lit_s = 0.0  # the most that can have been played of the Timeline
        self.began = False  # light may have been given
        self.paused = False  # it ended at one of the step's breaks

    def run(self, show_progress: Callable[[float], None]) -> Path:
        try:
            self._metadata = self._prepare()
            self._recorder = Recorder(self._path, self._metadata)
        except BaseException:
            self._devices.darken()
            raise
        complete = False
        try:
            try:
                self._play(show_progress)
            finally:
                self.lit_s = self._step.timeline.duration_s  # if it cannot be stopped, it plays on
                self._devices.darken()
                self.lit_s = self._elapsed_s()
            if not self.paused:
                self._drain()
                complete = True
        finally:
            self._stop_cameras()
            noted = {"marks": self._marks, "gaps_while_settling": self._settling_gaps}
            self._recorder.close(
                complete=complete,
                event_gaps=self._gaps,
                problems=self._problems(),
                read_backs=self._metadata.read_backs,
                tags=self._step.tags | {name: value for name, value in noted.items() if value},
            )
        return self._path

    def _prepare(self) -> Metadata:
        devices, step, rig = self._devices, self._step, self._devices.rig
        timeline, events, frames = step.timeline, step.event_setup(rig), None
        steady = step.patterns[0] if len(step.patterns) and not timeline.pattern_times_s else None
        route_light(devices, "events" if step.events else "frames", steady)
        if timeline.pattern_times_s:
            devices.projector.load(step.patterns, timeline)
        if events and events.threshold is not None:
            devices.event_camera.set_threshold(events.threshold)
        if step.frames:
            exposure_s, region = devices.frame_camera.configure(step.frames.exposure_s, step.frames.region)
            camera = rig.need("frame_camera")
            frames = FrameSetup(
                region=region,
                exposure_s=exposure_s,
                um_per_px=rig.frame_um_per_px,
                full_scale=camera.full_scale,
                dark_counts=camera.dark_counts,
            )
        devices.timing.load(timeline)
        return Metadata(
            step=step.name,
            simulated=rig.simulated,
            events=events,
            frames=frames,
            duration_s=timeline.duration_s,
            sync=timeline.sync,
            timeline=timeline.model_dump(mode="json"),
            tags=step.tags,
            read_backs=devices.describe(),
        )

    def _play(self, show_progress: Callable[[float], None]) -> None:
        devices, timeline = self._devices, self._step.timeline
        if self._step.events:
            devices.event_camera.start()
        if self._step.frames:
            devices.frame_camera.arm(timeline.sync.count, timeline.sync_period_s)
        self._control.check()
        self.began = True
        if timeline.led.peak_a:
            devices.light.follow(timeline)
        self._started_s = self._clock.now_s()
        devices.timing.start()
        if timeline.led.peak_a:
            self._metadata.read_backs["light"] = devices.light.describe()
        if self._step.watch:
            self._poll()  # so that what it drives begins with the recording
        checked_s, breaks_passed = -np.inf, 0
        poll_s = min(self._clock.poll_s, WATCH_INTERVAL_S) if self._step.watch else self._clock.poll_s
        while self._elapsed_s() < timeline.duration_s or not devices.timing.is_done():
            self._clock.sleep(min(poll_s, max(timeline.duration_s - self._elapsed_s(), 0.001)))
            self._control.check()
            polled_s = self._elapsed_s()
            self._poll()
            breaks_before, breaks_passed = (
                breaks_passed,
                bisect(self._step.breaks_s, self._elapsed_s() + 1e-9),
            )
            if breaks_passed > breaks_before and self._control.pause.is_set():
                self.paused = True
                return
            if self._elapsed_s() - checked_s >= HEALTH_INTERVAL_S:
                checked_s = self._elapsed_s()
                self._check_health(polled_s)
                show_progress(min(checked_s, timeline.duration_s))

    def _elapsed_s(self) -> float:
        return 0.0 if self._started_s is None else self._clock.now_s() - self._started_s

    def _poll(self) -> None:
        readout = Readout(Events.empty(), Triggers.empty())
        if self._step.events:
            readout = self._devices.event_camera.read()
        try:
            if self._step.watch:  # first, because the recorder may have to wait for the disk
                self._step.watch(self._elapsed_s(), readout)
        finally:
            self._keep(readout)
            self._control.check()  # "all off" may have taken a device from under the watcher
        self._control.show_events(readout.events)
        if self._step.frames:
            self._read_frames()
        while self._control.marks:
            self._marks.append(
                {"text": self._control.marks.pop(0), "time_s": self._elapsed_s(), "t_us": self._latest_us}
            )

    def _read_events(self) -> None:
        self._keep(self._devices.event_camera.read())

    def _keep(self, readout: Readout) -> None:
        self._recorder.add_triggers(readout.triggers)
        self._recorder.add_events(readout.events)
        self._onset.add(readout.events)
        # The light coming on may flood the readout, and no analysis looks there.
        if self._elapsed_s() < self._step.tags.get("settle_s", 0):
            self._settling_gaps += readout.gaps
        else:
            self._gaps += readout.gaps
        self._pulses += int(np.count_nonzero(readout.triggers.rising & (readout.triggers.channel == 0)))
        for arrived in (readout.triggers, readout.events):
            if len(arrived):
                self._heard_s["event"], self._latest_us = self._elapsed_s(), int(arrived.t_us[-1])

    def _read_frames(self) -> None:
        frames = self._devices.frame_camera.read()
        for number, image in frames:
            self._recorder.add_frame(number, image)
            self._judge(image)
        if frames and self._metadata.frames:
            self._frames += len(frames)
            self._heard_s["frame"] = self._elapsed_s()
            self._control.show_frame(frames[-1][1], self._metadata.frames.region)

    def _judge(self, image: Image) -> None:
        assert self._metadata.frames
        brightest, full_scale = int(image.max()), self._metadata.frames.full_scale
        self._brightest = max(self._brightest, brightest)
        if brightest >= full_scale and np.count_nonzero(image >= full_scale) > SATURATED_SHARE * image.size:
            self._saturated += 1

    def _check_health(self, polled_s: float) -> None:
        """As of the last poll's start: time since then may have gone to the disk, and is no device's fault."""
        devices, step = self._devices, self._step
        went_out = bool(step.timeline.led.peak_a) and not step.watch and not devices.light.is_lit()
        self._control.check()  # "all off" also puts the light out
        if went_out:
            raise DeviceError(
                f"the {devices['light'].label} switched itself off; look at its interlock and its heat"
            )
        done = devices.timing.is_done()
        if len(step.patterns):
            devices.projector.describe()
        if not done and polled_s > step.timeline.duration_s * 1.001 + SILENCE_S:
            raise DeviceError(
                f"the {devices['timing'].label} did not finish within {SILENCE_S:g} s of its time"
            )
        for camera, used in (("event", step.events), ("frame", step.frames)):
            if used and polled_s - self._heard_s[camera] > SILENCE_S + 2 * step.timeline.sync_period_s:
                label = devices[f"{camera}_camera"].label
                raise DeviceError(
                    f"the {label} sent nothing for {SILENCE_S:g} s; look at its data and trigger cables"
                )
        log_bytes = self._path.with_suffix(SUFFIX).stat().st_size  # sealing copies it
        check_disk(self._path.parent, log_bytes, devices.rig.limits.disk_reserve_gb)

    def _drain(self) -> None:
        step, count = self._step, self._step.timeline.sync.count
        while (waited_s := self._elapsed_s() - self.lit_s) < LONGEST_DRAIN_S:
            missing = (step.events and self._pulses < count) or (step.frames and self._frames < count)
            if waited_s >= SHORTEST_DRAIN_S - 1e-9 and not missing:
                return
            self._clock.sleep(min(self._clock.poll_s, SHORTEST_DRAIN_S))
            if step.events:
                self._read_events()
            if step.frames:
                self._read_frames()
        if step.frames and not self._frames:
            raise DeviceError(
                f"the {self._devices['frame_camera'].label} sent no frame; look at its trigger cable"
            )

    def _stop_cameras(self) -> None:
        """A camera that has failed must not keep the other's last data from the file."""
        if self._step.frames:
            with contextlib.suppress(EvrigError):
                self._read_frames()
            with contextlib.suppress(EvrigError):
                self._devices.frame_camera.disarm()
        if self._step.events:
            with contextlib.suppress(EvrigError):
                self._read_events()
            with contextlib.suppress(EvrigError):
                self._devices.event_camera.stop()

    def _problems(self) -> tuple[str, ...]:
        problems = [f"{self._saturated} frames are saturated"] if self._saturated else []
        setup = self._metadata.frames
        lit = self._step.timeline.led.peak_a and not self._step.tags.get("auxiliary")
        if setup and self._frames and lit and self._brightest < setup.dark_counts + NO_SIGNAL_COUNTS:
            problems.append("the frames show no light")
        if lit and not len(self._step.patterns) and self._onset.went_unseen(self._step.timeline):
            problems.append("the events show no light")
        return tuple(problems)
