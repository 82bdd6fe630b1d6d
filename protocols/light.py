"""Where the light goes, and what ends it when nothing else does."""

import logging
from collections.abc import Callable
from threading import Timer

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError, Port
from evrig.recordings.rois import Mask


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
