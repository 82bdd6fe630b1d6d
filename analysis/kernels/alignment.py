"""Lay one camera's picture on another's: by the stored registration, by a search, and by refining either."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from evrig.analysis.kernels.affine import Matrix, map_points, shift, warp_image
from evrig.analysis.kernels.warping import sample_with_slopes
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

SOURCE_SIDE, TARGET_SIDE = 96, 384  # of the small copies that are searched, at most
ANGLE_STEP_DEG = 4
GUESSES = 4
FEWEST_POINTS, MOST_POINTS = 20, 20_000
MOST_STEPS, SETTLED_PX = 20, 0.005
STIFFNESS = 0.3  # against a change of shape, for each pixel that it makes across the field


class Alignment(NamedTuple):
    matrix: Matrix  # from the source's pixels to the target's
    match: float  # the correlation that it reaches


def stored_map(recording: Recording) -> Matrix | None:
    """From the frames' pixels to the events', if `register-cameras` had been run when the recording was made."""
    tags, frames, to_cut = recording.metadata.tags, recording.metadata.frames, np.eye(3)
    while "cut_from" in tags:
        left, top, *_ = tags["cut_from"]["region"]
        to_cut, tags = to_cut @ shift(-left, -top), tags["cut_from"]["tags"]
    if frames is None or "frames_to_events" not in tags:
        return None
    return to_cut @ np.array(tags["frames_to_events"]) @ shift(frames.region.x, frames.region.y)


def align(source: NDArray[Any], target: NDArray[Any], scale: float) -> Alignment:
    """By turn, mirroring and shift. `scale` is known: target pixels for each source pixel.

    Both pictures are bright where there is something.
    """
    lit = source > source.max() / 5
    if not (lit.any() and target.any()):
        return Alignment(np.eye(3), 0.0)
    guesses, step_px = search(source, target, scale, lit)
    blurred = ndimage.gaussian_filter(source, step_px), ndimage.gaussian_filter(target, step_px * scale)
    near = around_lit(source)
    best = max((refine(*blurred, guess, near, rigid=True) for guess in guesses), key=lambda fit: fit.match)
    return refine(source, target, best.matrix, near, rigid=True)


def around_lit(image: NDArray[Any]) -> Mask:
    return ndimage.maximum_filter(image > image.max() / 5, 15)


def search(
    source: NDArray[Any], target: NDArray[Any], scale: float, part: Mask
) -> tuple[list[Matrix], float]:
    """The likeliest few maps of a part of the source, and how many of its pixels they may be off.

    Every turn is tried on small copies, mirrored too, and correlation finds the shift.
    """
    low, high = np.quantile(np.argwhere(part)[:, ::-1], [0.005, 0.995], axis=0)
    side_px = float(np.hypot(*(high - low))) + 24
    zoom = min(SOURCE_SIDE / side_px, TARGET_SIDE * scale / max(target.shape), 1)
    to_small = np.diag([zoom, zoom, 1]) @ shift(*(side_px - low - high) / 2)
    small = warp_image(source, to_small, (max(round(side_px * zoom), 1),) * 2)
    to_field = np.diag([zoom / scale, zoom / scale, 1])
    field = warp_image(target, to_field, tuple(max(round(side * zoom / scale), 1) for side in target.shape))

    size = [fft.next_fast_len(side + len(small), real=True) for side in field.shape]
    spectrum, middle = fft.rfft2(field - ndimage.gaussian_filter(field, 6), size), (len(small) - 1) / 2
    found = []
    for mirror in (np.eye(3), shift(2 * middle, 0) @ np.diag([-1.0, 1, 1])):
        for angle in np.radians(np.arange(0, 360, ANGLE_STEP_DEG)):
            turn = shift(middle, middle) @ _turn(angle) @ shift(-middle, -middle) @ mirror
            match = fft.irfft2(spectrum * fft.rfft2(warp_image(small, turn, small.shape), size).conj(), size)
            place = np.array(np.unravel_index(match.argmax(), match.shape))
            y, x = np.where(place < field.shape, place, place - size)
            found.append((match.max(), shift(x, y) @ turn))
    found.sort(key=lambda pair: -pair[0])
    return [np.linalg.inv(to_field) @ matrix @ to_small for _, matrix in found[:GUESSES]], 1 / zoom


def refine(
    source: NDArray[Any], target: NDArray[Any], matrix: Matrix, part: Mask, rigid: bool = False
) -> Alignment:
    """The map nearby under which a part of the source correlates best with the target, by Gauss-Newton steps.

    A `rigid` one only turns and shifts. Otherwise it also stretches, as far as the pictures show that it must.
    """
    places = np.argwhere(part)
    places = places[:: len(places) // MOST_POINTS + 1]
    if len(places) < FEWEST_POINTS or not np.ptp(values := source[*places.T]):
        return Alignment(matrix, 0.0)
    values, middle = (values - values.mean()) / values.std(), places.mean(axis=0)[::-1]
    points, field_px, target = places[:, ::-1] - middle, max(source.shape), np.asarray(target, np.float32)
    # The changes: two shifts, then a turn or else the four linear terms, each in pixels across the field.
    shapes = np.array([[[0, -1], [1, 0]]] if rigid else np.eye(4).reshape(4, 2, 2)) / field_px
    moves = np.array([*np.broadcast_to(np.eye(2)[:, None], (2, *points.shape)), *(points @ shapes.mT)])
    stiffness = np.diag([1e-6, 1e-6, *[1e-6 if rigid else STIFFNESS**2] * len(shapes)])
    best, change, centred = Alignment(matrix, 0.0), np.zeros(len(moves)), matrix @ shift(*middle)
    for _ in range(MOST_STEPS):
        linear = np.eye(3) + np.pad(np.tensordot(change[2:], shapes, 1), (0, 1))
        moved = centred @ shift(*change[:2]) @ (_turn(change[2] / field_px) if rigid else linear)
        found = sample_with_slopes(target, *map_points(moved, points).T).astype(float)
        found /= found[0].std() + 1e-30
        seen, slopes = found[0] - found[0].mean(), (moves * (found[1:].T @ centred[:2, :2])).sum(axis=2)
        if (match := float(values @ seen / len(seen))) <= best.match:
            break
        best = Alignment(moved @ shift(*-middle), match)
        # A move that only makes the picture brighter or stronger leaves the correlation as it is.
        slopes -= slopes.mean(axis=1, keepdims=True) + np.outer(slopes @ seen / len(seen), seen)
        step = np.linalg.solve(slopes @ slopes.T + stiffness, slopes @ values / match - stiffness @ change)
        if np.abs(step).max() < SETTLED_PX:
            break
        change += step
    return best


def _turn(angle: float) -> Matrix:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
