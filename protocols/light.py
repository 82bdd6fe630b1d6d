"""Where the light goes, and what ends it when nothing else does."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError, Port
from evrig.protocols.control import Control
from evrig.protocols.rig import Rig
from evrig.recordings.errors import EvrigError
from evrig.recordings.rois import Mask

DRIVER_MARGIN_S = (
    5  # an LED driver that can ends steady light this long after the cutoff, should the program die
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


class Cutoff:
    """Darkens from a thread of its own: the one that lit the LED may be waiting for a disk, a script or a person."""

    def __init__(self, darken: Callable[[], None]) -> None:
        self._darken = darken
        self._timer: Timer | None = None
        self.has_fired = False

    def arm(self, seconds: float) -> None:
        self.disarm()
        self._timer = Timer(seconds, self._fire)
        self._timer.daemon = True
        self._timer.start()

    def disarm(self) -> None:
        """It waits if it is firing, so that it never puts out a later light."""
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def _fire(self) -> None:
        self.has_fired = True
        try:
            self._darken()
        except DeviceError as error:
            logging.getLogger("evrig").critical("%s", error)


@contextmanager
def steady_light(
    rig: Rig, control: Control, current_a: float, pattern: Mask | None, longest_s: float
) -> Iterator[None]:
    """No Timeline ends this light, so a cutoff does, after `longest_s` or at the run's dose limit."""
    devices, limits = rig.devices, rig.file.limits
    rig.spend(0)
    left_s = (limits.max_dose_mj_mm2 - rig.dose_mj_mm2) / max(rig.file.dose_mj_mm2(current_a), 1e-9)
    cutoff, longest_s = Cutoff(devices.darken), min(left_s, longest_s)
    try:
        route_light(devices, "frames", pattern)
        control.check()
        since_s = devices.clock.now_s()
        try:
            if current_a:
                devices.light.shine_for(current_a, longest_s + DRIVER_MARGIN_S)
                cutoff.arm(longest_s)
            yield
        finally:
            lit_s = min(devices.clock.now_s() - since_s, longest_s)
            rig.dose_mj_mm2 += rig.file.dose_mj_mm2(current_a * lit_s)
        if cutoff.has_fired:
            raise EvrigError(f"steady light was put out after {longest_s:.4g} s, at the rig's limit")
    finally:
        cutoff.disarm()
        devices.darken()
