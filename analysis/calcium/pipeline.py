"""From a recording to cells, traces and transients."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from evrig.analysis.calcium import panels
from evrig.analysis.calcium.cells import find_cells, usual_diameter_px
from evrig.analysis.calcium.motion import Motion, find_motion
from evrig.analysis.calcium.movies import BLUR_PX, DffMovie
from evrig.analysis.calcium.paired import Paired
from evrig.analysis.calcium.reconstruction import METHODS, Job, Reconstruction, even_bins
from evrig.analysis.calcium.sources import demixed, global_signal, without_global
from evrig.analysis.calcium.support import SPIKE_RATE_HZ, rise_bins, support
from evrig.analysis.calcium.trains import Array, Trains
from evrig.analysis.calcium.transients import Transient, find_transients
from evrig.analysis.figures import Outline
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks, read_masks, write_imagej
from evrig.recordings.sensor_maps import sensor_maps

if TYPE_CHECKING:
    from evrig.analysis.calcium import Calcium

USUAL_CONTRAST = 0.13
LEAST_BINS, MAX_BINS, MAX_TRACE_VALUES = 4, 2_000_000, 50_000_000


def reconstruct(recording: Recording, params: "Calcium") -> Result:
    setup = recording.metadata.events
    result = Result({"method": params.method}, um_per_px=setup.um_per_px if setup else None)
    bins = recording.duration_s * params.rate_hz
    if not setup and not recording.counts.events:
        raise BadInput(f"{recording.path} holds no events")
    if not LEAST_BINS <= bins <= MAX_BINS:
        raise BadInput(
            f"{recording.duration_s:g} s at rate_hz = {params.rate_hz:g} make {bins:.0f} samples; "
            f"a trace takes {LEAST_BINS} to {MAX_BINS}"
        )
    given = read_masks(params.rois, recording.shape) if params.rois else None
    trains, only_stated = _read_trains(recording, params, result)
    report_progress(0.1)
    motion = find_motion(trains) if params.correct_motion else None
    masks = _find_cells(trains, params, motion, result) if given is None else given
    if len(masks) * bins > MAX_TRACE_VALUES:
        raise BadInput(
            f"{len(masks)} traces of {bins:.0f} samples are over {MAX_TRACE_VALUES} values; lower rate_hz"
        )
    rois = [trains.unmasked(pixels) for pixels in masks.pixels]
    names: list[str] = (
        list(dict.fromkeys([params.method, *params.compare])) if recording.frame_count else [params.method]
    )

    def fit(name: str) -> Reconstruction:
        place = names.index(name)
        return METHODS.load(name)(Job(trains, rois, params, partial(_show_progress, place, len(names))))

    bins_s, method = even_bins(trains.duration_s, params.rate_hz), fit(params.method)
    movie = DffMovie(method, bins_s)
    paired = Paired.find(recording, method, movie.sd, result)
    if (
        paired
        and only_stated
        and params.method == "likelihood"
        and (factor := paired.contrast_factor(method)) != 1
    ):
        _rescale(method, factor, result)
        movie = DffMovie(method, bins_s)

    outlines = [
        Outline(max(masks.outlines(index), key=len), f"roi_{number}")
        for index, number in enumerate(masks.numbers)
    ]
    labels = masks.labels()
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
    _add_traces(result, method, masks, bins_s, params, motion, paired)
    if paired:
        paired.add_scores(result, masks.numbers, names, _keeping(method, names[0], fit))
    result.numbers |= method.numbers
    if method.losses:
        result.tables["loss"] = {"step": np.arange(1, len(method.losses) + 1), "loss": method.losses}
        result.figures.append(panels.loss_plot(params.method, method.losses))
    return result


def _show_progress(place: int, count: int, share: float) -> None:
    report_progress(0.2 + 0.75 * (place + share) / count)


def _keeping(
    method: Reconstruction, name: str, fit: Callable[[str], Reconstruction]
) -> Callable[[str], Reconstruction]:
    return lambda wanted: method if wanted == name else fit(wanted)


def _read_trains(recording: Recording, params: "Calcium", result: Result) -> tuple[Trains, bool]:
    """Also says whether the contrast is no more than a maker's figure or a guess."""
    maps, setup = sensor_maps(recording), recording.metadata.events
    stated = setup.nominal_contrast if setup else None
    contrast = params.contrast or (maps.contrast if maps else stated) or USUAL_CONTRAST
    origin = (
        "given"
        if params.contrast
        else "sensor maps"
        if maps
        else "the camera's nominal"
        if stated
        else "assumed"
    )
    on = np.log1p(contrast)
    steps = np.array([-np.log1p(-params.off_contrast) if params.off_contrast else on, on])[:, None, None]
    if maps and not params.contrast and not params.off_contrast:
        steps = np.array([maps.off, maps.on])
    trains = Trains.read(recording, steps, maps.hot | maps.dead if maps else None)
    result.numbers |= {"contrast": contrast, "contrast_from": origin, "events": len(trains.codes)}
    result.numbers |= {"masked_pixels": int(trains.masked.sum()), "settled_s": trains.settled_s}
    if origin == "assumed":
        result.notes.append(
            f"The recording states no contrast, so {USUAL_CONTRAST} is assumed. Every amplitude scales with it; "
            "set contrast."
        )
    return trains, not params.contrast and not maps


def _rescale(method: Reconstruction, factor: float, result: Result) -> None:
    stated = result.numbers["contrast"]
    method.rescale(factor)
    result.numbers |= {"contrast": np.expm1(factor * np.log1p(stated)), "contrast_from": "the sCMOS"}
    result.notes.append(
        f"At a contrast of {stated:.3g}, amplitudes were {1 / factor:.2f} times the sCMOS's, so "
        f"{result.numbers['contrast']:.3g} is used. The gain is therefore no independent check here; the PCC is."
    )


def _find_cells(trains: Trains, params: "Calcium", motion: Motion | None, result: Result) -> Masks:
    bins_s = rise_bins(trains, params.rate_hz)
    diameter_px = params.cell_diameter_px or usual_diameter_px(trains, bins_s, motion)
    cells, until_s = find_cells(trains, bins_s, diameter_px, motion)
    if until_s < bins_s[-1, 1]:
        result.notes.append(
            f"Cells were sought in the first {until_s:.3g} s; one that was silent until then is missed."
        )
    if cells:
        result.numbers["cell_diameter_px"] = diameter_px
    else:
        result.notes.append("No cell was found: the events are too few, or no patch of them rises as one.")
    return Masks(trains.shape, cells, list(range(1, len(cells) + 1)))


def _add_traces(
    result: Result,
    method: Reconstruction,
    masks: Masks,
    bins_s: Array,
    params: "Calcium",
    motion: Motion | None,
    paired: Paired | None,
) -> None:
    trains, times_s = method.trains, bins_s.mean(axis=1)

    def table(traces: Array, times_s: Array = times_s) -> dict[str, Array]:
        return {"time_s": times_s} | {f"roi_{n}": row for n, row in zip(masks.numbers, traces, strict=True)}

    traces, sds = method.traces(bins_s), method.trace_sds(bins_s)
    result.tables["traces"], result.numbers["rois"] = table(traces), len(masks)
    if motion:
        x, y = motion.shifts_px.T
        result.tables["motion"] = {"time_s": motion.times_s, "x_px": x, "y_px": y}
        result.numbers["motion_rms_px"] = np.sqrt(np.mean(x**2 + y**2))
    if not len(masks):
        return
    rises_s = rise_bins(trains, params.rate_hz)
    lag = max(round(len(bins_s) / len(rises_s)), 1)
    still = motion.removed_from(traces, bins_s) if motion else traces
    own, shared = demixed(still, masks.pixels, trains.shape, lag), global_signal(trains, masks.pixels, bins_s)
    local = without_global(still, shared, params.global_signal == "regress")
    result.tables |= {"demixed": table(own), "global_subtracted": table(local)}
    result.tables["global_signal"] = {"time_s": times_s, "dff": shared}
    if sds is not None:
        result.tables["traces_sd"] = table(sds)
    if motion:
        result.tables["motion_corrected"] = table(still)
    if paired:
        result.tables["scmos_traces"] = table(paired.traces, paired.times_s)
    _add_cells(
        result,
        method,
        masks,
        times_s,
        demixed(local, masks.pixels, trains.shape, lag) if motion else own,
        params,
    )
    reference = (paired.times_s, paired.traces) if paired else None
    result.figures += [
        panels.stacked("Traces", "", masks.numbers, times_s, traces, sds, reference),
        panels.stacked(
            "Traces without the global signal",
            "Corrected for motion." * bool(motion),
            masks.numbers,
            times_s,
            local,
        ),
        *([panels.motion_plot(motion)] if motion else []),
    ]


def _add_cells(
    result: Result, method: Reconstruction, masks: Masks, times_s: Array, own: Array, params: "Calcium"
) -> None:
    rises_s = rise_bins(method.trains, params.rate_hz)
    supports = [support(method.trains, pixels, rises_s) for pixels in method.rois]
    good = [trace for trace, each in zip(own, supports, strict=True) if each.enough and np.ptp(trace)]
    spiking = params.rate_hz >= SPIKE_RATE_HZ
    sign = -1 if spiking and good and np.median(stats.skew(good, axis=1)) < 0 else 1  # some indicators dim
    lag = max(round(len(times_s) / len(rises_s)), 1)
    found = [
        find_transients(times_s, sign * trace, each.noise, lag) if each.enough else []
        for trace, each in zip(own, supports, strict=True)
    ]
    columns = np.array([each for some in found for each in some]).reshape(-1, len(Transient._fields)).T
    transients = {"roi": np.repeat(masks.numbers, list(map(len, found)))}
    transients |= dict(zip(Transient._fields, columns, strict=True))
    transients["amplitude_dff"] *= sign
    result.tables["transients"], result.numbers["transients"] = transients, len(transients["roi"])
    if spiking:
        result.tables["spikes"] = {"roi": transients["roi"], "time_s": transients["onset_s"]}
    y, x = np.array([np.mean(np.divmod(pixels, masks.shape[1]), axis=1) for pixels in masks.pixels]).T
    result.tables["cells"] = {
        "roi": masks.numbers,
        "x": x,
        "y": y,
        "pixels": list(map(len, masks.pixels)),
        "events": [each.events for each in supports],
        "agreement": [each.agreement for each in supports],
        "supported": [each.enough for each in supports],
        "transients": list(map(len, found)),
    }
    if weak := [str(number) for number, each in zip(masks.numbers, supports, strict=True) if not each.enough]:
        listed = ", ".join(weak[:20]) + ", …" * (len(weak) > 20)
        result.notes.append(
            f"Too few events to support a trace, beside the noise, in {len(weak)} of {len(masks)} ROIs ({listed}). "
            "Do not read activity, or its absence, from them."
        )
