"""Open every device, then prove each cable with light and pulses (docs/wiring.md)."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from evrig.analysis.wording import shown
from evrig.instruments.clock import Clock
from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import RigFile
from evrig.protocols.control import Control
from evrig.protocols.wiring_check_probes import NotTested, Probes
from evrig.recordings.errors import EvrigError

if TYPE_CHECKING:
    from evrig.protocols.station import Station

EXCITATION_MW_MM2 = 3.0
IN_THE_BEAM = {"light_path", "projector"}
MARKS = {"ok": "ok", "failed": "FAILED", "skipped": "not tested"}


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "failed", "skipped"]
    text: str
    values: dict[str, Any] = field(default_factory=dict)  # read-backs, or what was measured


def check_rig(
    rig: RigFile,
    excitation_mw_mm2: float | None = None,
    control: Control | None = None,
    show: Callable[[Finding], None] = lambda finding: None,
    clock: Clock | None = None,
) -> list[Finding]:
    """It needs a fluorescent sample in view, and lights it for about 4 s. Nothing moves but a flip mirror."""
    control, findings = control or Control(), []
    current_a = min(rig.current_a(EXCITATION_MW_MM2), rig.limits.max_current_a)
    if excitation_mw_mm2 is not None:
        rig.limits.check_current(current_a := rig.current_a(excitation_mw_mm2))
    with (
        closing(Devices(rig, clock, control.ask, tolerant=True)) as devices,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        for finding in _findings(devices, Probes(devices, control, current_a, Path(folder))):
            findings.append(finding)
            show(finding)
            control.check()
    return findings


def check_job(station: "Station", excitation_mw_mm2: float | None = None) -> list[Finding]:
    """In the rig process. The devices are opened afresh, and each finding is sent as it comes."""
    station.close_devices()
    return check_rig(
        station.rig, excitation_mw_mm2, station, lambda finding: station.send("finding", finding)
    )


def verdict(rig: RigFile, findings: list[Finding]) -> str:
    failed, skipped = (
        sum(finding.status == status for finding in findings) for status in ("failed", "skipped")
    )
    counts = f"{len(findings) - failed - skipped} passed, {failed} failed, {skipped} not tested"
    return f"{rig.name}{' (simulated)' * rig.simulated}: {counts}"


def _findings(devices: Devices, probes: Probes) -> Iterator[Finding]:
    working = set()
    for role, settings in devices.rig.devices.items():
        finding = _identify(devices, role, f"{_name(role)} ({settings.driver})")
        working |= {role} if finding.status == "ok" else set()
        yield finding
    listed = set(devices.rig.devices)
    # A recording sets the mirror and the projector. In the dark it can do without those that have failed.
    devices.rig = devices.rig.model_copy(update=dict.fromkeys(IN_THE_BEAM - working))
    for subject, probe, needed in probes.all():
        if not listed.issuperset(needed):
            continue
        in_the_way = IN_THE_BEAM & listed if subject.startswith("light to") else set()
        if missing := sorted(in_the_way.union(needed) - working):
            yield Finding(subject, "skipped", f"it needs the {', the '.join(map(_name, missing))}")
            continue
        try:
            yield Finding(subject, "ok", *probe())
        except NotTested as reason:
            yield Finding(subject, "skipped", str(reason))
        except EvrigError as error:
            yield Finding(subject, "failed", str(error))


def _identify(devices: Devices, role: str, subject: str) -> Finding:
    if role in devices.failures:
        return Finding(subject, "failed", devices.failures[role].split("`open`: ", 1)[-1])
    try:
        values = devices[role].describe()
    except EvrigError as error:
        return Finding(subject, "failed", str(error))
    plain = {
        name: value for name, value in values.items() if name != "properties" and value not in ([], None, "")
    }
    text = "; ".join(f"{name} {shown(value)}" for name, value in plain.items() if name != "model")
    return Finding(subject, "ok", "; ".join(filter(None, [values.get("model"), text])), values)


def _name(role: str) -> str:
    return "timing device" if role == "timing" else role.replace("_", " ")
