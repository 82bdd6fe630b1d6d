"""Find cells from events alone: the strongest compact patch that rises as one, again and again."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.morphology import disk

from evrig.analysis.calcium.motion import Motion
from evrig.analysis.calcium.movies import blur, coarse_movie
from evrig.analysis.calcium.support import support
from evrig.analysis.calcium.trains import Array, Pixels, Trains
from evrig.recordings.rois import Mask

MOST_VALUES = 80_000_000  # of the movie that is searched at once
LEAST_BINS = 100
MOST_CELLS, MOST_MISSES = 5000, 30  # misses in a row
SQUARES_ACROSS = 7  # a cell, in the movie that is searched
TIMES_FLOOR = 2.5  # a seed's power over the field's usual
EDGE = 0.5  # of a footprint's height
AREAS = (0.25, 3.0)  # over that of a round cell of the usual diameter
SMALL = 0.55  # of the usual area
LONGEST = 2.3  # length over width
Box = tuple[slice, slice]


def usual_diameter_px(trains: Trains, bins_s: Array, motion: Motion | None) -> float:
    side = -(-max(trains.shape) // 320)
    rises = _rises(trains, bins_s[:300], side, motion)
    rises -= np.median(rises[::4, ::4], axis=(0, 1))
    rises = blur(rises, 1)
    # What motion leaves at edges goes both ways, and transients mostly one way.
    power = np.mean(rises * (np.abs(rises) if motion else rises), axis=2).clip(0)
    return side * blob_diameter_px(np.sqrt(np.maximum(power - 2 * np.median(power), 0)))


def blob_diameter_px(image: Array) -> float:
    """Of the clearest bright blobs, by the scale at which the Laplacian answers most."""
    sigmas = np.geomspace(1.2, max(min(image.shape) / 6, 2), 16)
    space = np.array([-(sigma**2) * ndimage.gaussian_laplace(image, sigma, truncate=3.5) for sigma in sigmas])
    peaks = (space == ndimage.maximum_filter(space, 3)) & (space >= space.max() / 2)
    return float(2 * np.sqrt(2) * np.median(sigmas[np.nonzero(peaks)[0]])) if peaks.any() else 10.0


def find_cells(trains: Trains, bins_s: Array, diameter_px: float, motion: Motion | None) -> list[Pixels]:
    """From top to bottom. They may overlap. A long recording is searched a stretch at a time."""
    side = max(round(diameter_px / SQUARES_ACROSS), 1)
    most_bins = max(MOST_VALUES * side**2 // trains.masked.size, LEAST_BINS)
    taken = np.zeros([-(-size // side) for size in trains.shape], bool)
    cells: list[Pixels] = []
    for part_s in np.array_split(bins_s, -(-len(bins_s) // most_bins)):
        known, misses = taken.copy(), 0
        search = _Search(_rises(trains, part_s, side, motion), diameter_px / side, taken)
        while len(cells) < MOST_CELLS and misses < MOST_MISSES and (seed := search.best_seed()):
            misses += not known[seed]
            if found := search.take(seed):
                pixels = _at_full_size(*found, side, trains.shape)
                if support(trains, trains.unmasked(pixels), part_s).enough:
                    cells.append(pixels)
                    misses = 0
        del search  # before the next stretch's movie is made
    return sorted(_without_dendrites(trains, cells, bins_s, diameter_px), key=lambda pixels: pixels.mean())


def _without_dendrites(
    trains: Trains, cells: list[Pixels], bins_s: Array, diameter_px: float
) -> list[Pixels]:
    """A small patch that rises with a whole cell nearby is a part of that cell."""
    if not cells:
        return cells
    areas = np.array([len(pixels) for pixels in cells])
    groups = np.repeat(np.arange(len(cells)), areas)
    rises = np.diff(trains.levels(np.concatenate(cells), bins_s, groups))
    rises /= np.linalg.norm(rises, axis=1, keepdims=True)
    centres = np.array([np.mean(np.divmod(pixels, trains.shape[1]), axis=1) for pixels in cells])
    small = areas < SMALL * np.quantile(areas, 0.7)
    near = cdist(centres, centres[~small]) < 6 * diameter_px
    owned = small & np.any(near & (rises @ rises[~small].T > 0.6), axis=1)
    return [pixels for pixels, is_owned in zip(cells, owned, strict=True) if not is_owned]


def _rises(trains: Trains, bins_s: Array, side: int, motion: Motion | None) -> Array:
    rises = np.diff(coarse_movie(trains, bins_s, side))
    if motion:
        basis = np.linalg.qr(np.diff(motion.artefacts(bins_s)).T)[0].astype(np.float32)
        for row in rises:
            row -= row @ basis @ basis.T
    return rises


class _Search:
    def __init__(self, rises: Array, diameter: float, taken: Mask) -> None:
        """The somata that it finds are added to `taken`."""
        self._diameter, self._taken = diameter, taken
        for first in range(0, rises.shape[2], 200):
            part = rises[..., first : first + 200]
            part[:] = blur(part, max(diameter / 12, 0.6)) - blur(part, 2 * diameter)
        self._rises = rises
        self._power = self._power_in((slice(None), slice(None)))
        lit = self._power[self._power > 0]
        self._floor = float(np.quantile(lit, 0.3)) if lit.size else np.inf
        self._untried = np.ones(self._power.shape, bool)

    def best_seed(self) -> tuple[int, ...] | None:
        power = self._power * self._untried
        seed = tuple(map(int, np.unravel_index(power.argmax(), power.shape)))
        return seed if power[seed] > TIMES_FLOOR * self._floor else None

    def take(self, seed: tuple[int, ...]) -> tuple[Array, Mask, Box] | None:
        """Take what rises with the seed out of the movie. If it is a cell, return its footprint, soma and place."""
        box = self._around(seed, 3)
        movie = self._rises[box]
        y, x = np.ogrid[
            box[0].start : box[0].start + len(movie), box[1].start : box[1].start + movie.shape[1]
        ]
        distance = np.hypot(y - seed[0], x - seed[1]) / self._diameter
        soma = core = distance <= 0.25
        self._untried[box] &= ~core
        for _ in range(3):
            course = movie[soma].mean(axis=0)
            footprint = movie @ course / max(course @ course, 1e-30)
            footprint /= max(np.quantile(footprint[core], 0.7), 1e-30)
            body = ndimage.binary_opening(footprint > EDGE, disk(max(round(self._diameter / 6), 1)))
            parts, _ = ndimage.label(body)
            if not parts[core].any():
                return None
            body = parts == np.bincount(parts[core & body]).argmax()
            soma = ndimage.binary_fill_holes(body) & (distance < 1.2)
        is_cell = self._is_round(soma) and self._is_new(box, soma) and self._stands_out(course)
        movie -= (movie @ course / (course @ course))[..., None] * course
        self._power[box] = self._power_in(box)
        if not is_cell:
            return None
        self._taken[box] |= soma
        return footprint, soma, box

    def _is_round(self, soma: Mask, least_area: float = AREAS[0], longest: float = LONGEST) -> bool:
        area = soma.sum() / (np.pi * self._diameter**2 / 4)
        if not least_area <= area <= AREAS[1] or soma.sum() < 3:
            return False
        narrow, long = np.linalg.eigvalsh(np.cov(np.nonzero(soma))) + 1 / 12
        return bool(long <= longest**2 * narrow)

    def _is_new(self, box: Box, soma: Mask) -> bool:
        """A cell leaves some of itself behind, as events follow light unevenly, and crescents if it moves."""
        shared = self._taken[box][soma].mean()
        return bool(shared < 0.1 or (shared < 0.6 and self._is_round(soma, 0.6, 1.6)))

    def _stands_out(self, course: Array) -> bool:
        """By a few large rises, or by being far busier than the field."""
        usual = 1.48 * np.median(np.abs(course - np.median(course)))
        return bool(np.abs(course).max() > 6 * usual or np.mean(course**2) > 4 * TIMES_FLOOR * self._floor)

    def _around(self, seed: tuple[int, ...], diameters: float) -> Box:
        reach = round(diameters * self._diameter)
        rows, columns = (slice(max(place - reach, 0), place + reach + 1) for place in seed)
        return rows, columns

    def _power_in(self, box: Box) -> Array:
        movie = self._rises[box]
        parts = (
            blur(movie[..., first : first + 200], self._diameter / 5)
            for first in range(0, movie.shape[2], 200)
        )
        return sum((np.einsum("yxt,yxt->yx", part, part) for part in parts), np.zeros(1)) / movie.shape[2]


def _at_full_size(footprint: Array, soma: Mask, box: Box, side: int, shape: tuple[int, int]) -> Pixels:
    inside = np.where(soma, np.maximum(footprint, EDGE + 0.05), np.minimum(footprint, EDGE - 0.05))
    y, x = np.nonzero(ndimage.zoom(inside, side, order=1, mode="nearest", grid_mode=True) > EDGE)
    y, x = y + side * box[0].start, x + side * box[1].start
    return (y * shape[1] + x)[(y < shape[0]) & (x < shape[1])]
