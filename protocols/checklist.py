"""Each calibration of a rig: how old it is, and whether it holds."""

import json
from dataclasses import dataclass
from datetime import datetime

from evrig.instruments.rig_file import RigFile
from evrig.protocols.catalog import PROTOCOLS
from evrig.recordings.calibrations import calibration_files
from evrig.recordings.files import now

OLD_DAYS = 30


@dataclass(frozen=True)
class Standing:
    protocol: str
    verdict: str
    is_good: bool


def checklist(rig: RigFile) -> list[Standing]:
    return [
        _standing(name, rig) for name in PROTOCOLS.names() if name.startswith(("calibrate-", "register-"))
    ]


def _standing(protocol: str, rig: RigFile) -> Standing:
    verdict = "never made"
    for path in reversed(calibration_files(protocol, rig.name)):
        try:
            stored = json.loads(path.read_bytes())
            days = (now() - datetime.fromisoformat(stored["made"])).days
            if (stored["simulated"], stored["optics"]) != (rig.simulated, rig.calibrated_optics()):
                verdict = "made for other optics"
                continue
        except (OSError, ValueError, KeyError):
            return Standing(protocol, f"{path.name} is damaged", False)
        age = "today" if days < 1 else f"{days} days ago"
        passed = stored.get("passed", True)
        error = f", to {stored['relative_error']:.1%}" if "relative_error" in stored else ""
        return Standing(
            protocol,
            f"{'passed' if passed else 'FAILED'} {age}{error}" + ", due again" * (days > OLD_DAYS),
            passed and days <= OLD_DAYS,
        )
    return Standing(protocol, verdict, False)
