"""How much light an event stands for, from the best source that there is, and how well that is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.sensor_maps import sensor_maps

USUAL_CONTRAST = 0.13
SD_SHARES = {"given": 0, "sensor maps": 0.05, "the camera's nominal": 0.2, "assumed": 0.5}


@dataclass(frozen=True, eq=False)
class Thresholds:
    steps: NDArray[Any]  # [OFF or ON, y, x] or [OFF or ON, 1, 1]: changes of ln I, both positive
    contrast: float
    origin: str
    faulty: Mask | None  # hot or dead when the sensor was calibrated

    @property
    def sd_share(self) -> float:
        """Of the steps, and so of every amplitude."""
        return SD_SHARES[self.origin]


def thresholds_of(
    recording: Recording, contrast: float | None, off_contrast: float | None = None
) -> Thresholds:
    maps, setup = sensor_maps(recording), recording.metadata.events
    known = [contrast, maps and maps.contrast, setup and setup.nominal_contrast, USUAL_CONTRAST]
    origin, best = next(pair for pair in zip(SD_SHARES, known, strict=True) if pair[1])
    assert isinstance(best, float)
    on = np.log1p(best)
    steps = np.array([-np.log1p(-off_contrast) if off_contrast else on, on])[:, None, None]
    if maps and not contrast and not off_contrast:
        steps = np.array([maps.off, maps.on])
    return Thresholds(steps, best, origin, maps.hot | maps.dead if maps else None)
