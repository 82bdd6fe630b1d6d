"""Frame stacks: plain TIFF, ImageJ, OME-TIFF and Micro-Manager's, through tifffile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from evrig.recordings.data import Events, FrameTimes, grey
from evrig.recordings.errors import BadInput, NeedsOption, describe
from evrig.recordings.metadata import FrameSetup, Metadata, Region
from evrig.recordings.read_options import ReadOptions
from evrig.recordings.readers.tiff_planes import Stack
from evrig.recordings.readers.tiff_timing import Timing, read_timing
from evrig.recordings.recording import MAX_FRAME_SIDE, Recording

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it logs is reported as problems


class TiffRecording(Recording):
    """Frames and no events. What the file leaves open is asked for when it is first needed."""

    MAX_SIDE = MAX_FRAME_SIDE

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        with self._refusing_damage(), tifffile.TiffFile(path) as file:
            stack = self._stack = Stack(path, file, options.dataset)
            if (options.channel or 1) > stack.channels:
                raise BadInput(f"{path} has no channel {options.channel}, only {stack.channels}")
            self._channel = (options.channel or 1) - 1
            timing = read_timing(file, stack, self._channel)
        self._which_channel = ""
        if stack.channels > 1 and not options.channel:
            self._which_channel = f"it has {stack.channels} channels; give the read option channel"
        self._times, self._which_rate = _frame_times(timing, options, len(stack.planes))
        problems = [*stack.problems, *filter(None, (self._which_channel, self._which_rate))]
        was = timing.origin.metadata if timing.origin else Metadata()
        setup = FrameSetup(
            region=Region(0, 0, stack.width, stack.height),
            exposure_s=self._times.exposure_us[0] / 1e6,
            um_per_px=timing.um_per_px if timing.um_per_px and 0 < timing.um_per_px < np.inf else None,
        )
        metadata = Metadata(simulated=was.simulated, frames=setup, problems=(*was.problems, *problems))
        super().__init__(path, stack.width, stack.height, metadata)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except Exception as error:  # on a damaged file, tifffile and its codecs raise every kind
            raise BadInput(f"{self.path} cannot be read as a TIFF stack: {describe(error)}") from None

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        return iter(())

    @property
    def frame_count(self) -> int:
        return len(self._stack.planes)

    @cached_property
    def frame_times(self) -> FrameTimes:
        if self._which_rate:
            raise NeedsOption(f"{self.path}: {self._which_rate}")
        return self._times

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        if self._which_channel:
            raise NeedsOption(f"{self.path}: {self._which_channel}")
        colours = self._stack.page_axes.find("S")
        with self._refusing_damage():
            for image in self._stack.read(planes[self._channel] for planes in self._stack.planes[first:stop]):
                yield grey(np.moveaxis(image, colours, -1)) if colours >= 0 else image

    def info(self) -> dict[str, Any]:
        if not self._which_rate:
            return super().info()
        known = {"width": self.width, "height": self.height, **asdict(self.counts), "triggers": 0}
        problems = list(self.metadata.problems)
        return known | {
            "frames": self.frame_count,
            "duration_s": None,
            "simulated": self.simulated,
            "problems": problems,
        }


def _frame_times(timing: Timing, options: ReadOptions, count: int) -> tuple[FrameTimes, str]:
    """Also what to ask, if the times are unknown. An unstated exposure fills the frame's interval."""
    question, times_s = "", timing.times_s
    if options.frame_rate_hz:
        times_s = np.arange(count) / options.frame_rate_hz
    if times_s is None or not (np.abs(times_s) < 1e11).all() or (np.diff(times_s) < 0.5e-6).any():
        cause = (
            "it states no frame times"
            if times_s is None
            else "its frame times are unusable (they do not rise)"
        )
        question = (
            f"{cause}; give the read option frame_rate_hz, or pair it with triggers" if count > 1 else ""
        )
        times_s = np.zeros(count)
    exposures_s = np.full(count, options.exposure_ms / 1e3) if options.exposure_ms else timing.exposures_s
    if exposures_s is None or not ((exposures_s >= 0) & (exposures_s < 1e7)).all():
        exposures_s = np.full(count, np.median(np.diff(times_s)) if count > 1 else 0)
    start_us = timing.origin.start_us if timing.origin else 0
    return FrameTimes(
        start_us + np.rint(times_s * 1e6).astype(np.int64), np.rint(exposures_s * 1e6)
    ), question
