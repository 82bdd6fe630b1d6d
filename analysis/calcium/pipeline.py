"""From a recording to cells, and to a method fitted to them at the right scale."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evrig.analysis.calcium import panels
from evrig.analysis.calcium.cells import find_cells, usual_diameter_px
from evrig.analysis.calcium.motion import Motion, find_motion
from evrig.analysis.calcium.movies import BLUR_PX, DffMovie
from evrig.analysis.calcium.paired import Paired
from evrig.analysis.calcium.reconstruction import METHODS, Job, Reconstruction, even_bins
from evrig.analysis.calcium.support import rise_bins, support
from evrig.analysis.calcium.tables import add_traces
from evrig.analysis.calcium.trains import Trains
from evrig.analysis.calcium.validation import scores
from evrig.analysis.kernels.outlines import roi_outlines
from evrig.analysis.kernels.thresholds import SD_SHARES, thresholds_of
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks, read_masks, write_imagej

if TYPE_CHECKING:
    from evrig.analysis.calcium import Calcium

MAX_TRACE_VALUES = 50_000_000
LEAST_GAIN = 0.4  # of a network, against the events' plain sum
TOLERATED_GAIN = 1.1  # against the sCMOS
FRAMES_SD_SHARE = 0.05


def reconstruct(recording: Recording, params: "Calcium") -> Result:
    setup = recording.metadata.events
    result = Result({"method": params.method}, um_per_px=setup.um_per_px if setup else None)
    if not setup and not recording.counts.events:
        raise BadInput(f"{recording.path} holds no events")
    params.check_length(recording.duration_s)
    given = read_masks(params.rois, recording.shape) if params.rois else None
    trains = _read_trains(recording, params, result)
    report_progress(0.1)
    motion = find_motion(trains) if params.correct_motion else None
    masks = _find_cells(trains, params, motion, result) if given is None else given
    bins_s = even_bins(trains.duration_s, params.rate_hz)
    if len(masks) * len(bins_s) > MAX_TRACE_VALUES:
        raise BadInput(
            f"{len(masks)} traces of {len(bins_s)} samples are over {MAX_TRACE_VALUES} values; lower rate_hz"
        )
    rois = [trains.unmasked(pixels) for pixels in masks.pixels]
    names: list[str] = list(
        dict.fromkeys([params.method, *(params.compare if recording.frame_count else ())])
    )

    def fit(name: str) -> Reconstruction:
        place = names.index(name)
        job = Job(
            trains, rois, params, lambda share: report_progress(0.2 + 0.75 * (place + share) / len(names))
        )
        return METHODS.load(name)(job)

    method = fit(params.method)
    if method.losses:
        _check_training(method, params)
    movie = DffMovie(method, bins_s)
    paired = Paired.find(recording, method, movie.sd, result)
    if paired and params.method == "likelihood" and _rescaled(method, paired, recording, result):
        movie = DffMovie(method, bins_s)
    if result.numbers["contrast_from"] == "assumed":
        result.notes.append(
            f"The recording states no contrast, so {result.numbers['contrast']} is assumed. Every amplitude scales "
            "with it, and may be off by half; set contrast."
        )

    outlines, labels = roi_outlines(masks), masks.labels()
    result.images = {"rois": labels.astype(np.uint16 if labels.max() < 2**16 else np.int32), "sd": movie.sd}
    caption = f"By {params.method}, blurred by {BLUR_PX} px before the s.d. is taken."
    linked = ["traces", "scmos_traces"] if paired else ["traces"]
    result.figures.append(
        panels.projection("Activity, from events", movie.sd, outlines, result.um_per_px, caption, linked)
    )
    if paired:
        paired.add_images(result, trains.shape, outlines)
    if len(masks):
        result.files["RoiSet.zip"] = partial(write_imagej, outlines=masks)
    if params.movie:
        result.files["dff.tif"] = partial(movie.write, simulated=recording.simulated)
    add_traces(result, method, masks, params, motion, paired)
    if paired:
        paired.add_scores(
            result, masks.numbers, names, lambda name: method if name == names[0] else fit(name)
        )
    result.numbers |= method.numbers
    if method.losses:
        result.tables["loss"] = {"step": np.arange(1, len(method.losses) + 1), "loss": method.losses}
        result.figures.append(panels.loss_plot(params.method, method.losses))
    return result


def _read_trains(recording: Recording, params: "Calcium", result: Result) -> Trains:
    thresholds = thresholds_of(recording, params.contrast, params.off_contrast)
    trains = Trains.read(recording, thresholds.steps, thresholds.faulty)
    result.numbers |= {
        "contrast": thresholds.contrast,
        "contrast_from": thresholds.origin,
        "contrast_sd_share": thresholds.sd_share,
        "events": len(trains.codes),
        "masked_pixels": int(trains.masked.sum()),
        "settled_s": trains.settled_s,
    }
    return trains


def _find_cells(trains: Trains, params: "Calcium", motion: Motion | None, result: Result) -> Masks:
    bins_s = rise_bins(trains, params.rate_hz)
    diameter_px = params.cell_diameter_px or usual_diameter_px(trains, bins_s, motion)
    if cells := find_cells(trains, bins_s, diameter_px, motion):
        result.numbers["cell_diameter_px"] = diameter_px
    else:
        result.notes.append("No cell was found: the events are too few, or no patch of them rises as one.")
    return Masks(trains.shape, cells, list(range(1, len(cells) + 1)))


def _check_training(method: Reconstruction, params: "Calcium") -> None:
    """A network that has not learnt the events gives smooth, small traces, which look like quiet cells."""
    trains, bins_s = method.trains, rise_bins(method.trains, params.rate_hz)
    if not (active := [support(trains, pixels, bins_s).enough for pixels in method.rois]).count(True):
        return
    plain = METHODS.load("accumulate")(Job(trains, method.rois, params, report_progress))
    gains = scores(method.traces(bins_s)[active], plain.traces(bins_s)[active], bins_s.mean(axis=1))["gain"]
    if not (gain := np.median(gains)) >= LEAST_GAIN:
        cause = (
            "it takes all change for motion"
            if params.method == "evflownet"
            else "it needs preset = tuned, or more steps"
        )
        raise BadInput(
            f"{params.method} recovered only {max(gain, 0):.0%} of the change that the events add up to ({cause}), so "
            "its traces are withheld. Use method = likelihood, and name it in compare to score it against frames"
        )


def _rescaled(method: Reconstruction, paired: Paired, recording: Recording, result: Result) -> bool:
    """Frames confirm or replace a contrast that is no more than a maker's figure or a guess."""
    stated, frames = result.numbers["contrast"], recording.metadata.frames
    if result.numbers["contrast_sd_share"] <= FRAMES_SD_SHARE or not (
        factor := paired.contrast_factor(method)
    ):
        return False
    # A dark level that was not taken off shrinks the frames' own ΔF/F₀.
    knows_dark = frames and frames.dark_counts
    result.numbers["contrast_sd_share"] = FRAMES_SD_SHARE if knows_dark else SD_SHARES["the camera's nominal"]
    if result.numbers["contrast_from"] != "assumed" and 1 / TOLERATED_GAIN < factor < TOLERATED_GAIN:
        return False
    method.rescale(factor)
    result.numbers |= {"contrast": np.expm1(factor * np.log1p(stated)), "contrast_from": "the sCMOS"}
    result.notes.append(
        f"At a contrast of {stated:.3g}, amplitudes were {1 / factor:.2f} times the sCMOS's, so "
        f"{result.numbers['contrast']:.3g} is used. The gain is therefore no independent check here; the PCC is."
    )
    return True
