"""Calibrations: dated, tied to the optics they were made with, and never replaced."""

from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, file_name, write_text
from evrig.recordings.metadata import FORMAT_VERSION, FormatVersion, Stored
from evrig.recordings.parameters import refusal


class Calibration(Stored):
    protocol: ClassVar[str]  # the protocol that makes it
    format_version: FormatVersion = FORMAT_VERSION
    made: datetime
    rig: str
    simulated: bool
    optics: dict[str, Any]


class IrradianceCalibration(Calibration):
    """Irradiance on the event sensor, from sCMOS counts."""

    protocol: ClassVar[str] = "calibrate-irradiance"
    uw_mm2_per_count_rate: float  # times (counts - dark) per second of exposure, in one sCMOS pixel
    relative_error: float
    # How bright the calibration's own sample was. Dry runs plan with it; real runs measure again.
    currents_a: tuple[float, ...]
    sample_uw_mm2: tuple[float, ...]
    powers_uw: tuple[float, ...]
    count_rates: tuple[float, ...]  # summed over the frame


class CameraMap(Stored):
    shape: tuple[int, int]  # of the camera: height, width
    matrix: list[list[float]]  # 3 x 3, from a mirror's (x, y, 1) to the camera's pixels
    residual_px: float
    spots: list[list[float]]  # x and y on the DMD, then x and y as seen


class DmdCalibration(Calibration):
    """Where the DMD's mirrors land in each camera."""

    protocol: ClassVar[str] = "calibrate-dmd"
    shape: tuple[int, int]  # of the DMD
    events: CameraMap
    frames: CameraMap
    brightness: list[list[float | None]]  # of tiles of the DMD, against the brightest; None where unseen

    def events_to_frames(self) -> NDArray[np.float64]:
        return np.array(self.frames.matrix) @ np.linalg.inv(self.events.matrix).astype(float)


class CameraRegistration(Calibration):
    """Where the sCMOS's pixels lie on the event sensor."""

    protocol: ClassVar[str] = "register-cameras"
    frames_to_events: tuple[tuple[float, float, float], ...]  # 3 x 3, acting on (x, y, 1) of the whole sensor
    frame_points: tuple[tuple[float, float], ...]
    event_points: tuple[tuple[float, float], ...]
    residual_px: float


Kind = TypeVar("Kind", bound=Calibration)


class MissingCalibration(BadInput):
    def __init__(self, message: str, protocol: str = "") -> None:
        super().__init__(message)
        self.protocol = protocol


def calibration_folder(rig: str) -> Path:
    return data_folder() / "calibrations" / file_name(rig)


def save_calibration(calibration: Calibration) -> Path:
    folder = calibration_folder(calibration.rig)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{calibration.protocol}-{calibration.made:%Y%m%d-%H%M%S-%f}.json"
    write_text(path, calibration.model_dump_json(indent=2))
    return path


def calibration_files(protocol: str, rig: str) -> list[Path]:
    return sorted(calibration_folder(rig).glob(f"{protocol}-*.json"))


def stored_calibrations(kind: type[Kind], rig: str) -> list[Kind]:
    """Oldest first."""
    found = []
    for path in calibration_files(kind.protocol, rig):
        try:
            found.append(kind.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            raise refusal(error, f"the calibration {path} cannot be used") from None
    return sorted(found, key=lambda calibration: calibration.made)


def latest_calibration(kind: type[Kind], rig: str, simulated: bool, optics: dict[str, Any]) -> Kind:
    """The newest one made with these very optics."""
    candidates = [found for found in stored_calibrations(kind, rig) if found.simulated == simulated]
    for found in reversed(candidates):
        if found.optics == optics:
            return found
    cause = f"rig {rig} has not been calibrated"
    if candidates:
        then = candidates[-1].optics
        changes = [
            f"{key} was {then.get(key)}, now {optics[key]}" for key in optics if then.get(key) != optics[key]
        ]
        cause = f"the calibration of rig {rig} is for other optics ({'; '.join(changes)})"
    raise MissingCalibration(f"{cause}: run {kind.protocol} first", kind.protocol)
