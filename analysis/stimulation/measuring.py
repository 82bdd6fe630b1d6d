"""Put the stimulation analysis together."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evrig.analysis.kernels.roi_traces import trace_table
from evrig.analysis.kernels.thresholds import thresholds_of
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.analysis.stimulation import panels
from evrig.analysis.stimulation.images import sd_images, write_movie
from evrig.analysis.stimulation.pulses import Block, Pulses, read_blocks
from evrig.analysis.stimulation.responses import (
    Crosstalk,
    fall_with_distance,
    target_name,
    tested_responses,
    trial_averages,
)
from evrig.analysis.stimulation.traces import (
    Array,
    Traces,
    event_traces,
    frame_traces,
    unusable_pixels,
)
from evrig.analysis.stimulation.trials import Trials
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.roi_files import Masks
from evrig.recordings.run import Run

if TYPE_CHECKING:
    from evrig.analysis.stimulation import Stimulation


@dataclass(frozen=True)
class Camera:
    name: str
    suffix: str  # of its files
    time_s: Array  # of the whole run
    dff: Array
    trials: Trials


def measure(run: Run, params: "Stimulation") -> Result:
    blocks = read_blocks(run)
    rois = blocks[0].stimuli.rois.masks()
    calibration = DmdCalibration.model_validate(run.record.calibrations[DmdCalibration.protocol])
    result = Result(images={"rois": rois.labels()}, um_per_px=blocks[0].stimuli.um_per_px)
    frames = _camera("sCMOS", "", blocks, _read_frames(blocks, calibration, result), params)
    events = _camera("events", "_events" * bool(frames), blocks, _read_events(blocks, params, result), params)
    if not (cameras := [camera for camera in (frames, events) if camera]):
        raise BadInput(
            f"{run.path} holds no events from its pulses, and no timed frames with unsaturated ROIs"
        )
    pulses = Pulses(blocks, [camera.trials for camera in cameras])
    crosstalks = [Crosstalk(camera.trials, pulses) for camera in cameras]

    _add_pulses(result, pulses, blocks, events)
    result.tables["responses"] = responses = tested_responses(cameras[0].trials, pulses, params.significance)
    result.numbers |= {"tests": responses["p"].count(), "significant": responses["significant"].sum()}
    for camera, crosstalk in zip(cameras, crosstalks, strict=True):
        result.tables |= {
            f"crosstalk{camera.suffix}": crosstalk.table(crosstalk.shares),
            f"peak_dff{camera.suffix}": crosstalk.table(crosstalk.peaks),
            f"traces{camera.suffix}": trace_table(camera.time_s, camera.dff, rois.numbers),
            f"trial_averages{camera.suffix}": trial_averages(camera.trials, pulses),
        }
        if camera is cameras[0] or np.isfinite(crosstalk.shares[~crosstalk.lit]).any():
            result.figures.append(panels.crosstalk_matrix(camera.name, crosstalk, pulses))
    result.figures += panels.field_pictures(result, rois)
    _add_crosstalk(result, cameras, crosstalks, rois)
    result.figures.append(panels.timing(pulses))
    result.figures += [panels.averages(camera.name, camera.trials, pulses) for camera in cameras]

    lit_s = pulses.planned_s[~pulses.aimed_at(())]  # a sham lights nothing
    spans = [(onset_s, onset_s + pulses.pulse_s) for onset_s in lit_s.tolist()]
    traces = [(camera.name, camera.time_s, camera.dff) for camera in cameras]
    if (unmixed := crosstalks[0].unmixed(cameras[0].dff)) is not None:
        result.tables["traces_unmixed"] = trace_table(cameras[0].time_s, unmixed, rois.numbers)
        traces.append((f"{cameras[0].name}, unmixed", cameras[0].time_s, unmixed))
    else:
        result.notes.append(
            "The traces are not unmixed: that needs each ROI lit alone, seen, and unlike the others."
        )
    result.figures += [panels.stacked(*trace, rois.numbers, spans) for trace in traces]
    result.notes += _doubts(cameras, crosstalks[0], pulses)
    return result


def _read_frames(blocks: list[Block], calibration: DmdCalibration, result: Result) -> list[Traces | None]:
    found: list[Traces | None] = [None] * len(blocks)
    for place, block in enumerate(blocks):
        report_progress(0.3 * place / len(blocks))
        if block.recording.metadata.tags.get("frames_misplaced"):
            result.notes.append(
                f"The frames of {block.recording.path.name} are left out: their times are not known."
            )
        elif block.recording.frame_count:
            found[place], mean = frame_traces(block.recording, block.stimuli, calibration.events_to_frames())
            result.images = {"mean_frame": mean, **result.images}
            if not found[place]:
                result.notes.append(
                    f"The frames of {block.recording.path.name} are left out: a ROI saturates them."
                )
    return found


def _read_events(blocks: list[Block], params: "Stimulation", result: Result) -> list[Traces | None]:
    found: list[Traces | None] = [None] * len(blocks)
    variance, seconds = np.zeros(1), 0.0
    for place, block in enumerate(blocks):
        report_progress(0.3 + 0.6 * place / len(blocks))
        if not (recording := block.recording).counts.events:
            continue
        masked, thresholds = unusable_pixels(recording), thresholds_of(recording, params.contrast)
        found[place] = event_traces(recording, block.stimuli, masked, params.rate_hz, params.contrast)
        sd = sd_images(recording, masked, params.rate_hz, params.blur_px) * np.log1p(thresholds.contrast)
        if params.movie_s and not seconds:
            region = block.stimuli.rois.masks().bounds(panels.MARGIN_PX)
            movie = partial(write_movie, recording, masked, region, params.rate_hz, params.movie_s)
            result.files["reconstruction.tif"] = movie
        variance, seconds = variance + sd**2 * recording.duration_s, seconds + recording.duration_s
        result.images = {
            **result.images,
            **dict(zip(("sd", "sd_detrended"), np.sqrt(variance / seconds), strict=True)),
        }
        result.numbers |= {"contrast": thresholds.contrast, "contrast_from": thresholds.origin}
    return found


def _camera(
    name: str, suffix: str, blocks: list[Block], found: list[Traces | None], params: "Stimulation"
) -> Camera | None:
    first = next((traces for traces in found if traces), None)
    if first is None:
        return None
    parts = [traces or replace(first, time_s=first.time_s[:0], dff=first.dff[:, :0]) for traces in found]
    stimuli, onsets_s = blocks[0].stimuli, [block.onsets_s for block in blocks]
    trials = Trials.cut(
        list(zip(parts, onsets_s, strict=True)), stimuli.pulse_s, stimuli.period_s, params.baseline_ms / 1000
    )
    time_s = np.concatenate([block.start_s + part.time_s for block, part in zip(blocks, parts, strict=True)])
    rising = time_s > np.maximum.accumulate(
        np.append(-np.inf, time_s[:-1])
    )  # a last bin may overhang its block
    dff = np.hstack([part.dff for part in parts])
    return Camera(name, suffix, time_s[rising], dff[:, rising], trials)


def _add_pulses(result: Result, pulses: Pulses, blocks: list[Block], events: Camera | None) -> None:
    stimuli = blocks[0].stimuli
    lamp_mj_mm2 = stimuli.lamp_mw_mm2 * sum(block.length_s for block in blocks)
    result.tables["pulses"] = table = pulses.table(events.trials if events else None)
    rois = stimuli.rois.masks()
    by_roi = table.groupby("roi")["dose_mj_mm2"].agg(["count", "sum"]).reindex(rois.numbers, fill_value=0)
    result.tables["rois"] = {
        "roi": rois.numbers,
        **dict(zip("xy", rois.centres().T, strict=True)),
        "area_px": list(map(len, rois.pixels)),
        "pulses": by_roi["count"].to_numpy(),
        "dose_mj_mm2": by_roi["sum"].to_numpy(),
        "lamp_dose_mj_mm2": [lamp_mj_mm2] * len(rois),
    }
    result.numbers |= {
        "rois": len(rois),
        "frame_share_of_peak": stimuli.frame_share_of_peak,
        "pulses_planned": stimuli.pulses_in_run,
        "pulses_fired": len(pulses.all),
        "pulses_missed": pulses.missed.sum(),
        "worst_onset_error_ms": table["error_ms"].abs().max(),
        "lamp_mw_mm2": stimuli.lamp_mw_mm2,
        "highest_roi_dose_mj_mm2": by_roi["sum"].max() + lamp_mj_mm2,
    }


def _add_crosstalk(result: Result, cameras: list[Camera], crosstalks: list[Crosstalk], rois: Masks) -> None:
    first = crosstalks[0]
    rows, columns = np.nonzero(~first.lit & np.isfinite(first.shares))
    pairs: dict[str, Any] = {
        "lit": [result.tables["crosstalk"]["roi"][row] for row in rows],
        "roi": np.take(rois.numbers, columns),
        "distance_um": first.distances_um(rois.centres() * (result.um_per_px or np.nan))[rows, columns],
    }
    for camera, crosstalk in zip(cameras, crosstalks, strict=True):
        pairs[f"crosstalk{camera.suffix}"] = crosstalk.shares[rows, columns]
        pairs[f"standard_error{camera.suffix}"] = crosstalk.errors[rows, columns]
    result.tables["crosstalk_distance"] = table = pd.DataFrame(pairs)
    fall = fall_with_distance(pairs["distance_um"], pairs["crosstalk"])
    result.numbers |= {
        "median_peak_dff": pd.Series(first.peaks[first.lit]).median(),
        "highest_crosstalk": table["crosstalk"].max(),
        "crosstalk_sigma_um": fall[1] if fall else None,
    }
    shares = {camera.name: pairs[f"crosstalk{camera.suffix}"] for camera in cameras}
    if len(rows):
        result.figures.append(panels.fall(pairs["distance_um"], shares, fall))


def _doubts(cameras: list[Camera], crosstalk: Crosstalk, pulses: Pulses) -> list[str]:
    faults = Counter(pulses.status[pulses.status != "ok"])
    notes = [f'{count} of {len(pulses.all)} pulses are marked "{fault}".' for fault, count in faults.items()]
    if outshone := crosstalk.outshone():
        notes.append(
            f"With ROI {', '.join(str(target_name(target)) for target in outshone)} lit, another ROI rose more. Unless "
            "cells drove it, the light went astray: look at the DMD's trigger cable, and calibrate it again."
        )
    if pulses.dark:
        notes.append(
            "The sample was dark between pulses, so F₀ is each ROI's brightness with the whole field lit. From "
            "darkness the event camera shows when light came, but not how much."
        )
    if cameras[0].name == "events":
        notes.append(
            "No frames are used, so all is from events, and crosstalk under one threshold is left empty."
        )
    return notes
