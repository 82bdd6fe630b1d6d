"""The rig file (docs/rigs.md), parsed once into frozen values."""

import hashlib
import pkgutil
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveFloat, SerializeAsAny, ValidationInfo, field_validator, model_validator

from evrig.instruments.catalog import DRIVERS
from evrig.instruments.settings import (
    DeviceSettings,
    EventCameraSettings,
    FilterWheelSettings,
    FrameCameraSettings,
    MicroManager,
    ProjectorSettings,
)
from evrig.instruments.timeline import Timeline
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import Parameters, parse, read_toml, unknown

SHIPPED = Path(str(files("evrig.resources") / "rigs"))


class Limits(Parameters):
    max_current_a: PositiveFloat
    max_dose_mj_mm2: PositiveFloat = Field(20_000, description="For one run")
    max_recording_s: PositiveFloat = 3600
    retries: int = Field(2, ge=0, le=20, description="How often a step is tried again after a device's fault")
    watchdog_s: float = Field(30, ge=0.5, description="A rig process that is frozen for this long is killed")
    disk_reserve_gb: float = Field(0.2, ge=0, description="A run stops before less than this is free")

    def check_current(self, current_a: float) -> None:
        if not 0 <= current_a <= self.max_current_a:
            raise BadInput(
                f"an LED current of {current_a:.4g} A is outside the limit, 0 to {self.max_current_a:g} A"
            )


class Optics(Parameters):
    """What software cannot sense. A calibration holds only while these stay the same."""

    objective: str
    magnification: PositiveFloat = Field(description="At the frame camera")
    event_relay: PositiveFloat = Field(1, description="Further magnification of the event arm")
    event_share: float = Field(0.8, gt=0, lt=1, description="Of the beam splitter; unused with a flip mirror")
    excitation_mw_mm2_per_a: PositiveFloat = Field(description="At the sample")


class Simulation(Parameters):
    seed: int = Field(0, ge=0)
    specimen: dict[str, Any] = Field(
        {}, description="`kind`, and that kind's settings. Empty: the protocol's own"
    )

    @field_validator("specimen", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


class RigFile(Parameters):
    name: str
    description: str = ""
    origin: str = ""  # the name or path that it was loaded from, unchanged
    limits: Limits
    optics: Optics
    simulation: Simulation = Simulation()
    micro_manager: MicroManager | None = None
    light: SerializeAsAny[DeviceSettings] | None = None
    timing: SerializeAsAny[DeviceSettings] | None = None
    projector: SerializeAsAny[ProjectorSettings] | None = None
    event_camera: SerializeAsAny[EventCameraSettings] | None = None
    frame_camera: SerializeAsAny[FrameCameraSettings] | None = None
    filter_wheel: SerializeAsAny[FilterWheelSettings] | None = None
    light_path: SerializeAsAny[DeviceSettings] | None = None
    stage: SerializeAsAny[DeviceSettings] | None = None
    power_meter: SerializeAsAny[DeviceSettings] | None = None

    @field_validator(*DRIVERS, mode="before")
    @classmethod
    def _as_its_driver_says(cls, table: Any, info: ValidationInfo) -> Any:
        if table is None or isinstance(table, DeviceSettings):
            return table
        drivers = DRIVERS[str(info.field_name)]
        keys = {str(key).lower(): value for key, value in table.items()} if isinstance(table, Mapping) else {}
        driver = keys.get("driver")
        if not isinstance(driver, str):
            raise ValueError(f"it must be a table with a driver, one of: {', '.join(drivers.names())}")
        try:
            return parse(pkgutil.resolve_name(driver) if ":" in driver else drivers.load(driver), table)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot load the driver {driver}: {error}") from None

    @model_validator(mode="after")
    def _is_real_or_virtual(self) -> Self:
        virtual = [role for role, settings in self.devices.items() if settings.simulated]
        real = [
            role for role, settings in self.devices.items() if not settings.simulated and not settings.manual
        ]
        if virtual and real:
            raise ValueError(f"{virtual[0]} is virtual but {real[0]} is real; a rig is all one or the other")
        if not self.devices:
            raise ValueError("it has no devices")
        return self

    @property
    def devices(self) -> dict[str, DeviceSettings]:
        return {role: settings for role in DRIVERS if (settings := getattr(self, role))}

    @property
    def simulated(self) -> bool:
        return any(settings.simulated for settings in self.devices.values())

    def need(self, role: str) -> Any:
        """The settings of a device that the caller cannot do without."""
        if role not in self.devices:
            raise BadInput(f"this needs a {role.replace('_', ' ')}, and rig {self.name} has no [{role}]")
        return self.devices[role]

    def check(self, timeline: Timeline) -> None:
        self.limits.check_current(timeline.led.peak_a)
        if timeline.duration_s > self.limits.max_recording_s:
            longest_s = self.limits.max_recording_s
            raise BadInput(
                f"a recording of {timeline.duration_s:g} s is past the rig's limit of {longest_s:g} s"
            )
        for settings in self.devices.values():
            settings.check(timeline, self)

    def dose_mj_mm2(self, charge_as: float) -> float:
        return charge_as * self.optics.excitation_mw_mm2_per_a

    def current_a(self, excitation_mw_mm2: float) -> float:
        return excitation_mw_mm2 / self.optics.excitation_mw_mm2_per_a

    @property
    def event_um_per_px(self) -> float:
        return self.need("event_camera").pixel_um / (self.optics.magnification * self.optics.event_relay)

    @property
    def frame_um_per_px(self) -> float:
        return self.need("frame_camera").pixel_um / self.optics.magnification

    def calibrated_optics(self) -> dict[str, Any]:
        """All that a calibration depends on."""
        optics = self.optics.model_dump(exclude={"excitation_mw_mm2_per_a"})
        optics["light_path"] = "flip mirror" if self.light_path else "splitter"
        for role in ("event_camera", "frame_camera", "projector"):
            if settings := getattr(self, role):
                optics[role] = f"{settings.driver} {settings.width} x {settings.height}"
        if self.simulated:  # a virtual device's settings are its physics
            physics = self.model_dump_json(include=set(DRIVERS)) + str(self.simulation.seed)
            optics["simulation"] = hashlib.sha256(physics.encode()).hexdigest()[:8]
        return optics


def rig_names() -> list[str]:
    return sorted((path.stem for path in SHIPPED.glob("*.toml")), key=lambda name: (name != "virtual", name))


def load_rig(rig: str | Path, changes: Mapping[str, Any] | None = None) -> RigFile:
    """A shipped rig, or a TOML file. `changes` replace single values in its tables; None removes a table."""
    path = SHIPPED / f"{str(rig).lower()}.toml" if str(rig).lower() in rig_names() else Path(rig)
    if not path.suffix and not path.exists():
        raise BadInput(unknown("rig", str(rig), rig_names()))
    values = read_toml(path)
    if "name" not in map(str.lower, values):
        values["name"] = path.stem
    if not changes:
        values["origin"] = path.stem if path.parent == SHIPPED else str(path.absolute())
    for key, change in (changes or {}).items():
        values[key] = values.get(key, {}) | change if isinstance(change, dict) else change
    return parse(RigFile, values, f"the rig file {path}")
