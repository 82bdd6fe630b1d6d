"""What each kind of device promises. A value out of range is refused with BadInput, never clipped."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.timeline import Timeline
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Mask

Image = NDArray[np.uint16]
Port = Literal["events", "frames"]


class DeviceError(EvrigError):
    """A device failed, and the message names it."""


class Device(ABC):
    """Opens in its safe state. All calls come from one thread, the one that opened it."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Identity and present settings, as the device reports them. They are stored with each recording."""

    def close(self) -> None:  # noqa: B027
        """Leave it safe and let go of it. Closing twice is harmless."""


class Light(Device):
    @abstractmethod
    def shine(self, current_a: float) -> None:
        """Steady light, from now."""

    def shine_for(self, current_a: float, longest_s: float) -> None:
        """Steady light that the caller ends. A device that can, ends it after `longest_s` if nobody has."""
        self.shine(current_a)

    @abstractmethod
    def follow(self, timeline: Timeline) -> None:
        """Play the Timeline's waveform. It is the last call before the timing device starts."""

    def arm_pulse(self, current_a: float, width_s: float) -> None:
        """Be dark, and ready for one `fire_pulse`."""
        raise BadInput("it cannot time a single pulse by itself")

    def fire_pulse(self) -> None:
        """Start the armed pulse, as quickly as can be. The device ends it."""
        raise BadInput("no pulse is armed")

    @abstractmethod
    def darken(self) -> None:
        """Raises if darkness cannot be confirmed."""

    @abstractmethod
    def is_lit(self) -> bool:
        """Whether the output is enabled."""


class Projector(Device):
    """Patterns are true where light passes, and have the shape that the settings state."""

    @abstractmethod
    def show(self, pattern: Mask) -> None: ...

    @abstractmethod
    def load(self, patterns: Sequence[Mask], timeline: Timeline) -> None:
        """Be dark until the first trigger, then show `patterns[k]` from `timeline.pattern_times_s[k]` on."""

    @abstractmethod
    def darken(self) -> None: ...


class Timing(Device):
    @abstractmethod
    def load(self, timeline: Timeline) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def stop(self) -> None:
        """Every output to zero, at once."""


@dataclass(frozen=True)
class Readout:
    events: Events
    triggers: Triggers
    gaps: int = 0  # how often data was lost since the last readout


class EventCamera(Device):
    @abstractmethod
    def set_threshold(self, threshold: int) -> None:
        """In the camera's own units; lower is more sensitive."""

    @abstractmethod
    def start(self) -> None:
        """Nothing from before this call is ever read."""

    @abstractmethod
    def read(self) -> Readout:
        """All that came since the last call, in time order. It does not wait. Sync edges are on channel 0."""

    @abstractmethod
    def stop(self) -> None: ...


class FrameCamera(Device):
    @abstractmethod
    def configure(self, exposure_s: float, region: Region | None = None) -> tuple[float, Region]:
        """Returns what the camera made of both. No region means the whole sensor."""

    @abstractmethod
    def snap(self) -> Image: ...

    @abstractmethod
    def arm(self, count: int, period_s: float) -> None:
        """Empty the buffers, and take a frame at each of the next `count` sync pulses, `period_s` apart."""

    @abstractmethod
    def read(self) -> list[tuple[int, Image]]:
        """The frames that came since the last call, each with its pulse's number from 0. It does not wait."""

    @abstractmethod
    def disarm(self) -> None: ...


class FilterWheel(Device):
    @abstractmethod
    def select(self, name: str) -> None: ...

    @abstractmethod
    def selected(self) -> str: ...


class LightPath(Device):
    """A flip mirror, which sends all light to one camera. A rig with a beam splitter has no such device."""

    @abstractmethod
    def select(self, port: Port) -> None: ...

    @abstractmethod
    def selected(self) -> Port | None:
        """None while it is not known."""


class Stage(Device):
    @abstractmethod
    def move_to(self, x_um: float, y_um: float, speed_um_s: float | None = None) -> None:
        """Starts the move and returns."""

    @abstractmethod
    def is_moving(self) -> bool: ...

    @abstractmethod
    def position_um(self) -> tuple[float, float]: ...

    @abstractmethod
    def stop(self) -> None: ...


class PowerMeter(Device):
    @abstractmethod
    def power_uw(self) -> float:
        """At the frame camera's port."""
