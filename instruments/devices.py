"""A rig's devices, open, and the safe state."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from evrig.instruments import interfaces
from evrig.instruments.clock import Clock, VirtualClock
from evrig.instruments.guard import Guarded
from evrig.instruments.interfaces import DeviceError
from evrig.instruments.rig_file import RigFile
from evrig.instruments.settings import Site, nobody
from evrig.recordings.errors import EvrigError
from evrig.recordings.files import now

SAFE_STATE = {"light": "darken", "timing": "stop", "projector": "darken"}
MAY_BE_LIT = "THE LIGHT MAY STILL BE ON"
log = logging.getLogger("evrig")


class RigLock:
    """One program at a time, of any account, drives real hardware. The system frees the lock when its holder dies."""

    def __init__(self, rig: RigFile) -> None:
        everybodys = os.environ.get("EVRIG_LOCKS") or os.environ.get("PUBLIC") or tempfile.gettempdir()
        folder = Path(everybodys) / "evrig-locks"
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)
        self._lock = FileLock(folder / "hardware.lock", mode=0o666, thread_local=False)
        holder = folder / "hardware.holder"
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            who = holder.read_text(encoding="utf-8") if holder.exists() else "another program"
            raise DeviceError(f"the rig is in use by {who}") from None
        with contextlib.suppress(OSError):  # the note is a courtesy, and the last may be another account's
            holder.unlink(missing_ok=True)
            holder.write_text(f"process {os.getpid()}, as {rig.name}, since {now():%Y-%m-%d %H:%M}", "utf-8")

    def release(self) -> None:
        self._lock.release()


class Devices:
    """Opens every device of the rig, or those in `roles`. One that fails to open is an error.

    A wiring check is `tolerant`: it gets those that did open, and `failures` says why the others did not.
    """

    def __init__(
        self,
        rig: RigFile,
        clock: Clock | None = None,
        ask: Callable[[str], str] = nobody,
        roles: tuple[str, ...] | None = None,
        tolerant: bool = False,
    ) -> None:
        self.rig = rig
        self.failures: dict[str, str] = {}
        self._tolerant = tolerant
        self.clock = clock or (VirtualClock() if rig.simulated else Clock())
        self.site = Site(rig, self.clock, ask)
        self._roles = [role for role in rig.devices if roles is None or role in roles]
        self._open: dict[str, Guarded] = {}
        self._lock = None if rig.simulated else RigLock(rig)
        try:
            self._open_all()
        except BaseException:
            self.close()
            raise

    def _open_all(self) -> None:
        failures = self.failures
        failures.clear()
        for role in self._roles:
            if failures and not self._tolerant and role not in SAFE_STATE:
                break  # opening darkens, so those that can make light are all tried
            try:
                self._open[role] = Guarded(role, self.rig.need(role), self.site)
            except DeviceError as error:
                failures[role] = str(error)
        if failures and not self._tolerant:
            raise DeviceError("; ".join(failures.values()))
        self.darken()

    def __getitem__(self, role: str) -> Any:
        self.rig.need(role)
        if role not in self._open:
            raise DeviceError(f"the {role.replace('_', ' ')} is not open")
        return self._open[role]

    @property
    def light(self) -> interfaces.Light:
        return self["light"]

    @property
    def timing(self) -> interfaces.Timing:
        return self["timing"]

    @property
    def projector(self) -> interfaces.Projector:
        return self["projector"]

    @property
    def event_camera(self) -> interfaces.EventCamera:
        return self["event_camera"]

    @property
    def frame_camera(self) -> interfaces.FrameCamera:
        return self["frame_camera"]

    @property
    def filter_wheel(self) -> interfaces.FilterWheel:
        return self["filter_wheel"]

    @property
    def light_path(self) -> interfaces.LightPath:
        return self["light_path"]

    @property
    def stage(self) -> interfaces.Stage:
        return self["stage"]

    @property
    def power_meter(self) -> interfaces.PowerMeter:
        return self["power_meter"]

    def describe(self) -> dict[str, Any]:
        return {role: device.describe() for role, device in self._open.items()}

    def darken(self) -> None:
        """LED off, outputs at zero, projector dark. They are told together, so one that stalls delays no other."""
        opened = dict(self._open)
        waits = {role: opened[role].begin(method) for role, method in SAFE_STATE.items() if role in opened}
        failures = {}
        for role, finish in waits.items():
            try:
                finish()
            except EvrigError as error:
                failures[role] = str(error)
        causes = "; ".join(failures.values())
        if failures and "light" in opened and "light" not in failures:
            raise DeviceError(f"the LED is off, but {causes}")
        if failures:
            raise DeviceError(f"{MAY_BE_LIT}; check it at the LED driver: {causes}")

    def reopen(self, wait_s: float = 0) -> None:
        """After a fault. Every setting is made again by the step that needs it."""
        self._close_all()
        self.clock.sleep(wait_s)
        self._open_all()

    def _close_all(self) -> None:
        try:
            self.darken()
        except DeviceError as error:
            log.critical("%s", error)
        while self._open:
            with contextlib.suppress(EvrigError):
                self._open.popitem()[1].close()

    def close(self) -> None:
        self._close_all()
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
