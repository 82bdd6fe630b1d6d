"""How much of the disk a run takes, and the reserve that it leaves."""

import shutil
from pathlib import Path

from evrig.instruments.rig_file import RigFile
from evrig.recordings.errors import BadInput
from evrig.recordings.files import nearest_existing

EVENT_BYTES_PER_S = 3.2e6  # a million events a second; nobody knows beforehand how many will come
USUAL_COMPRESSION, BEST_COMPRESSION = 0.6, 0.3  # of frames


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(nearest_existing(folder)).free


def check_disk(folder: Path, needed_bytes: float, rig: RigFile) -> None:
    """It stops a run while what has been written can still be sealed."""
    free, reserve_gb = free_bytes(folder), rig.limits.disk_reserve_gb
    if free < needed_bytes + reserve_gb * 1e9:
        raise BadInput(
            f"the disk has {free / 1e9:.3g} GB free, and {needed_bytes / 1e9:.3g} GB are needed "
            f"beside the reserve of {reserve_gb:g} GB (disk_reserve_gb)"
        )
