"""From ROIs in event-camera pixels to the DMD's mirrors."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.affine import Matrix, map_points, shift, warp_image, warp_labels
from evrig.protocols.targeting import MAX_ROIS
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Region
from evrig.recordings.roi_files import Masks, read_masks
from evrig.recordings.rois import Mask

DITHER_STEPS = 0.7548776662, 0.5698402910  # Roberts' R2 sequence, which spreads any share evenly


class Projection:
    """A DMD calibration, put to use."""

    def __init__(self, calibration: DmdCalibration) -> None:
        self.calibration = calibration
        self.shape = calibration.events.shape
        self.to_dmd: Matrix = np.linalg.inv(calibration.events.matrix).astype(float)
        self.to_frames: Matrix = calibration.events_to_frames()

    @cached_property
    def reach(self) -> Mask:
        """The event camera's pixels that the DMD can light."""
        return self.as_seen(np.ones(self.calibration.shape, bool))

    @cached_property
    def in_frames(self) -> Mask:
        """Those that the frame camera sees too."""
        return warp_labels(
            np.ones(self.calibration.frames.shape, bool), np.linalg.inv(self.to_frames), self.shape
        )

    def as_seen(self, pattern: Mask) -> Mask:
        return warp_labels(pattern, self.calibration.events.matrix, self.shape)

    def on_event_pixels(self, frame: NDArray[Any]) -> NDArray[np.float32]:
        return warp_image(frame, np.linalg.inv(self.to_frames), self.shape)

    def read(self, path: Path, with_frames: bool = False) -> Masks:
        return self.checked(read_masks(path, self.shape), with_frames)

    def checked(self, rois: Masks, with_frames: bool = False) -> Masks:
        if len(rois) > MAX_ROIS:
            raise BadInput(f"there are {len(rois)} ROIs, and {MAX_ROIS} is the most")
        for number, pixels in zip(rois.numbers, rois.pixels, strict=True):
            if outside := np.count_nonzero(~self.reach.flat[pixels]):
                raise BadInput(
                    f"ROI {number} is out of the DMD's reach ({outside} of its {len(pixels)} pixels); "
                    "redraw it, or move the sample"
                )
            if with_frames and not self.in_frames.flat[pixels].all():
                raise BadInput(
                    f"ROI {number} is out of the frame camera's view; redraw it, or set cameras to events"
                )
        return rois

    def pattern(self, rois: Masks, lit: Iterable[int], shares: Mapping[int, float] | None = None) -> Mask:
        """The mirrors that light those ROIs. A share under 1 turns on that share of a ROI's mirrors."""
        pattern = np.zeros(self.calibration.shape, bool)
        for number in lit:
            index = rois.numbers.index(number)
            box = _bounds(self.to_dmd, rois[index : index + 1], 3, pattern.shape)
            mirrors = warp_labels(rois[index], shift(-box.x, -box.y) @ self.to_dmd, (box.height, box.width))
            y, x = np.ogrid[box.slices]
            mirrors &= (x * DITHER_STEPS[0] + y * DITHER_STEPS[1]) % 1 < (shares or {}).get(number, 1)
            if not mirrors.any():
                raise BadInput(f"ROI {number} is too small or too dim to get a single mirror")
            pattern[box.slices] |= mirrors
        return pattern

    def brightness(self, rois: Masks) -> dict[int, float]:
        """Of the illumination at each ROI, against its brightest part."""
        tiles = np.array(self.calibration.brightness, float)
        tiles = tiles[tuple(ndimage.distance_transform_edt(np.isnan(tiles), None, False, True))]
        places = (map_points(self.to_dmd, rois.centres())[:, ::-1] + 0.5) * np.divide(
            tiles.shape, self.calibration.shape
        )
        levels = ndimage.map_coordinates(tiles, places.T - 0.5, order=1, mode="nearest")
        return dict(zip(rois.numbers, levels.tolist(), strict=True))

    def frame_region(self, rois: Masks, margin_px: float) -> Region:
        return _bounds(self.to_frames, rois, margin_px, self.calibration.frames.shape)


def _bounds(matrix: Matrix, rois: Masks, margin_px: float, shape: tuple[int, ...]) -> Region:
    left, top, width, height = rois.bounds()
    corners = map_points(matrix, [[x, y] for x in (left - 1, left + width) for y in (top - 1, top + height)])
    low, high = (
        (corners.min(axis=0) - margin_px).astype(int),
        (corners.max(axis=0) + margin_px).astype(int) + 1,
    )
    return Region(*low.tolist(), *(high - low).tolist()).within(Region(0, 0, shape[1], shape[0]))
