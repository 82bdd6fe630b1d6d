"""The DVXplorer in place of dv-processing's camera class, and the IMX636 in place of `metavision_hal`."""

import re
import sys
from datetime import timedelta
from types import SimpleNamespace

import dv_processing as dv
import numpy as np

from emulators.wiring import Unit
from evrig.recordings.metadata import Region

REAL = dv.io.camera.DVXplorer
TYPES = {
    "bool": bool,
    "SupportsInt": int,
    "timedelta": timedelta,
    "tuple_xywh": tuple,
    "ReadoutFPS": REAL.ReadoutFPS,
}


def check_call(name, arguments):
    """Against the signature that the installed package documents."""
    declared = re.search(rf"{name}\(self: [\w.]+(.*)\) ->", getattr(REAL, name).__doc__)[1].split(", ")[1:]
    assert len(declared) == len(arguments), f"{name} takes {declared}"
    for text, argument in zip(declared, arguments, strict=True):
        assert type(argument) is next(kind for word, kind in TYPES.items() if word in text), (
            f"{name} takes {text}"
        )


class Sensor(Unit):
    loses_data = False

    def __init__(self, bench, camera):
        super().__init__(bench)
        self.camera = bench.plug(camera, "sync to events")
        self.height, self.width = camera.view.shape
        self.region = Region(0, 0, self.width, self.height)

    def take(self):
        readout, (x, y, width, height) = self.camera.read(), self.region
        events = readout.events
        inside = (events.x >= x) & (events.x < x + width) & (events.y >= y) & (events.y < y + height)
        return events[inside & (not self.loses_data)], readout.triggers


class Dvxplorer(Sensor):
    model = dv.io.camera.CameraModel.DVXPLORER
    speed = dv.io.camera.libusb_speed.LIBUSB_SPEED_SUPER

    def __init__(self, bench, camera, monkeypatch):
        super().__init__(bench, camera)
        self.values = {"EventsRunning": False, "DetectorRunning": False, "GlobalHold": True}
        self.values |= {
            "SerialNumber": "DXA00420",
            "FirmwareVersion": 9,
            "EventResolution": (self.width, self.height),
        }
        self._batches = {"Event": [], "Trigger": []}
        monkeypatch.setattr(dv.io.camera, "discover", self._discover)
        monkeypatch.setattr(dv.io.camera, "open", lambda descriptor: _Handle(self))

    def _discover(self):
        found = SimpleNamespace(serialNumber="DXA00420", cameraModel=self.model)
        assert set(vars(found)) < set(dir(REAL.DeviceDescriptor))
        return [found] * (self.fault != "unplugged")

    def call(self, name, *arguments):
        check_call(name, arguments)
        self.hang_if_stalled()
        if name == "isRunning":
            return self.fault != "unplugged"
        if batch := re.fullmatch("getNext(Event|Trigger)Batch", name):
            self._receive()
            return self._batches[batch[1]].pop(0) if self._batches[batch[1]] else None
        if self.fault == "unplugged":
            raise RuntimeError("USB control transfer failed")
        setting = re.sub("^(set|get|is)", "", name)
        if not name.startswith("set"):
            return self.speed if setting == "ConnectionSpeed" else self.values[setting]
        self._receive()
        self.values[setting] = value = arguments[0]
        if setting.startswith("ContrastThreshold"):
            self.camera.set_threshold(value)
        elif setting == "CropArea":
            self.region = Region(*value)
        elif setting == "EventsRunning":
            self.camera.start() if value else self.camera.stop()
        return None

    def _receive(self):
        """What is not fetched stays in the library's queues, over a stop too."""
        events, triggers = self.take()
        if len(events) and self.fault != "unplugged":
            self._batches["Event"].append(store := dv.EventStore())
            for event in zip(*(column.tolist() for column in events.columns()), strict=True):
                store.push_back(*event)
        edges = [
            dv.Trigger(t_us, dv.TriggerType(0 if self.fault == "error" else 1 if rising else 2))
            for t_us, rising in zip(triggers.t_us.tolist(), triggers.rising, strict=True)
            if self.values["DetectorRunning"]
            and self.values.get(f"Detector{'Rising' if rising else 'Falling'}Edges")
        ]
        if edges and self.fault != "unplugged":
            self._batches["Trigger"].append(edges)


class _Handle:
    ReadoutFPS = REAL.ReadoutFPS

    def __init__(self, unit):
        self._unit = unit

    def __getattr__(self, name):
        getattr(dv.io.camera.DVXplorerM if self._unit.model.name.endswith("_M") else REAL, name)
        return lambda *arguments: self._unit.call(name, *arguments)


class Imx636(Sensor):
    RANGES = {"bias_diff_on": (-85, 140), "bias_diff_off": (-35, 190), "bias_diff": (-25, 23)}
    RANGES |= {"bias_fo": (-35, 55), "bias_hpf": (0, 120), "bias_refr": (-20, 235)}
    EVENT = np.dtype({"names": [*"xypt"], "formats": ["<u2", "<u2", "<i2", "<i8"], "offsets": [0, 2, 4, 8]})
    EDGE = np.dtype([("p", "<i2"), ("t", "<i8"), ("id", "<i2")], align=True)
    inverts = False

    def __init__(self, bench, camera, monkeypatch):
        super().__init__(bench, camera)
        discovery = SimpleNamespace(
            list=lambda: ["Prophesee:hal_plugin_prophesee:00051234"] * (self.fault != "unplugged"),
            open=self._open,
        )
        hal = SimpleNamespace(
            DeviceDiscovery=discovery,
            I_ROI=SimpleNamespace(Window=Region),
            I_TriggerIn=SimpleNamespace(Channel=SimpleNamespace(MAIN="main")),
        )
        monkeypatch.setitem(sys.modules, "metavision_hal", hal)

    def _open(self, serial):
        self.biases, self.enabled = dict.fromkeys(self.RANGES, 0), {"erc": True}
        self._on_events, self._on_edges = [], []
        facilities = {
            "geometry": {"get_width": lambda: self.width, "get_height": lambda: self.height},
            "hw_identification": {"get_serial": lambda: "00051234"},
            "ll_biases": {"set": self._set_bias, "get": self.biases.__getitem__},
            "erc_module": {"enable": lambda on: self._enable("erc", on)},
            "roi": {"set_window": lambda window: self._enable("window", window), "enable": self._crop},
            "trigger_in": {"enable": lambda channel: self._enable(channel, True)},
            "event_cd_decoder": {"add_event_buffer_callback": self._on_events.append},
            "event_ext_trigger_decoder": {"add_event_buffer_callback": self._on_edges.append},
            "events_stream_decoder": {"decode": self._decode},
            "events_stream": {
                "start": self.camera.start,
                "stop": self.camera.stop,
                "poll_buffer": self._poll,
                "get_latest_raw_data": lambda: self._raw,
            },
        }
        return SimpleNamespace(
            **{
                f"get_i_{name}": lambda calls=calls: SimpleNamespace(**calls)
                for name, calls in facilities.items()
            }
        )

    def _enable(self, what, value):
        self.enabled[what] = value
        return True

    def _crop(self, on):
        self.region = self.enabled["window"]
        return on

    def _set_bias(self, name, value):
        if not self.RANGES[name][0] <= value <= self.RANGES[name][1]:
            raise RuntimeError(f"Invalid value '{value}' for bias \"{name}\"")
        self.biases[name] = value
        if name == "bias_diff_off":
            self.camera.set_threshold(value)
        return True

    def _poll(self):
        self.hang_if_stalled()
        if self.fault == "error":
            raise RuntimeError("LibUSB connection error: LIBUSB_ERROR_IO")
        assert not self.enabled["erc"], "rate control would drop events"
        self._raw = self.take()
        return -1 if self.fault else int(any(map(len, self._raw)))

    def _decode(self, raw):
        events, triggers = raw
        table, edges = np.zeros(len(events), self.EVENT), np.zeros(len(triggers), self.EDGE)
        table["t"], table["x"], table["y"], table["p"] = events.columns()
        edges["t"], edges["p"] = triggers.t_us, triggers.rising != self.inverts
        for callbacks, buffer in (
            (self._on_events, table),
            (self._on_edges * self.enabled.get("main", 0), edges),
        ):
            for callback in callbacks * bool(len(buffer)):
                callback(buffer)
            buffer[:] = 0  # the decoder uses it again
