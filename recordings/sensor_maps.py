"""An event sensor's calibration, and its maps of each pixel (docs/sensor-calibration.md)."""

import contextlib
import shutil
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.calibrations import Calibration, calibration_folder, stored_calibrations
from evrig.recordings.errors import BadInput
from evrig.recordings.files import whole_file
from evrig.recordings.metadata import Region
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.run import read_record


@dataclass(frozen=True, eq=False)
class SensorMaps:
    """Each is indexed [y, x]. Thresholds are steps of ln(light), both positive and always finite."""

    on: NDArray[np.float32]
    off: NDArray[np.float32]
    hot: Mask
    dead: Mask
    measured: Mask  # elsewhere `on` and `off` hold the sensor's medians

    @property
    def contrast(self) -> float:
        """The relative change of light that makes an event in a typical pixel."""
        return float(np.expm1((np.median(self.on) + np.median(self.off)) / 2))

    def within(self, region: Region) -> "SensorMaps":
        return SensorMaps(*(getattr(self, plane.name)[region.slices].copy() for plane in fields(self)))

    def save(self, path: Path) -> None:
        planes: dict[str, Any] = vars(self) | {"on": self.on.astype("f2"), "off": self.off.astype("f2")}
        with whole_file(path) as draft:
            np.savez_compressed(draft, **planes)

    @classmethod
    def load(cls, path: Path) -> "SensorMaps":
        try:
            with np.load(path) as planes:
                on, off = planes["on"].astype(np.float32), planes["off"].astype(np.float32)
                return cls(on, off, planes["hot"], planes["dead"], planes["measured"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise BadInput(f"the sensor maps {path} are missing or damaged: {error}") from None


class SensorCalibration(Calibration):
    """It belongs to the camera and not to the optics, so `optics` holds only what names the camera."""

    protocol: ClassVar[str] = "calibrate-sensor"
    thresholds: tuple[int, ...]
    figures: tuple[dict[str, Any], ...]  # one for each threshold
    failures: tuple[str, ...]  # the limits that it missed
    in_force: bool  # later runs use it

    def maps_file(self, threshold: int, run: Path | None = None) -> Path:
        """Among this computer's calibrations, or a run's own copy."""
        folder = run / "calibrations" if run else calibration_folder(self.rig)
        return folder / f"sensor-{self.made:%Y%m%d-%H%M%S-%f}-threshold{threshold:+}.npz"

    def copy_maps(self, run: Path) -> None:
        """So that the run is analysed the same on any computer."""
        for threshold in self.thresholds:
            with whole_file(self.maps_file(threshold, run), overwrite=True) as draft:
                shutil.copyfile(self.maps_file(threshold), draft)


def sensor_calibrations(rig: str, camera: dict[str, Any]) -> list[SensorCalibration]:
    """Of this very camera, oldest first."""
    return [found for found in stored_calibrations(SensorCalibration, rig) if found.optics == camera]


def sensor_maps(recording: Recording) -> SensorMaps | None:
    """Those in force when a run's recording was made. None if its threshold setting had not been calibrated."""
    run, setup = recording.path.absolute().parent.parent, recording.metadata.events
    stored = None
    with contextlib.suppress(BadInput):
        stored = read_record(run).calibrations.get(SensorCalibration.protocol)
    if stored is None or setup is None or setup.threshold not in stored["thresholds"]:
        return None
    assert setup.threshold is not None
    maps = SensorMaps.load(SensorCalibration.model_validate(stored).maps_file(setup.threshold, run))
    x, y, tags = 0, 0, recording.metadata.tags
    while "cut_from" in tags:
        left, top, *_ = tags["cut_from"]["region"]
        x, y, tags = x + left, y + top, tags["cut_from"]["tags"]
    return maps.within(Region(x, y, recording.width, recording.height))
