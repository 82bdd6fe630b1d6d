"""Sony's IMX636 in a Prophesee EVK4, through the Metavision SDK's hardware layer."""

from typing import Any

import numpy as np
from pydantic import Field

from evrig.instruments.drivers.gaps import GapWatch
from evrig.instruments.drivers.vendor import advice, confirm, confirm_size, library, the_one
from evrig.instruments.event_sensors import Imx636Sensor
from evrig.instruments.interfaces import DeviceError, EventCamera, Readout
from evrig.instruments.settings import Site
from evrig.recordings.data import Events, Triggers

INSTALL = (
    "install the Metavision SDK with Prophesee's installer, or build OpenEB, for this version of Python; "
    "the package `metavision` on PyPI is something else"
)
PLUG_IN = "plug it into a USB 3 port, and close Metavision Studio"
THRESHOLDS = ("bias_diff_on", "bias_diff_off")
BIASES = (*THRESHOLDS, "bias_diff", "bias_fo", "bias_hpf", "bias_refr")
MOST_BUFFERS = 256  # in one read, which so ends at any event rate


class Imx636Settings(Imx636Sensor):
    serial: str = ""
    bias_fo: int = Field(0, ge=-35, le=55, description="Low-pass filter")
    bias_hpf: int = Field(0, ge=0, le=120, description="High-pass filter")
    bias_refr: int = Field(0, ge=-20, le=235, description="Refractory period")
    inverted_trigger: bool = Field(False, description="For an input whose opto-coupler inverts")

    def open(self, site: Site) -> EventCamera:
        hal = library("metavision_hal", INSTALL)
        with advice(PLUG_IN):
            found = list(hal.DeviceDiscovery.list())
            serials = [name.rpartition(":")[2] for name in found]  # each is maker:plugin:serial
            device = hal.DeviceDiscovery.open(found[the_one("IMX636", serials, self.serial, PLUG_IN)])
        if device is None:
            raise DeviceError(f"it does not open; {PLUG_IN}")
        return Imx636(hal, device, self)


class Imx636(EventCamera):
    def __init__(self, hal: Any, device: Any, settings: Imx636Settings) -> None:
        self._device = device
        self._settings = settings
        self._running = False
        self._gaps = GapWatch(self._settings.active_pixels)
        geometry = self._facility("geometry")
        confirm_size(settings, geometry.get_width(), geometry.get_height())
        for bias in ("bias_fo", "bias_hpf", "bias_refr"):
            self._set_bias(bias, getattr(settings, bias))
        self.set_threshold(settings.threshold)
        self._facility("erc_module").enable(False)  # rate control drops events without a sign
        roi, main = self._facility("roi"), hal.I_TriggerIn.Channel.MAIN
        confirm("the region", True, roi.set_window(hal.I_ROI.Window(*settings.active)) and roi.enable(True))
        confirm("the trigger input", True, self._facility("trigger_in").enable(main))

        # The buffers are the decoder's own. The callbacks must not hold `self`, or the camera is never let go.
        events: list[Events] = []
        edges: list[Triggers] = []
        self._events, self._edges, inverted = events, edges, settings.inverted_trigger
        self._facility("event_cd_decoder").add_event_buffer_callback(
            lambda buffer: events.append(Events(*(buffer[field].copy() for field in "txyp")))
        )
        self._facility("event_ext_trigger_decoder").add_event_buffer_callback(
            lambda buffer: edges.append(
                Triggers(buffer["t"].copy(), np.zeros(len(buffer), np.uint8), (buffer["p"] != 0) != inverted)
            )
        )

    def set_threshold(self, threshold: int) -> None:
        self._settings.check_threshold(threshold)
        for bias in THRESHOLDS:
            self._set_bias(bias, threshold)

    def start(self) -> None:
        self.stop()  # which empties the SDK's buffers
        self._events.clear()
        self._edges.clear()
        self._gaps = GapWatch(self._settings.active_pixels)
        self._facility("events_stream").start()
        self._running = True

    def read(self) -> Readout:
        stream, decoder = self._facility("events_stream"), self._facility("events_stream_decoder")
        for _ in range(MOST_BUFFERS if self._running else 0):
            state = stream.poll_buffer()
            if state < 0 and not self._events:
                raise DeviceError("its stream has ended; look at its USB cable")
            if state <= 0:
                break
            decoder.decode(stream.get_latest_raw_data())
        events, triggers = Events.join(self._events).in_time_order(), Triggers.join(self._edges)
        self._events.clear()
        self._edges.clear()
        return Readout(events, triggers, self._gaps.count(events))

    def stop(self) -> None:
        if self._running:
            self._running = False
            self._facility("events_stream").stop()

    def describe(self) -> dict[str, Any]:
        biases = {bias: self._facility("ll_biases").get(bias) for bias in BIASES}
        return {
            "model": "IMX636",
            "serial": self._facility("hw_identification").get_serial(),
            "threshold": biases["bias_diff_on"],
            "region": list(self._settings.active),
            **biases,
        }

    def close(self) -> None:
        try:
            self.stop()
        finally:
            self._device = None

    def _facility(self, name: str) -> Any:
        facility = getattr(self._device, f"get_i_{name}")()
        if facility is None:
            raise DeviceError(f"its Metavision plug-in has no {name.replace('_', ' ')}")
        return facility

    def _set_bias(self, name: str, value: int) -> None:
        biases = self._facility("ll_biases")
        biases.set(name, value)
        confirm(name, value, biases.get(name))
