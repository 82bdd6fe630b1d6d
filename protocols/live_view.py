"""Between runs: both cameras live, under light that the user sets by hand."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evrig.instruments.guard import Pending
from evrig.protocols.acquisition import route_light

if TYPE_CHECKING:
    from evrig.protocols.station import Station

IDLE_LIGHT_S = 120  # light that nobody has touched for this long goes off
FRAME_INTERVAL_S = 0.1
STALLED_S = 5
STATE_INTERVAL_S = 0.25


@dataclass(frozen=True)
class LiveState:
    running: bool
    excitation_mw_mm2: float
    dose_mj_mm2: float  # given by hand since the rig process started


class LiveView:
    """Its public methods that take settings are jobs' work, on the rig process's main thread."""

    def __init__(self, station: "Station") -> None:
        self._station = station
        self.is_running = False
        self._wanted = False
        self._exposure_s = 0.02
        self._snap: Pending | None = None
        self._excitation_mw_mm2 = self._dose_mj_mm2 = 0.0
        self._counted_at = self._touched_at = self._snapped_at = self._reported_at = time.monotonic()

    def want(self, wanted: bool) -> None:
        self._wanted = wanted
        if not wanted:
            self.suspend()

    def stop_wanting(self) -> None:
        self._wanted = False

    def set_light(self, excitation_mw_mm2: float) -> None:
        station, rig = self._station, self._station.rig
        rig.limits.check_current(rig.current_a(excitation_mw_mm2))
        devices = station.devices
        self.note_darkness()
        if not excitation_mw_mm2:
            devices.darken()
            return
        try:
            route_light(devices, (rig.light_path and devices.light_path.selected()) or "frames", None)
            station.check()
            devices.light.shine(rig.current_a(excitation_mw_mm2))
            self._excitation_mw_mm2, self._touched_at = excitation_mw_mm2, time.monotonic()
            station.check()  # "all off" may have come while the LED was being told
        except BaseException:
            devices.darken()
            self.note_darkness()
            raise
        self._report()

    def set_exposure(self, exposure_s: float) -> float:
        self._exposure_s, _ = self._station.devices.frame_camera.configure(exposure_s)
        self._touched_at = time.monotonic()
        return self._exposure_s

    def suspend(self) -> None:
        """Dark, with the cameras at rest. If it is still wanted, the view starts again when the rig is idle."""
        if self._excitation_mw_mm2:
            self._station.devices.darken()
        if self.is_running and self._station.rig.event_camera:
            self._station.devices.event_camera.stop()
        if self._snap:
            self._snap()
        self.forget()

    def forget(self) -> None:
        self.is_running, self._snap = False, None
        self.note_darkness()

    def note_darkness(self) -> None:
        self._count_dose()
        self._excitation_mw_mm2 = 0.0
        self._report()

    def tend(self) -> None:
        """Called again and again while the rig is idle."""
        station, rig = self._station, self._station.rig
        if self._excitation_mw_mm2 and time.monotonic() - self._touched_at > IDLE_LIGHT_S:
            self.set_light(0)
            station.show_problem(f"The light was untouched for {IDLE_LIGHT_S} s, and is off now.")
        if time.monotonic() - self._reported_at > STATE_INTERVAL_S and (
            self._wanted or self._excitation_mw_mm2
        ):
            self._report()
        if not self._wanted:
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
        camera, waited_s = self._station.devices["frame_camera"], time.monotonic() - self._snapped_at
        if self._snap and (self._snap.is_done() or waited_s > self._exposure_s + STALLED_S):
            snap, self._snap = self._snap, None
            self._station.show_frame(snap(), self._frame_region)
        elif not self._snap and waited_s > FRAME_INTERVAL_S:
            self._snap, self._snapped_at = camera.begin("snap"), time.monotonic()

    def _count_dose(self) -> None:
        since, self._counted_at = self._counted_at, time.monotonic()
        self._dose_mj_mm2 += self._excitation_mw_mm2 * (self._counted_at - since)

    def _report(self) -> None:
        self._count_dose()
        self._reported_at = time.monotonic()
        self._station.send("live", LiveState(self._wanted, self._excitation_mw_mm2, self._dose_mj_mm2))
