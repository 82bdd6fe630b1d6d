"""A grid of spots whose numbers are spelt out in binary, so that they are known however the DMD lies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.kernels.affine import AffineFit, fit_affine, map_points, scale_of
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.rois import Circle, Mask

Points = NDArray[np.float64]
RADIUS_PER_PITCH = 0.12
FEWEST_SPOTS = 6
LEAST_KEPT_SHARE = 0.75
LEAST_CONTRAST = 10  # times the background's spread
SMALLEST_SPOT_PX = 12


class SpotGrid:
    def __init__(self, shape: tuple[int, int], across: int) -> None:
        self.shape = shape
        pitch = shape[1] / across
        down = max(int(shape[0] / pitch + 0.3), 3)
        rows, columns = np.divmod(np.arange(down * across), across)
        self.centres = np.rint(np.column_stack([(columns + 0.5) * pitch, (rows + 0.5) * shape[0] / down]))
        self.radius = RADIUS_PER_PITCH * pitch

    def patterns(self) -> list[Mask]:
        """All spots, then for each binary digit those whose number, from 1, has it set."""
        numbers = np.zeros(self.shape, np.uint16)
        reach = int(self.radius)
        disc = Circle(reach, reach, self.radius).mask((2 * reach + 1,) * 2)
        for number, (x, y) in enumerate(self.centres.astype(int), 1):
            numbers[y - reach : y + reach + 1, x - reach : x + reach + 1] = number * disc
        return [numbers > 0, *(numbers >> digit & 1 > 0 for digit in range(len(self.centres).bit_length()))]

    def fit(self, images: Sequence[NDArray[Any]], camera: str) -> tuple[AffineFit, Points]:
        """The map to a camera, and the centres that it rests on. Each image shows a pattern, with zero for dark."""
        numbers, seen = _read_spots(images)
        known = (numbers >= 1) & (numbers <= len(self.centres))
        centres, seen = self.centres[numbers[known] - 1], seen[known]
        if len(centres) < FEWEST_SPOTS:
            raise EvrigError(
                f"the {camera} saw {len(centres)} whole spots, and {FEWEST_SPOTS} are needed; look at the slide, "
                "the focus and the light path, or raise spots_across"
            )
        try:
            for _ in range(int((1 - LEAST_KEPT_SHARE) * len(centres))):  # dust, or a misread number
                misses_px = fit_affine(centres, seen).misses_px
                if misses_px.max() <= max(3 * np.median(misses_px), 0.5) or len(centres) == FEWEST_SPOTS:
                    break
                centres, seen = (np.delete(points, misses_px.argmax(), axis=0) for points in (centres, seen))
            return fit_affine(centres, seen), np.hstack([centres, seen])
        except BadInput:
            raise EvrigError(f"the spots that the {camera} saw lie on one line; raise spots_across") from None


def _read_spots(images: Sequence[NDArray[Any]]) -> tuple[NDArray[np.int64], Points]:
    """The number and the centre of each spot that lies wholly in view."""
    smooth = ndimage.gaussian_filter(ndimage.median_filter(images[0].astype(np.float32), 3), 1)
    low, floor = np.quantile(smooth, [0.16, 0.5])
    smooth -= floor
    bright = np.quantile(smooth, 0.995)
    labels, _ = ndimage.label(smooth > max(bright / 5, LEAST_CONTRAST * (floor - low)))
    cut = {*labels[[0, -1]].flat, *labels[:, [0, -1]].flat}
    numbers, centres = [], []
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        inside = labels[box] == label
        if label in cut or inside.sum() < SMALLEST_SPOT_PX:
            continue
        levels = [np.median(image[box][inside]) for image in images]
        numbers.append(sum(1 << digit for digit, level in enumerate(levels[1:]) if level > levels[0] / 2))
        # Only its edge places a spot, so that uneven brightness within it does not.
        weights = np.clip(smooth[box] / np.quantile(smooth[box][inside], 0.75), 0.4, 0.7) - 0.4
        y, x = ndimage.center_of_mass(weights * inside)
        centres.append((x + box[1].start, y + box[0].start))
    return np.array(numbers, np.int64), np.array(centres).reshape(-1, 2)


def brightness_tiles(
    white: NDArray[Any], to_camera: NDArray[np.float64], shape: tuple[int, int], tiles: tuple[int, int]
) -> NDArray[np.float64]:
    """How bright each tile of the DMD is, against the brightest. NaN where the camera does not see its middle."""
    y, x = (np.indices(tiles) + 0.5) * np.divide(shape, tiles)[:, None, None] - 0.5
    seen = map_points(to_camera, np.stack([x, y], axis=-1))
    smooth = ndimage.uniform_filter(
        white.astype(np.float32), max(int(scale_of(to_camera) * shape[1] / tiles[1] / 2), 1)
    )
    levels = ndimage.map_coordinates(smooth, [seen[..., 1], seen[..., 0]], order=1, cval=np.nan, output=float)
    return levels / np.nanmax(levels)
