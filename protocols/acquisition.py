"""Play one step on the devices and record it. Whatever happens, the light goes off first and the data is kept."""

import contextlib
from bisect import bisect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError, Readout
from evrig.protocols.control import Control
from evrig.protocols.disk import check_disk
from evrig.protocols.gates import Gates
from evrig.protocols.light import Cutoff, route_light
from evrig.protocols.step import Frames, Step
from evrig.recordings.block_log import SUFFIX
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import Metadata
from evrig.recordings.recorder import Recorder

HEALTH_INTERVAL_S = 0.25
SILENCE_S = 3.0  # past its due time, a device that has sent nothing has stalled
SHORTEST_DRAIN_S, LONGEST_DRAIN_S = 0.03, 1.0  # for what is still on its way when the Timeline ends
WATCH_INTERVAL_S = 0.01  # the longest; a real rig is polled more often anyway
SLOWEST_CLOCK = 1.001  # a timing device's second, in the computer's
OVERRUN_S = 0.25  # past the Timeline's end, light that the LED's driver makes by itself is overdue


class Acquisition:
    def __init__(self, devices: Devices, step: Step, path: Path, control: Control) -> None:
        self._devices = devices
        self._step = step
        self._path = path
        self._control = control
        self._clock = devices.clock
        self._started_s: float | None = None
        self._pulses = self._frames = self._gaps = self._settling_gaps = 0
        self._last_frame = -1  # its pulse's number
        self._misplaced = False
        self._heard_s = {"event": 0.0, "frame": 0.0}
        self._latest_us: int | None = None
        self._marks: list[dict[str, Any]] = []
        self.lit_s = 0.0  # the most that can have been played of the Timeline
        self.began = False  # light may have been given
        self.paused = False  # it ended at one of the step's breaks

    def run(self, show_progress: Callable[[float], None]) -> Path:
        try:
            self._metadata = self._prepare()
            self._gates = Gates(self._step, self._metadata.frames)
            self._recorder = Recorder(self._path, self._metadata)
        except BaseException:
            self._devices.darken()
            raise
        complete, cutoff = False, Cutoff(self._end_overdue_light)
        try:
            try:
                self._begin(cutoff)
                self._play(show_progress)
            finally:
                cutoff.disarm()
                self.lit_s = self._step.timeline.duration_s  # if it cannot be stopped, it plays on
                self._devices.darken()
                self.lit_s = self._elapsed_s()
            if not self.paused:
                self._drain()
                complete = True
        finally:
            self._stop_cameras()
            noted = {
                "marks": self._marks,
                "gaps_while_settling": self._settling_gaps,
                "frames_misplaced": self._misplaced,
            }
            self._recorder.close(
                complete=complete,
                event_gaps=self._gaps,
                problems=self._gates.problems() + ("its frames may be placed early",) * self._misplaced,
                read_backs=self._metadata.read_backs,
                tags=self._step.tags | {name: value for name, value in noted.items() if value},
            )
        return self._path

    def _prepare(self) -> Metadata:
        devices, step, timeline = self._devices, self._step, self._step.timeline
        metadata, frames = step.metadata(devices.rig), None
        steady = step.patterns[0] if len(step.patterns) and not timeline.pattern_times_s else None
        route_light(devices, "events" if step.events else "frames", steady)
        if timeline.pattern_times_s:
            devices.projector.load(step.patterns, timeline)
        if metadata.events and metadata.events.threshold is not None:
            devices.event_camera.set_threshold(metadata.events.threshold)
        if step.frames:
            granted = devices.frame_camera.configure(step.frames.exposure_s, step.frames.region)
            frames = Frames(*granted).setup(devices.rig)
        devices.timing.load(timeline)
        played = {"frames": frames, "timeline": timeline.model_dump(mode="json")}
        return metadata.model_copy(update=played | {"read_backs": devices.describe()})

    def _begin(self, cutoff: Cutoff) -> None:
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
            cutoff.arm(timeline.duration_s * SLOWEST_CLOCK + 2 * OVERRUN_S)
            self._metadata.read_backs["light"] = devices.light.describe()

    def _play(self, show_progress: Callable[[float], None]) -> None:
        step, duration_s = self._step, self._step.timeline.duration_s
        checked_s, breaks_passed, poll_s = -np.inf, 0, self._clock.poll_s
        if step.watch:
            poll_s = min(poll_s, WATCH_INTERVAL_S)
            self._poll()  # so that what it drives begins with the recording
        while self._elapsed_s() < duration_s or not self._devices.timing.is_done():
            self._clock.sleep(min(poll_s, max(duration_s - self._elapsed_s(), 0.001)))
            self._control.check()
            polled_s = self._elapsed_s()
            self._poll()
            breaks_before, breaks_passed = breaks_passed, bisect(step.breaks_s, self._elapsed_s() + 1e-9)
            if breaks_passed > breaks_before and self._control.pause.is_set():
                self.paused = True
                return
            if self._elapsed_s() - checked_s >= HEALTH_INTERVAL_S:
                checked_s = self._elapsed_s()
                self._check_health(polled_s)
                show_progress(min(checked_s, duration_s))

    def _elapsed_s(self) -> float:
        return 0.0 if self._started_s is None else self._clock.now_s() - self._started_s

    def _light_is_overdue(self) -> bool:
        """By the rig's clock, which on a virtual rig may be slower than the cutoff's."""
        return self._elapsed_s() > self._step.timeline.duration_s + OVERRUN_S

    def _end_overdue_light(self) -> None:
        if self._light_is_overdue():
            self._devices.light.darken()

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
        self._gates.add_events(readout.events)
        # The light coming on may flood the readout, which is why a protocol waits.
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
            self._gates.add_frame(image)
        if frames and self._metadata.frames:
            self._frames, self._last_frame = self._frames + len(frames), frames[-1][0]
            self._heard_s["frame"] = self._elapsed_s()
            self._control.show_frame(frames[-1][1], self._metadata.frames.region)

    def _check_health(self, polled_s: float) -> None:
        """As of the last poll's start: time since then may have gone to the disk, and is no device's fault."""
        devices, step = self._devices, self._step
        went_out = bool(step.timeline.led.peak_a) and not step.watch and not devices.light.is_lit()
        self._control.check()  # "all off" also puts the light out
        if went_out and not self._light_is_overdue():
            raise DeviceError(
                f"the {devices['light'].label} switched itself off; look at its interlock and its heat"
            )
        done = devices.timing.is_done()
        if len(step.patterns):
            devices.projector.describe()
        if not done and polled_s > step.timeline.duration_s * SLOWEST_CLOCK + SILENCE_S:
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
        check_disk(self._path.parent, log_bytes, devices.rig)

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
        if step.frames:
            self._read_frames()  # the last second may have gone to the disk
        if step.frames and self._last_frame < count - 1:  # only the last one's number proves the others'
            label = self._devices["frame_camera"].label
            if not self._frames:
                raise DeviceError(f"the {label} sent no frame; look at its trigger cable")
            self._misplaced = True
            raise DeviceError(
                f"the {label} sent {self._frames} of {count} frames, and which triggers it missed is not known; "
                "look at its trigger cable and row_readout_s"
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
