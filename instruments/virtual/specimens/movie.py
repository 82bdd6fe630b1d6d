"""Any TIFF movie on the stage, so that frames from a real microscope can be seen through the event camera."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings
from evrig.recordings.data import grey
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import InputFile
from evrig.recordings.readers import open_recording

MAX_VALUES = 500_000_000


class MovieSettings(SpecimenSettings):
    file: InputFile
    frame_rate_hz: float = Field(10, gt=0, le=2000)
    um_per_px: float = Field(1.3, ge=0.1, le=100)
    dark_counts: float = Field(0, description="Taken off every pixel")
    brightness: NonNegativeFloat = Field(1, description="Of the movie's mean")
    bleaching_dose_mj_mm2: PositiveFloat = 1e12

    def build(self, random: np.random.Generator) -> Specimen:
        return Movie(self)


class Movie(Specimen):
    """It plays forwards, then backwards, and so on, because a jump to its start would fire every pixel."""

    def __init__(self, settings: MovieSettings) -> None:
        stack = open_recording(settings.file)
        if not 0 < stack.frame_count * stack.width * stack.height <= MAX_VALUES:
            raise BadInput(
                f"{settings.file} holds {stack.frame_count} frames of {stack.width} x {stack.height} pixels; "
                f"a movie specimen takes 1 frame to {MAX_VALUES} values"
            )
        frames = np.array([grey(image) for image in stack.images()], np.float32)
        np.fmax(frames - settings.dark_counts, 0, out=frames)
        if not 0 < frames.mean() < np.inf:
            raise BadInput(
                f"{settings.file} holds no finite light above {settings.dark_counts:g} dark counts"
            )
        frames *= settings.brightness / frames.mean()
        self.frames, self.shape, self.um_per_px = frames, frames.shape[1:], settings.um_per_px
        self._rate_hz = settings.frame_rate_hz
        self.keyframe_s = 0.5 / settings.frame_rate_hz
        self.step_s = min(2e-3, self.keyframe_s / 2)
        self.bleaching_dose_mj_mm2 = settings.bleaching_dose_mj_mm2

    def emission(self, time_s: float, lit: Grid) -> Grid:
        last = len(self.frames) - 1
        place = last - abs(time_s * self._rate_hz % (2 * last) - last) if last else 0
        before, late = int(place), np.float32(place % 1)
        return ((1 - late) * self.frames[before] + late * self.frames[min(before + 1, last)]) * lit
