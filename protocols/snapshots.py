"""The frame camera's live picture: where it lies on the event camera's, and as a file."""

import contextlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.interfaces import Image
from evrig.instruments.rig_file import RigFile
from evrig.recordings.calibrations import CameraRegistration, DmdCalibration, latest_calibration
from evrig.recordings.errors import BadInput
from evrig.recordings.files import data_folder, now


def frame_to_event_pixels(rig: RigFile) -> tuple[NDArray[np.float64], bool]:
    """A 3 x 3 map, and whether it was measured. Otherwise it has the nominal scale, centre on centre."""
    events, frames = rig.event_camera, rig.frame_camera
    if not (events and frames):
        return np.eye(3), False
    which = rig.name, rig.simulated, rig.calibrated_optics()
    with contextlib.suppress(BadInput):
        return np.array(latest_calibration(CameraRegistration, *which).frames_to_events), True
    with contextlib.suppress(BadInput):
        matrix = np.linalg.inv(latest_calibration(DmdCalibration, *which).events_to_frames())
        return matrix / matrix[2, 2], True
    scale = rig.frame_um_per_px / rig.event_um_per_px
    x, y = (
        (events.width - 1 - scale * (frames.width - 1)) / 2,
        (events.height - 1 - scale * (frames.height - 1)) / 2,
    )
    return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]), False


def save_snapshot(image: Image, rig: RigFile) -> Path:
    from evrig.analysis.storage import write_image

    path = data_folder() / "snapshots" / f"{now():%Y%m%d-%H%M%S-%f}{'-simulated' * rig.simulated}.tif"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_image(image, path, rig.frame_um_per_px, rig.simulated)
    return path
