"""iniVation's DVXplorer, through dv-processing."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

import numpy as np

from evrig.instruments.clock import Clock
from evrig.instruments.drivers.gaps import GapWatch
from evrig.instruments.drivers.vendor import advice, confirm, confirm_size, library, the_one
from evrig.instruments.event_sensors import DvxplorerSensor
from evrig.instruments.interfaces import DeviceError, EventCamera, Readout
from evrig.instruments.settings import Site
from evrig.recordings.aedat4_format import EDGES
from evrig.recordings.data import Events, Triggers

BATCH_S = 0.005
MOST_BATCHES = 10_000  # in one read, which so ends at any event rate
RESET_CHANNEL = EDGES[0][0]
PLUG_IN = "plug it into a USB 3 port, and close DV's viewer"


class DvxplorerSettings(DvxplorerSensor):
    serial: str = ""
    # The lossy modes are left out: they drop events without a sign.
    readout: Literal[
        "CONSTANT_100", "CONSTANT_200", "CONSTANT_500", "CONSTANT_1000",
        "VARIABLE_2000", "VARIABLE_5000", "VARIABLE_10000", "VARIABLE_15000",
    ] = "VARIABLE_5000"  # fmt: skip

    @property
    def tick_us(self) -> float:
        return 1e6 / int(self.readout.rpartition("_")[2])

    def open(self, site: Site) -> EventCamera:
        cameras = library("dv_processing").io.camera
        with advice(PLUG_IN):
            found = [one for one in cameras.discover() if one.cameraModel.name.startswith("DVXPLORER")]
            chosen = found[the_one("DVXplorer", [one.serialNumber for one in found], self.serial, PLUG_IN)]
            camera = cameras.open(chosen)
        if not hasattr(camera, "setDetectorRunning"):
            raise DeviceError(
                f"the {chosen.cameraModel.name} has no trigger input, which the sync pulses need"
            )
        return Dvxplorer(camera, self, site.clock)


class Dvxplorer(EventCamera):
    def __init__(self, camera: Any, settings: DvxplorerSettings, clock: Clock) -> None:
        self._camera = camera
        self._settings = settings
        self._clock = clock
        self._gaps = GapWatch(self._settings.active_pixels, self._settings.tick_us)
        self.stop()
        confirm_size(settings, *camera.getEventResolution())
        if camera.getConnectionSpeed().name.rpartition("_")[2] in ("LOW", "FULL", "HIGH"):
            raise DeviceError("it is connected as USB 2, which loses events; use a USB 3 port and cable")
        for sensor in ("Accelerometer", "Gyroscope", "Temperature"):
            getattr(camera, f"setImuRunning{sensor}")(False)
        self._set("TimeInterval", timedelta(seconds=BATCH_S))
        self._set("ReadoutFPS", getattr(camera.ReadoutFPS, settings.readout))
        self._set("CropArea", tuple(settings.active))
        self._set("DetectorRisingEdges", True)
        self._set("DetectorFallingEdges", True)
        self.set_threshold(settings.threshold)

    def set_threshold(self, threshold: int) -> None:
        self._settings.check_threshold(threshold)
        self._set("ContrastThresholdOn", threshold)
        self._set("ContrastThresholdOff", threshold)

    def start(self) -> None:
        self.stop()
        self._clock.sleep(4 * BATCH_S)  # for what was on its way
        _waiting(self._camera.getNextEventBatch)
        _waiting(self._camera.getNextTriggerBatch)
        self._gaps = GapWatch(self._settings.active_pixels, self._settings.tick_us)
        self._camera.setDetectorRunning(True)
        self._camera.setEventsRunning(True)
        confirm("the trigger input", True, self._camera.isDetectorRunning())

    def read(self) -> Readout:
        camera = self._camera
        events = Events.join(
            [_to_events(batch) for batch in _waiting(camera.getNextEventBatch) if len(batch)]
        )
        triggers = Triggers.join([_to_triggers(batch) for batch in _waiting(camera.getNextTriggerBatch)])
        if not len(events) and not len(triggers) and not camera.isRunning():
            raise DeviceError("it is gone; look at its USB cable")
        if RESET_CHANNEL in triggers.channel:
            raise DeviceError("its clock was reset; look at its sync cable and its power")
        return Readout(events, triggers, self._gaps.count(events))

    def stop(self) -> None:
        self._camera.setDetectorRunning(False)
        self._camera.setEventsRunning(False)

    def describe(self) -> dict[str, Any]:
        camera = self._camera
        return {
            "model": "DVXplorer",
            "serial": camera.getSerialNumber(),
            "firmware": camera.getFirmwareVersion(),
            "threshold": camera.getContrastThresholdOn(),
            "threshold_off": camera.getContrastThresholdOff(),
            "readout": camera.getReadoutFPS().name,
            "region": list(camera.getCropArea()),
            "global_hold": camera.getGlobalHold(),
        }

    def close(self) -> None:
        try:
            if self._camera:
                self.stop()
        finally:
            self._camera = None  # the library lets go of it only then

    def _set(self, name: str, value: Any) -> None:
        getattr(self._camera, f"set{name}")(value)
        confirm(name, value, getattr(self._camera, f"get{name}")())


def _waiting(next_batch: Callable[[], Any]) -> list[Any]:
    batches: list[Any] = []
    while len(batches) < MOST_BATCHES and (batch := next_batch()) is not None:
        batches.append(batch)
    return batches


def _to_events(batch: Any) -> Events:
    """From dv-processing's EventStore."""
    table = batch.numpy()
    return Events(table["timestamp"], table["x"], table["y"], table["polarity"])


def _to_triggers(batch: list[Any]) -> Triggers:
    """From dv-processing's triggers."""
    rows = np.array([(trigger.timestamp, *EDGES[trigger.type.value]) for trigger in batch], np.int64)
    return Triggers(*rows.reshape(-1, 3).T)
