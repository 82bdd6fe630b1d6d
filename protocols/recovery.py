"""Bring the devices back to how a run had them: after a fault, and when the run is resumed."""

from collections.abc import Callable
from typing import TypeVar

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError
from evrig.protocols.control import Control
from evrig.recordings.run_writer import RunWriter

REOPEN_WAIT_S = 2.0
Value = TypeVar("Value")


class Recovery:
    def __init__(self, devices: Devices, writer: RunWriter, control: Control) -> None:
        self._devices = devices
        self._writer = writer
        self._control = control
        self.filter: str | None = None  # the protocol's latest choice

    def resume(self) -> None:
        """A protocol that leaves the wheel as it is must find it as it was, whatever has run since."""
        wheel = self._devices.rig.filter_wheel
        began_with = self._writer.record.devices.get("filter_wheel", {}).get("filter")
        self._restore(began_with if wheel and not wheel.manual and began_with in wheel.filters else None)

    def retried(self, name: str, action: Callable[[], Value], may_retry: Callable[[], bool]) -> Value:
        """After a device's fault, open the rig again and try again, a bounded number of times."""
        tries = 0
        while True:
            try:
                if tries:
                    self._devices.reopen(REOPEN_WAIT_S)
                    self._control.check()
                    self._restore(self.filter)
                return action()
            except DeviceError as error:
                if tries == self._devices.rig.limits.retries or not may_retry():
                    raise
                tries, problem = tries + 1, f"{name} was tried again: {error}"
                self._writer.note("retry", step=name, problems=[problem])
                self._control.show_problem(problem)

    def _restore(self, filter_name: str | None) -> None:
        """They must be the very devices that the run began with."""
        now = self._devices.describe()
        for role, description in self._writer.record.devices.items():
            was, found = description.get("serial"), now.get(role, {}).get("serial")
            if was != found:
                raise DeviceError(
                    f"the {role.replace('_', ' ')} has the serial number {found}; the run began with {was}"
                )
        if filter_name:
            self._devices.filter_wheel.select(filter_name)
