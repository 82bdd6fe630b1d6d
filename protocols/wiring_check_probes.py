"""The wiring check's measurements. Each returns what it found, or raises with what to look at."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic, PulseTrain
from evrig.protocols.acquisition import Acquisition
from evrig.protocols.control import Control
from evrig.protocols.light import route_light
from evrig.protocols.step import Frames, Step
from evrig.protocols.wiring_check_signals import brightened_counts, delay_s, responds
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

Found = tuple[str, dict[str, Any]]
WORST_DRIFT_PPM, WORST_JITTER_US, WORST_DELAY_S = 500, 200, 0.025
CURRENT_SHARE, CURRENT_A = 0.03, 0.005  # how far a measured current may be off
FIRST_S, PERIOD_S, FLASHES = 0.2, 0.2, 5  # flashes last half a period
FLASHING_S = FIRST_S + FLASHES * PERIOD_S
FREE_RUNNING_HZ = 20
LONGEST_LIGHT_S = 60  # beyond the time-outs of what is done in it


class NotTested(Exception):
    """The message says why."""


class Probes:
    def __init__(self, devices: Devices, control: Control, current_a: float, folder: Path) -> None:
        self._devices = devices
        self._rig = devices.rig
        self._control = control
        self._current_a = current_a
        self._folder = folder
        self._events_see_light = False

    def all(self) -> list[tuple[str, Callable[[], Found], tuple[str, ...]]]:
        """Each with the devices that it needs. Those with frames come first, so that a mirror flips once."""
        return [
            ("light to the frame camera", self._light_to_frames, ("light", "frame_camera")),
            ("light to the power meter", self._light_to_meter, ("light", "power_meter")),
            ("sync to the frame camera", self._sync_to_frames, ("timing", "frame_camera")),
            ("modulation to the LED", self._modulation, ("timing", "light")),
            ("sync to the event camera", self._sync_to_events, ("timing", "event_camera")),
            ("light to the event camera", self._light_to_events, ("timing", "light", "event_camera")),
            ("steps to the projector", self._steps, ("timing", "light", "event_camera", "projector")),
        ]

    def _light_to_frames(self) -> Found:
        camera = self._devices.frame_camera
        camera.configure(0.05)
        route_light(self._devices, "frames", None)
        dark = camera.snap()
        with self._lit():
            lit = camera.snap()
            if self._rig.projector:
                self._devices.projector.darken()
                if brightened_counts(lit, camera.snap()) > brightened_counts(dark, lit):
                    raise DeviceError("the dark pattern is the bright one; change `inverted` in [projector]")
        counts = brightened_counts(dark, lit)
        if not counts:
            raise DeviceError(
                f"the LED makes no difference to its image, whose median is {np.median(dark):.0f} in the dark; "
                f"look at {self._light_path()}"
            )
        return f"{counts:.0f} counts brighter in 50 ms at {self._current_a:.3g} A", {"counts": counts}

    def _light_to_meter(self) -> Found:
        if self._rig.need("power_meter").manual:
            raise NotTested("it is read by hand")
        route_light(self._devices, "frames", None)
        dark_uw = self._devices.power_meter.power_uw()
        with self._lit():
            self._devices.clock.sleep(0.3)
            lit_uw = self._devices.power_meter.power_uw()
        readings = f"{lit_uw:.3g} µW lit, {dark_uw:.3g} µW dark"
        if lit_uw - dark_uw <= 0.1 * abs(dark_uw):
            raise NotTested(f"{readings}, so its sensor is not at the frame camera's port")
        return readings, {"lit_uw": lit_uw, "dark_uw": dark_uw}

    def _sync_to_frames(self) -> Found:
        camera = self._rig.need("frame_camera")
        period_s = round(0.1 + camera.height * camera.row_readout_s, 2)
        timeline = Timeline(duration_s=5 * period_s, sync_period_s=period_s)
        taken = self._record("frames", timeline, Frames(max(0.005, camera.min_exposure_s))).frame_count
        if taken != 5:
            raise DeviceError(
                f"{taken} frames came for 5 pulses; look at its trigger cable and row_readout_s"
            )
        return "5 frames for 5 pulses", {"frames": taken}

    def _modulation(self) -> Found:
        devices, asked_a = self._devices, self._current_a
        timeline = Timeline(duration_s=0.5, led=Constant(level_a=asked_a))
        self._rig.check(timeline)
        try:
            devices.timing.load(timeline)
            devices.light.follow(timeline)
            devices.clock.sleep(0.05)
            before = devices.light.describe()
            devices.timing.start()
            devices.clock.sleep(0.15)
            during = devices.light.describe()
        finally:
            devices.darken()
        if "measured_a" not in during or during.get("mode") not in ("EMOD", "TTL"):
            raise NotTested("this LED has no modulation cable, or does not measure its current")
        measured_a, allowed_a = during["measured_a"], CURRENT_SHARE * asked_a + CURRENT_A
        text = f"{measured_a:.3g} A where {asked_a:.3g} A was asked for"
        if before["measured_a"] > allowed_a:
            raise DeviceError(
                f"{before['measured_a']:.3g} A flow before the start; look at the modulation cable"
            )
        if measured_a < 0.05 * asked_a:
            raise DeviceError(f"{text}; look at the cable to the LED's modulation input")
        if abs(measured_a - asked_a) > allowed_a:
            a_per_v = self._rig.need("light").modulation_a_per_v * measured_a / asked_a
            analog = during["mode"] == "EMOD"
            raise DeviceError(
                f"{text}; "
                + (f"set modulation_a_per_v = {a_per_v:.4g} in [light]" if analog else "look at the LED")
            )
        return text, {"asked_a": asked_a, "measured_a": measured_a}

    def _sync_to_events(self) -> Found:
        timeline = Timeline(duration_s=2, sync_period_s=0.02)
        recording, sent = self._record("pulses", timeline), timeline.sync.count
        edges, clock = recording.triggers[recording.triggers.channel == 0], recording.metadata.clock
        seen = int(edges.rising.sum())
        if seen != sent or clock is None:
            cause = "the cable to its trigger input, and the pulses' height"
            raise DeviceError(
                f"it saw {seen} of {sent} pulses; look at {cause if seen < sent else 'the sync cable, which rings'}"
            )
        if not edges.rising[0]:
            raise DeviceError("the pulses arrive upside down; change inverted_trigger in [event_camera]")
        text = f"{seen} of {sent} pulses, clock drift {clock.drift_ppm:+.1f} ppm, jitter {clock.residual_us:.1f} µs"
        if abs(clock.drift_ppm) > WORST_DRIFT_PPM or clock.residual_us > WORST_JITTER_US:
            raise DeviceError(
                f"{text}, which is too much; look at the sync cable and the timing device's clock"
            )
        return text, {"pulses": seen, "drift_ppm": clock.drift_ppm, "jitter_us": clock.residual_us}

    def _light_to_events(self) -> Found:
        peaks_a = (self._current_a,) * FLASHES
        flashes = PulseTrain(peaks_a=peaks_a, first_s=FIRST_S, width_s=PERIOD_S / 2, period_s=PERIOD_S)
        timeline, period_s = Timeline(duration_s=FLASHING_S, led=flashes), PERIOD_S
        try:
            self._rig.check(timeline)
        except BadInput:  # the LED has no modulation cable, so it flashes by itself, at a phase of its own
            wave = Periodic(shape="square", low_a=0, high_a=self._current_a, frequency_hz=FREE_RUNNING_HZ)
            timeline, period_s = Timeline(duration_s=FLASHING_S, led=wave), 1 / FREE_RUNNING_HZ
        recording = self._record("flashes", timeline)
        self._events_see_light = responds(recording, FIRST_S, period_s)
        if not self._events_see_light:
            raise DeviceError(f"no events follow the flashes; look at its threshold, {self._light_path()}")
        if period_s != PERIOD_S:
            return "events follow the flashes; their latency needs a modulation cable", {}
        return self._latency(recording, "flashes", "the channel that the modulation cable is on")

    def _steps(self) -> Found:
        if not self._events_see_light:
            raise NotTested("it needs the event camera to see the light")
        projector = self._rig.need("projector")
        full = np.ones((projector.height, projector.width), bool)
        times_s = tuple(round(FIRST_S + step * PERIOD_S / 2, 6) for step in range(2 * FLASHES))
        timeline = Timeline(
            duration_s=FLASHING_S, led=Constant(level_a=self._current_a), pattern_times_s=times_s
        )
        try:
            recording = self._record("steps", timeline, patterns=[full, ~full] * FLASHES)
        except BadInput as refusal:
            raise NotTested(str(refusal)) from None
        if not responds(recording, FIRST_S, PERIOD_S):
            raise DeviceError(
                "the light does not follow its patterns; look at the cable to its trigger input"
            )
        return self._latency(recording, "patterns", "`inverted` and `first_image_waits` in [projector]")

    def _latency(self, recording: Recording, what: str, suspect: str) -> Found:
        if not (recording.metadata.clock and recording.metadata.clock.pulses):
            return f"events follow the {what}; their latency needs the sync pulses", {}
        latency_s = delay_s(recording, FIRST_S, PERIOD_S)
        text = f"events follow the {what} after {latency_s * 1e3:.1f} ms"
        if abs(latency_s) > WORST_DELAY_S:
            raise DeviceError(f"{text}, which is out of step; look at {suspect}")
        return text, {"latency_ms": latency_s * 1e3}

    def _light_path(self) -> str:
        parts = ["the sample and its focus", "the shutter", "the filter"]
        parts.append("the flip mirror and its positions" if self._rig.light_path else "the beam splitter")
        return ", ".join(parts + ["`inverted` in [projector]"] * bool(self._rig.projector))

    @contextmanager
    def _lit(self) -> Iterator[None]:
        try:
            self._control.check()
            self._devices.light.shine_for(self._current_a, LONGEST_LIGHT_S)
            yield
        finally:
            self._devices.darken()

    def _record(
        self, name: str, timeline: Timeline, frames: Frames | None = None, patterns: Sequence[Mask] = ()
    ) -> Recording:
        step = Step(name, timeline, frames is None, frames, None, patterns, {"auxiliary": True}, True, None)
        step.check(self._rig)
        acquisition = Acquisition(self._devices, step, self._folder / f"{name}.h5", self._control)
        return open_recording(acquisition.run(lambda elapsed_s: None))
