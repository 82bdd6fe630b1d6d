"""Each calibration of a rig: how old it is, and whether it holds."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from evrig.instruments.rig_file import RigFile
from evrig.protocols.catalog import PROTOCOLS
from evrig.protocols.sensor_in_force import camera_identity
from evrig.recordings.calibrations import calibration_files
from evrig.recordings.files import now

OLD_DAYS = 30


@dataclass(frozen=True)
class Standing:
    protocol: str
    verdict: str
    is_good: bool


def checklist(rig: RigFile, devices: dict[str, Any]) -> list[Standing]:
    """`devices` is what each said of itself. A sensor's calibration goes with the camera, whatever the optics."""
    return [
        _standing(name, rig, devices)
        for name in PROTOCOLS.names()
        if name.startswith(("calibrate-", "register-"))
    ]


def _standing(protocol: str, rig: RigFile, devices: dict[str, Any]) -> Standing:
    optics, otherwise = rig.calibrated_optics(), "made for other optics"
    if protocol == "calibrate-sensor" and rig.event_camera:
        optics = camera_identity(rig, devices.get("event_camera", {}))
        otherwise = "made for another camera" if devices else "unknown until the camera is open"
    verdict = "never made"
    for path in reversed(calibration_files(protocol, rig.name)):
        try:
            stored = json.loads(path.read_bytes())
            days = (now() - datetime.fromisoformat(stored["made"])).days
            if (stored["simulated"], stored["optics"]) != (rig.simulated, optics):
                verdict = otherwise
                continue
        except (OSError, ValueError, KeyError):
            return Standing(protocol, f"{path.name} is damaged", False)
        age = "today" if days < 1 else "a day ago" if days < 2 else f"{days} days ago"
        if failures := stored.get("failures"):
            return Standing(protocol, f"FAILED {age}: {'; '.join(failures)}", False)
        doubt = ", due again" * (days > OLD_DAYS) + ", not accepted" * (not stored.get("in_force", True))
        return Standing(protocol, f"passed {age}{_accuracy(stored)}{doubt}", not doubt)
    return Standing(protocol, verdict, False)


def _accuracy(stored: dict[str, Any]) -> str:
    if "relative_error" in stored:
        return f", to {stored['relative_error']:.1%}"
    residual_px = stored.get("events", stored).get("residual_px")
    return "" if residual_px is None else f", to {residual_px:.2f} px"
