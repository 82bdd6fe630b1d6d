"""Micro-Manager's core in place of pycromanager, for what its demo adapters lack: triggers, an SLM, and light."""

import sys
from types import SimpleNamespace

import numpy as np

from emulators.dmds import Mirrors
from emulators.wiring import Unit
from evrig.recordings.metadata import Region

CAMERA, WHEEL, PATH, STAGE, SLM = "Camera-1", "FilterWheel1", "LightPath", "XYStage", "Polygon"
TRIGGERS = {
    "kinetix22": {"TriggerMode": ("Internal Trigger", "Edge Trigger"), "Port": ("Speed", "Dynamic Range")},
    "orca-flash4": {
        "TRIGGER SOURCE": ("INTERNAL", "EXTERNAL"),
        "TRIGGER ACTIVE": ("LEVEL", "EDGE", "SYNCREADOUT"),
        "TriggerPolarity": ("NEGATIVE", "POSITIVE"),
    },
}


class Core:
    """Its public methods are the core's, under pycromanager's names."""

    def __init__(self, bench, monkeypatch, model, camera, wheel, stage, dmd):
        self._bench, self._model, self._pulses_s = bench, model, []
        observe = camera.observe

        def stamp(stretch):
            self._pulses_s += [time_s for time_s, rising in stretch.sync_edges if rising]
            observe(stretch)

        camera.observe = stamp
        self._camera, self._wheel, self._stage = bench.plug(camera, "sync to frames"), wheel, stage
        self.units = {label: Unit(bench) for label in (CAMERA, WHEEL, PATH, STAGE)}
        if dmd:
            self.units[SLM] = Mirrors(bench, dmd)
        self._allowed = {(CAMERA, name): values for name, values in TRIGGERS[model].items()}
        self._allowed |= {(CAMERA, "Binning"): ("1x1", "2x2"), (SLM, "Trigger"): ("Off", "Rising")}
        self._values = {key: values[0] for key, values in self._allowed.items()}
        self._values |= {(STAGE, "Velocity"): "25.0000", (CAMERA, "CameraID"): "A21F1234"}
        self._labels = {WHEEL: ("GFP", "RFP"), PATH: ("1-EYE", "2-R100", "4-L100")}
        self._states = {WHEEL: "GFP", PATH: "1-EYE"}
        self._exposure_ms, self._buffer, self._running, self._overflowed = 10.0, [], False, False
        self.buffer_frames, self.started = 1000, False
        self.clear_roi()
        module = SimpleNamespace(start_headless=self._start, stop_headless=self._stop, Core=lambda: self)
        monkeypatch.setitem(sys.modules, "pycromanager", module)

    def _start(self, folder, config, *, python_backend, buffer_size_mb):
        assert python_backend and not self.started
        self.started = True

    def _stop(self):
        self.started = False

    def _reach(self, label):
        assert self.started
        self.units[label].hang_if_stalled()
        if self.units[label].fault:
            raise RuntimeError(f'Error in device "{label}": Unknown error in the device (1)')

    def get_loaded_devices(self):
        return tuple(self.units)

    def get_device_library(self, label):
        return "Emulated"

    def get_device_name(self, label):
        return label

    def get_device_property_names(self, label):
        return tuple(name for device, name in self._values if device == label)

    def has_property(self, label, name):
        return (label, name) in self._values

    def get_allowed_property_values(self, label, name):
        return self._allowed.get((label, name), ())

    def get_property(self, label, name):
        self._reach(label)
        return self._values[label, name]

    def set_property(self, label, name, value):
        self._reach(label)
        if value not in self._allowed.get((label, name), [value]) or (label == CAMERA and self._running):
            raise RuntimeError(f'Cannot set property "{name}" to "{value}"')
        self._values[label, name] = value

    def wait_for_device(self, label):
        self._reach(label)

    # The camera

    def set_camera_device(self, label):
        assert label == CAMERA

    def get_image_width(self):
        return self._roi.width

    def get_image_height(self):
        return self._roi.height

    def get_image_bit_depth(self):
        return 8 if self._values.get((CAMERA, "Port")) == "Speed" else 16

    def get_bytes_per_pixel(self):
        return self.get_image_bit_depth() // 8

    def clear_roi(self):
        self._roi = Region(0, 0, *self._camera.view.shape[::-1])

    def set_roi(self, *roi):
        assert all(type(value) is int for value in roi) and not self._running
        step = 4 if self._model == "orca-flash4" else 1
        self._roi = Region(*(value // step * step for value in roi))

    def get_roi(self):
        return list(self._roi)

    def set_exposure(self, exposure_ms):
        self._reach(CAMERA)
        self._exposure_ms = round(exposure_ms, 3)

    def get_exposure(self):
        return self._exposure_ms

    def _is_triggered(self):
        values = {value for (label, _), value in self._values.items() if label == CAMERA}
        return "Edge Trigger" in values or {"EXTERNAL", "EDGE", "POSITIVE"} <= values

    def snap_image(self):
        self._reach(CAMERA)
        if self._running or self._is_triggered():
            raise RuntimeError("Camera image buffer read failed.")
        self._camera.configure(self._exposure_ms / 1000, self._roi)
        self._snapped = self._camera.snap()

    def get_image(self):
        return self._snapped

    def clear_circular_buffer(self):
        self._buffer, self._overflowed = [], False

    def start_sequence_acquisition(self, count, interval_ms, stop_on_overflow):
        self._reach(CAMERA)
        assert stop_on_overflow and self._is_triggered() and not self._running
        self._camera.configure(self._exposure_ms / 1000, self._roi)
        self._camera.arm(10**9, 0)
        self._pulses_s = []
        self._running, self._wanted, self._taken, self._since_s = True, count, 0, self._bench.now_s()

    def is_sequence_running(self):
        self.units[CAMERA].hang_if_stalled()
        self._running &= not self.units[CAMERA].fault
        for pulse, image in self._camera.read():
            self._overflowed |= self._running and len(self._buffer) >= self.buffer_frames
            self._running &= not self._overflowed
            if self._running:
                tags = {"ImageNumber": str(self._taken)}
                if self._model == "kinetix22":
                    tags["PVCAM-TimeStampBOF"] = str(int((self._pulses_s[pulse] - self._since_s) * 1e4))
                self._buffer.append(SimpleNamespace(pix=image, tags=tags))
                self._taken += 1
                self._running = self._taken < self._wanted
        return self._running

    def is_buffer_overflowed(self):
        return self._overflowed

    def get_remaining_image_count(self):
        return len(self._buffer)

    def pop_next_tagged_image(self):
        return self._buffer.pop(0)

    def stop_sequence_acquisition(self):
        self.is_sequence_running()
        self._running = False
        self._camera.disarm()

    # The microscope

    def get_state_labels(self, label):
        return self._labels[label]

    def get_state_label(self, label):
        self._reach(label)
        return self._states[label]

    def set_state_label(self, label, state):
        self._reach(label)
        self._states[label] = state
        if label == WHEEL:
            self._wheel.select(state)
        else:
            self._bench.port = {"2-R100": "events", "4-L100": "frames"}[state]

    def set_xy_position(self, label, x_um, y_um):
        self._reach(label)
        self._stage.move_to(x_um, y_um, 1000 * float(self._values[label, "Velocity"]))

    def get_xy_position(self, label):
        self._reach(label)
        return list(self._stage.position_um())

    def device_busy(self, label):
        self._reach(label)
        return self._stage.is_moving()

    def stop(self, label):
        self._reach(label)
        self._stage.stop()

    # The SLM

    def get_slm_width(self, label):
        return self.units[label].shape[1]

    def get_slm_height(self, label):
        return self.units[label].shape[0]

    def get_slm_bytes_per_pixel(self, label):
        return 1

    def get_slm_sequence_max_length(self, label):
        return 500

    def set_slm_image(self, label, pixels):
        self._reach(label)
        assert pixels.dtype == np.uint8 and pixels.shape == self.units[label].shape
        self._image = pixels >= 128

    def display_slm_image(self, label):
        assert self._values[label, "Trigger"] == "Off"
        self.units[label].play(self._image)

    def load_slm_sequence(self, label, images):
        assert type(images) is list and all(type(image) is bytes for image in images)
        self._sequence = [
            np.frombuffer(image, np.uint8).reshape(self.units[label].shape) >= 128 for image in images
        ]

    def start_slm_sequence(self, label):
        assert self._values[label, "Trigger"] == "Rising"
        self.units[label].play(self._image, self._sequence)

    def stop_slm_sequence(self, label):
        self._reach(label)
        self.units[label].halt()
