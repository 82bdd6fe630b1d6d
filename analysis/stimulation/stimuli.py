"""What a stimulating protocol stores in each recording's tags, for its analysis."""

from typing import Any

import numpy as np

from evrig.recordings.metadata import Stored
from evrig.recordings.roi_files import Masks


class StoredRois(Stored):
    """ROIs in event-camera pixels. Each is its runs of flat pixel indices: start, stop, start, stop, ..."""

    shape: tuple[int, int]
    runs: dict[int, list[int]]

    @classmethod
    def of(cls, masks: Masks) -> "StoredRois":
        runs = {
            number: np.setxor1d(pixels, pixels + 1).tolist()
            for number, pixels in zip(masks.numbers, masks.pixels, strict=True)
        }
        return cls(shape=masks.shape, runs=runs)

    def masks(self) -> Masks:
        pixels: list[Any] = [
            np.concatenate(list(map(np.arange, runs[::2], runs[1::2]))) for runs in self.runs.values()
        ]
        return Masks(self.shape, pixels, list(self.runs))


class Pulse(Stored):
    number: int  # from 1, through the whole run
    onset_s: float
    rois: tuple[int, ...]  # none in a sham


class Stimuli(Stored):
    rois: StoredRois
    um_per_px: float
    pulse_s: float
    period_s: float
    dose_mj_mm2: dict[int, float]  # that one pulse gives each ROI which it lights
    dark: bool  # no lamp lights the sample between the pulses
    lamp_mw_mm2: float = 0  # steady light that bypasses the DMD
    whole_field_counts: dict[int, float] = {}  # in a frame, if the pulse's peak lit every mirror
    frame_share_of_peak: float | None = None  # what the brightest frame averages of a pulse
    pulses: list[Pulse] = []
    pulses_in_run: int = 0
