"""An sCMOS camera."""

import contextlib
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from evrig.instruments.drivers.micro_manager.core import Attached, MicroManagerSettings
from evrig.instruments.drivers.vendor import confirm, confirm_size
from evrig.instruments.interfaces import DeviceError, FrameCamera, Image
from evrig.instruments.settings import FrameCameraSettings, Site
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Region

MAX_EXPOSURE_S = 10


class CameraSettings(MicroManagerSettings, FrameCameraSettings):
    slow_calls: ClassVar[dict[str, float]] = {
        "snap": MAX_EXPOSURE_S,
        "arm": 20,
    }  # arming allocates the buffer
    binning: PositiveInt = 1
    triggered: dict[str, str] = Field(description="Properties for a frame at each rising edge")
    untriggered: dict[str, str] = Field(description="Properties that undo those, for single frames")
    timestamp_tag: str = Field("", description="Holds the camera's own time of a frame, if it has one")
    timestamp_tick_s: PositiveFloat = 1e-4

    def open(self, site: Site) -> FrameCamera:
        return self.attach(site, lambda attached: Camera(attached, self))


class KinetixSettings(CameraSettings):
    device: str = "Camera-1"
    width: PositiveInt = 2400
    height: PositiveInt = 2400
    pixel_um: PositiveFloat = 6.5
    row_readout_s: PositiveFloat = 4e-6
    properties: dict[str, str] = {"Port": "Dynamic Range"}
    triggered: dict[str, str] = {"TriggerMode": "Edge Trigger"}
    untriggered: dict[str, str] = {"TriggerMode": "Internal Trigger"}
    timestamp_tag: str = "PVCAM-TimeStampBOF"


class OrcaSettings(CameraSettings):
    device: str = "HamamatsuHam_DCAM"
    width: PositiveInt = 2048
    height: PositiveInt = 2048
    pixel_um: PositiveFloat = 6.5
    min_exposure_s: PositiveFloat = 1.1e-3
    triggered: dict[str, str] = {
        "TRIGGER SOURCE": "EXTERNAL",
        "TRIGGER ACTIVE": "EDGE",
        "TriggerPolarity": "POSITIVE",
    }
    untriggered: dict[str, str] = {"TRIGGER SOURCE": "INTERNAL"}


class Camera(FrameCamera):
    def __init__(self, attached: Attached, settings: CameraSettings) -> None:
        self._attached = attached
        self._core = core = attached.core
        self._settings = settings
        self._armed = False
        self._count = self._taken = self._pulse = 0
        self._period_s = self._stamp_s = 0.0
        core.set_camera_device(settings.device)
        attached.set(settings.untriggered)
        binning = settings.binning
        square = f"{binning}x{binning}"  # adapters differ in how they write it
        named = square in core.get_allowed_property_values(settings.device, "Binning")
        attached.set({"Binning": square if named else str(binning)})
        core.clear_roi()
        confirm_size(settings, core.get_image_width(), core.get_image_height())
        full_scale = 2 ** core.get_image_bit_depth() - 1
        if core.get_bytes_per_pixel() > 2 or full_scale < settings.full_scale:
            raise DeviceError(
                f"its pixels go to {full_scale}, in {core.get_bytes_per_pixel()} bytes; choose a grey mode of at "
                f"most 16 bits in `properties`, and a `full_scale` to match"
            )
        self.configure(max(0.01, settings.min_exposure_s))

    def configure(self, exposure_s: float, region: Region | None = None) -> tuple[float, Region]:
        core, settings = self._core, self._settings
        sensor = Region(0, 0, settings.width, settings.height)
        region = Region(*map(int, region or sensor))
        if not settings.min_exposure_s <= exposure_s <= MAX_EXPOSURE_S:
            raise BadInput(
                f"an exposure of {exposure_s:g} s is outside {settings.min_exposure_s:g} to {MAX_EXPOSURE_S} s"
            )
        if region.within(sensor) != region or min(region[2:]) < 1:
            raise BadInput(f"{region} is not within the sensor's {sensor.width} x {sensor.height} pixels")
        self.disarm()
        read_out = Region(*core.get_roi())
        if read_out != region:
            read_out = self._read_at_least(region, sensor)
        self._region = region
        self._crop = Region(region.x - read_out.x, region.y - read_out.y, *region[2:])
        core.set_exposure(exposure_s * 1000)
        taken_s = core.get_exposure() / 1000
        confirm("the exposure in s", exposure_s, taken_s, max(0.01 * exposure_s, 5 * settings.row_readout_s))
        return taken_s, region

    def snap(self) -> Image:
        self.disarm()
        self._core.snap_image()
        return self._cropped(self._core.get_image())

    def arm(self, count: int, period_s: float) -> None:
        self.disarm()
        self._armed = True
        self._count, self._period_s, self._taken, self._pulse = count, period_s, 0, -1
        self._attached.set(self._settings.triggered)
        self._core.clear_circular_buffer()
        self._core.start_sequence_acquisition(
            count, 0, True
        )  # with False, a full buffer is wiped unannounced

    def read(self) -> list[tuple[int, Image]]:
        if not self._armed:
            return []
        core, frames = self._core, []
        running = core.is_sequence_running()  # asked first, so that its last frames are in the buffer
        for _ in range(core.get_remaining_image_count()):
            frame = core.pop_next_tagged_image()
            frames.append((self._pulse_of(frame.tags), self._cropped(frame.pix)))
        if not running and not frames and self._pulse + 1 < self._count:
            cause = (
                "its buffer is full; raise buffer_mb, crop, or record to a faster disk"
                if core.is_buffer_overflowed()
                else "look at its data and trigger cables, and at its power"
            )
            raise DeviceError(f"it stopped after {self._taken} of {self._count} frames: {cause}")
        return frames

    def disarm(self) -> None:
        if self._armed:
            self._core.stop_sequence_acquisition()
            self._attached.set(self._settings.untriggered)
            self._armed = False

    def describe(self) -> dict[str, Any]:
        return self._attached.describe() | {
            "exposure_s": self._core.get_exposure() / 1000,
            "region": self._region,
        }

    def close(self) -> None:
        if self._attached.is_open:
            with contextlib.closing(self._attached):
                self.disarm()

    def _read_at_least(self, region: Region, sensor: Region) -> Region:
        """Cameras move a region's edges to steps of their own. More is read where need be, and cropped here."""
        for step in (1, 4, 32):
            x, y = region.x // step * step, region.y // step * step
            right, bottom = (
                -(-end // step) * step for end in (region.x + region.width, region.y + region.height)
            )
            self._core.clear_roi()
            self._core.set_roi(*Region(x, y, right - x, bottom - y).within(sensor))
            read_out = Region(*self._core.get_roi())
            if region.within(read_out) == region:
                return read_out
        raise DeviceError(f"its region was set to {region}, and reads back as {read_out}")

    def _cropped(self, pixels: Any) -> Image:
        return np.ascontiguousarray(pixels[self._crop.slices], np.uint16)

    def _pulse_of(self, tags: dict[str, str]) -> int:
        """The core counts frames, not triggers. Only the camera's own clock shows which trigger it missed."""
        settings, number = self._settings, int(tags["ImageNumber"])
        pulses = number + 1 - self._taken
        if settings.timestamp_tag:
            if settings.timestamp_tag not in tags:
                raise DeviceError(
                    f"its frames have no tag {settings.timestamp_tag}; correct or empty timestamp_tag"
                )
            stamp_s = float(tags[settings.timestamp_tag]) * settings.timestamp_tick_s
            pulses = round((stamp_s - self._stamp_s) / self._period_s) if self._taken else pulses
            self._stamp_s = stamp_s
        self._taken, self._pulse = number + 1, self._pulse + pulses
        if pulses < 1 or self._pulse >= self._count:
            raise DeviceError(
                "its frames do not keep step with the sync pulses; look at `triggered`, timestamp_tick_s "
                "and the trigger cable"
            )
        return self._pulse
