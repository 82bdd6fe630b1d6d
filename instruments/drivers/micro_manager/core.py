"""The core that a rig's Micro-Manager devices share. The first to open starts it, and the last to close ends it."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from pydantic import Field, PositiveFloat

from evrig.instruments.drivers.vendor import advice, confirm, library
from evrig.instruments.interfaces import Device, DeviceError
from evrig.instruments.settings import DeviceSettings, MicroManager, Site

Opened = TypeVar("Opened", bound=Device)
_starting = Lock()


class MicroManagerSettings(DeviceSettings):
    device: str = Field(description="Its label in the Micro-Manager configuration")
    properties: dict[str, str] = Field({}, description="Set in this order when it opens, and read back")
    open_timeout_s: PositiveFloat = 120  # the configuration loads every device that it names

    def attach(self, site: Site, build: Callable[["Attached"], Opened]) -> Opened:
        with contextlib.ExitStack() as on_failure:
            attached = on_failure.enter_context(contextlib.closing(Attached(site, self.device)))
            if self.device not in (labels := attached.core.get_loaded_devices()):
                raise DeviceError(
                    f"the configuration has no {self.device}; set `device` to one of: {', '.join(labels)}"
                )
            attached.set(self.properties)
            device = build(attached)
            on_failure.pop_all()
        return device


class Attached:
    """One device's hold on the core."""

    def __init__(self, site: Site, label: str) -> None:
        self.label = label
        self._shared = site.shared
        with _starting:
            if not site.shared.get("micro-manager users"):
                site.shared["micro-manager"] = _start(site.rig.micro_manager)
            self.core: Any = site.shared["micro-manager"]
            site.shared.setdefault("micro-manager users", set()).add(self)

    @property
    def is_open(self) -> bool:
        return self in self._shared["micro-manager users"]

    def set(self, properties: Mapping[str, str]) -> None:
        core, label = self.core, self.label
        for name, value in properties.items():
            if not core.has_property(label, name):
                raise DeviceError(f"{label} has no property {name!r}; see Micro-Manager's property browser")
            allowed = core.get_allowed_property_values(label, name)
            if allowed and value not in allowed:
                raise DeviceError(f"{name} cannot be {value!r}; choose from: {', '.join(allowed)}")
            core.set_property(label, name, value)
            core.wait_for_device(label)
            found = core.get_property(label, name)
            try:
                confirm(name, float(value), float(found), 1e-4)  # the core keeps four decimals
            except ValueError:
                confirm(name, value, found)

    def describe(self) -> dict[str, Any]:
        core, label = self.core, self.label
        properties = {name: core.get_property(label, name) for name in core.get_device_property_names(label)}
        described = {"model": f"{core.get_device_library(label)} {core.get_device_name(label)}"}
        for name in ("CameraID", "SerialNumber"):
            if name in properties:
                described["serial"] = properties[name]
        return described | {"properties": properties}

    def close(self) -> None:
        with _starting:
            if self.is_open:
                self._shared["micro-manager users"].remove(self)
                if not self._shared["micro-manager users"]:
                    library("pycromanager").stop_headless()


def _start(settings: MicroManager | None) -> Any:
    if settings is None:
        raise DeviceError("the rig file needs a [micro_manager] table, with `folder` and `config`")
    folder = Path(settings.folder).expanduser().absolute()
    config = folder / Path(settings.config).expanduser()
    if not folder.is_dir():
        raise DeviceError(
            f"there is no folder {settings.folder}; install Micro-Manager 2 and this device's driver, plug it in, "
            "and set `folder` in [micro_manager]"
        )
    if not config.is_file():
        raise DeviceError(
            f"there is no {config}; make it with Micro-Manager's Hardware Configuration Wizard, "
            "and set `config` in [micro_manager]"
        )
    pycromanager = library("pycromanager")
    with advice(
        f"{config.name} does not load; switch on all its devices, close Micro-Manager and NIS-Elements, "
        "and see that Micro-Manager has the device interface version of pymmcore"
    ):
        pycromanager.start_headless(
            str(folder), str(config), python_backend=True, buffer_size_mb=settings.buffer_mb
        )
    return pycromanager.Core()
