"""The order of the rounds: coarse to fine, and from events alone to events with frames."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import ndimage, optimize

from evrig.analysis.kernels.warping import Trajectory
from evrig.analysis.superres.canvas import Canvas, array, tensor
from evrig.analysis.superres.event_cost import EventNoise
from evrig.analysis.superres.fitting import Estimate, Fit, Model
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.measurement import Measurement, filled

EVENTS_PER_KNOT = 2000
FIRST_STEPS, PATH_STEPS, FINE_STEPS, FINER_STEPS = 12, 20, 12, 30
SETTLED_PX = {1: 0.3, 2: 0.02}  # by scale: a round that moves the path less is the last
MOST_PATH_ROUNDS = 4
MOST_STARTS, SUSPECT_SLIP = 4, 0.2
FEWEST_KNOTS = 30
PATH_SMOOTHING = 0.3  # a strong prior stretches the path, since that makes the picture smoother
CONTRASTS = (0.02, 1.2)
BROAD_PX = 4
RICH_EVENTS_PER_PX = 0.7  # for each pixel, and each pixel of travel


def no_motion(data: Measurement) -> Trajectory:
    return Trajectory(np.array(data.span_us, float), np.zeros((2, 2)))


def flat_start(data: Measurement, path: Trajectory, contrast: float) -> Estimate:
    path = path.zero_at(data.reference_us)
    canvas = Canvas.around(data.shape, path, 1)
    return Estimate(canvas, np.zeros(canvas.shape, np.float32), path, contrast)


def best_path(data: Measurement, starts: Iterable[Trajectory], contrast: float, model: Model) -> Estimate:
    """Each start is refined in turn, until one fits all along its length."""
    tried = []
    for start in islice(starts, MOST_STARTS):
        tried.append(refine_path(data, start, contrast, model))
        best = min(tried, key=lambda found: found.misfit.overall)
        if best.misfit.slip < SUSPECT_SLIP:
            break
    return best


def refine_path(data: Measurement, path: Trajectory, contrast: float, model: Model) -> Estimate:
    """Path and picture together, on as much of the sensor as the path needs. It measures the noise too."""
    share = np.sqrt(EVENTS_PER_KNOT * max(len(path.t_us), 50) / len(data.events))
    data = replace(data, frames=[])
    data = data.cut(data.busiest((max(int(share * data.shape[0]), 48), max(int(share * data.shape[1]), 48))))
    estimate = Fit(data, flat_start(data, path, contrast), model).run(FIRST_STEPS)
    model = replace(model, smoothing=PATH_SMOOTHING)
    for scale, settled_px in SETTLED_PX.items():
        for _ in range(MOST_PATH_ROUNDS):
            start = estimate.on_canvas(data, scale)
            estimate = Fit(data, start, model, move_path=True).run(PATH_STEPS)
            if np.hypot(*(estimate.path.xy_px - start.path.xy_px).std(axis=0)) < settled_px:
                break
        estimate = replace(estimate, path=_denser(estimate.path))
    return replace(estimate, path=estimate.path.zero_at(data.reference_us))


def _denser(path: Trajectory) -> Trajectory:
    """Events are few where the path turns back, so knots that follow them would cut the turn short."""
    pieces = np.ceil(np.diff(path.t_us) / np.ptp(path.t_us) * FEWEST_KNOTS).astype(int)
    t_us = np.interp(np.arange(pieces.sum() + 1), np.append(0, pieces.cumsum()), path.t_us)
    return Trajectory(t_us, path.at(t_us))


def first_picture(data: Measurement, known: Estimate, model: Model) -> Estimate:
    """From the events alone, on the sensor's own grid, with the path and the mismatch that are known."""
    start = replace(flat_start(data, known.path, known.contrast), on_over_off=known.on_over_off)
    found = Fit(replace(data, frames=[]), start, model).run(FIRST_STEPS)
    # The next round starts far off, and under a narrow Cauchy likelihood most events would hardly pull.
    return replace(found, noise=known.noise._replace(step=EventNoise().step))


def scaled_to_frames(data: Measurement, estimate: Estimate, model: Model) -> Estimate:
    """Events give the log picture in thresholds, and poorly at large scales. The frames give both."""
    frames = FrameTerm(data, estimate.path, estimate.canvas)
    known, seen = array(frames.known), frames.seen.clamp(min=0.02).log()
    shares = ndimage.gaussian_filter(known, (0, BROAD_PX, BROAD_PX)) + 1e-6

    def misses(contrast: float) -> np.ndarray:
        image = (tensor(estimate.log_image) * (contrast / estimate.contrast)).clamp(-6, 6).exp()
        return known * array(seen - frames.predict(image).clamp(min=1e-3).log())

    def fine_misfit(log_contrast: float) -> float:
        found = misses(np.exp(log_contrast))
        broad = ndimage.gaussian_filter(found, (0, BROAD_PX, BROAD_PX)) / shares
        return float(np.abs(found - known * broad).sum())

    contrast = model.contrast or float(
        np.exp(optimize.minimize_scalar(fine_misfit, bounds=np.log(CONTRASTS), options={"xatol": 0.03}).x)
    )
    total, weight = (
        ndimage.gaussian_filter(frames.spread(values), BROAD_PX)
        for values in (tensor(misses(contrast)), frames.known)
    )
    broad = filled(total / (weight + 1e-9), weight < 0.02 * weight.max())
    return replace(
        estimate, log_image=estimate.log_image * (contrast / estimate.contrast) + broad, contrast=contrast
    )


def fine_picture(data: Measurement, estimate: Estimate, model: Model, scale: int) -> Estimate:
    """The second round has priors and noise that the first has measured."""
    estimate = Fit(data, estimate.on_canvas(data, min(scale, 2)), model).run(FINE_STEPS)
    return Fit(data, estimate.on_canvas(data, scale), model).run(FINE_STEPS if scale <= 2 else FINER_STEPS)


def picture(data: Measurement, first: Estimate, model: Model, scale: int) -> Estimate:
    """From `first_picture`'s result, or from a flat start where there are no events."""
    if not len(data.events):
        first = Fit(data, first, model).run(3 * FIRST_STEPS)
    elif data.frames:
        first = scaled_to_frames(data, first, model)
    return fine_picture(data, first, model, scale)


def unaliased_picture(data: Measurement, first: Estimate, model: Model, scale: int) -> Estimate:
    """Rich texture has detail past a coarse grid, which would fold back. It is solved twice as fine, and binned."""
    travel_px = max(first.path.length_px, 1)
    rich = len(data.events) > RICH_EVENTS_PER_PX * travel_px * data.pixels.size
    return picture(
        data, first, model, 2 * scale if rich and first.canvas.can_double(scale) else scale
    ).binned_to(scale)
