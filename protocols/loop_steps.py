"""The steps of closed-loop: a baseline, and then watching."""

import math
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from scipy.special import pdtrik

from evrig.analysis.stimulation.traces import roi_counts, unusable_pixels
from evrig.instruments.timeline import Timeline
from evrig.protocols.closed_loop import ClosedLoop
from evrig.protocols.loop_trigger import BurstDetector, Trigger
from evrig.protocols.rig import Rig
from evrig.protocols.survey import survey
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks

FALSE_ALARMS = 1e-7  # in each window, if resting events come at random
LEAST_PIXEL_SHARE = 0.1  # resting events do not come quite at random, and a real rise fires most pixels
BREAK_EVERY_S = 0.25


def watch_and_fire(rig: Rig, params: ClosedLoop) -> None:
    frame_period_s, pulse_s = 1 / params.frame_rate_hz, params.pulse_ms / 1000
    pulse_mj_mm2 = params.excitation_mw_mm2 * pulse_s
    most_pulses = int(params.max_dose_mj_mm2 / pulse_mj_mm2 + 1e-9)
    if not most_pulses:
        raise BadInput(f"one pulse gives {pulse_mj_mm2:g} mJ/mm², which is past max_dose_mj_mm2")
    rig.use("light")
    rig.file.check(Timeline(duration_s=params.duration_s, sync_period_s=frame_period_s))
    found = survey(rig, params, frame_period_s)
    rois, lit = found.rois, params.lit_rois or (params.watched_roi,)
    if missing := {params.watched_roi, *lit} - set(rois.numbers):
        raise BadInput(f"there is no ROI {min(missing)}; the ROIs are {', '.join(map(str, rois.numbers))}")
    pattern, place = found.projection.pattern(rois, lit), rois.numbers.index(params.watched_roi)
    if found.dark:
        rig.flag("the sample is dark, and the loop sees activity only under a steady lamp")
    if rig.rehearsing:
        apart_s = max(params.refractory_ms, params.pulse_ms + params.blanking_ms) / 1000
        rig.spend(pulse_mj_mm2 * min(most_pulses, params.duration_s // apart_s + 1))
    found.count_lamp(rig, params.baseline_s + params.duration_s)

    record = partial(rig.record, threshold=params.threshold)
    baseline = record("baseline", Timeline(duration_s=params.baseline_s), tags={"auxiliary": True})
    planned: dict[str, Any] = {"events": 1, "masked": []}
    rule = rig.measure("rule", lambda: _rule(baseline, rois[place : place + 1], params), planned)
    watched = rois[place]
    watched.flat[rule["masked"]] = False
    brightness = found.projection.brightness(rois)
    doses_mj_mm2 = {number: pulse_mj_mm2 * brightness[number] for number in lit}
    stimuli = found.stimuli(rig, params, period_s=params.duration_s, dose_mj_mm2=doses_mj_mm2)
    loop = {"watched_roi": params.watched_roi, "trigger_per_ms": rule["events"] / params.window_ms}
    tags = {"stimuli": stimuli.model_dump(mode="json"), "loop": loop | {"window_ms": params.window_ms}}

    # The journal keeps the dose, so the cap holds through pauses and resumes.
    left_s, before_mj_mm2 = params.duration_s, rig.measure("dose before", lambda: rig.dose_mj_mm2, 0.0)
    for part in count(1):
        name, fired = f"loop-{part}", round((rig.dose_mj_mm2 - before_mj_mm2) / pulse_mj_mm2)
        detector = BurstDetector(watched, rule["events"], round(params.window_ms * 1000))
        trigger = Trigger(rig, params, detector, left_s, most_pulses - fired, part)
        record(
            name,
            Timeline(duration_s=left_s, sync_period_s=frame_period_s),
            frames=found.frames,
            patterns=[pattern],
            tags=tags,
            watch=trigger,
            breaks_s=np.arange(BREAK_EVERY_S, left_s, BREAK_EVERY_S).tolist(),
        )
        left_s = frame_period_s * math.floor(max(left_s - rig.played_s(name), 0) / frame_period_s)
        if not left_s:
            return


def _rule(baseline: Recording, watched: Masks, params: ClosedLoop) -> dict[str, Any]:
    """How many ON events in a window are a burst, and the ROI's pixels that are not to be trusted."""
    masked, pixels = unusable_pixels(baseline), watched.pixels[0]
    if params.trigger_per_ms:
        events = params.trigger_per_ms * params.window_ms
    else:
        counts = roi_counts(baseline, watched, masked, 1000 / params.window_ms)[1][0, 1]
        events = max(pdtrik(1 - FALSE_ALARMS, np.median(counts) + 1), LEAST_PIXEL_SHARE * len(pixels))
    return {"events": math.ceil(events - 1e-9), "masked": pixels[masked.flat[pixels]].tolist()}
