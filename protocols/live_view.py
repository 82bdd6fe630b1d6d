"""Between runs: both cameras live, under light that the user sets by hand."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evrig.instruments.guard import Pending
from evrig.protocols.hand_light import HandLight

if TYPE_CHECKING:
    from evrig.protocols.station import Station

FRAME_INTERVAL_S = 0.1
STALLED_S = 5
STATE_INTERVAL_S = 0.25


@dataclass(frozen=True)
class LiveState:
    running: bool
    excitation_mw_mm2: float
    dose_mj_mm2: float  # all that the sample has had; without a name, since the rig was opened


class LiveView:
    """Its methods that take settings are jobs' work, on the rig process's main thread."""

    def __init__(self, station: "Station") -> None:
        self._station = station
        self.light = HandLight(station)
        self.is_running = self.is_wanted = False
        self._exposure_s = 0.02
        self._snap: Pending | None = None
        self._snapped_at = self._reported_at = time.perf_counter()

    def want(self, wanted: bool) -> None:
        self.is_wanted = wanted
        if not wanted:
            self.suspend()

    def set_exposure(self, exposure_s: float) -> float:
        self._exposure_s, _ = self._station.devices.frame_camera.configure(exposure_s)
        return self._exposure_s

    def suspend(self) -> None:
        """Dark, with the cameras at rest. If it is still wanted, the view starts again when the rig is idle."""
        if self.light.excitation_mw_mm2:
            self.light.set(0)
        if self.is_running and self._station.rig.event_camera:
            self._station.devices.event_camera.stop()
        if self._snap:
            self._snap()
        self.forget()

    def forget(self) -> None:
        self.is_running, self._snap = False, None
        self.light.let_go()

    def report(self) -> None:
        self._reported_at = time.perf_counter()
        state = LiveState(self.is_wanted, self.light.excitation_mw_mm2, self.light.count_dose())
        self._station.send("live", state)

    def tend(self) -> None:
        """Called again and again while the rig is idle."""
        station, rig = self._station, self._station.rig
        if self.light.is_stuck:
            self.light.set(0)  # if this fails too, the devices are closed, which darkens them once more
        is_due = time.perf_counter() - self._reported_at > STATE_INTERVAL_S
        if is_due and (self.is_wanted or self.light.excitation_mw_mm2):
            self.report()
        if not self.is_wanted:
            return
        devices = station.devices
        if not self.is_running:
            if rig.event_camera:
                devices.event_camera.start()
            if rig.frame_camera:
                self._frame_region = devices.frame_camera.configure(self._exposure_s)[1]
            self.is_running = True
        devices.clock.sleep(max(devices.clock.poll_s, 0.005))
        if rig.event_camera:
            station.show_events(devices.event_camera.read().events)
        if rig.frame_camera:
            self._tend_frames()

    def _tend_frames(self) -> None:
        """A long exposure does not hold the events up."""
        camera, waited_s = self._station.devices["frame_camera"], time.perf_counter() - self._snapped_at
        if self._snap and (self._snap.is_done() or waited_s > self._exposure_s + STALLED_S):
            snap, self._snap = self._snap, None
            self._station.show_frame(snap(), self._frame_region)
        elif not self._snap and waited_s > FRAME_INTERVAL_S:
            self._snap, self._snapped_at = camera.begin("snap"), time.perf_counter()
