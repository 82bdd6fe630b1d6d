"""A run that is repeated through the night shows what else has changed."""

import numpy as np

from evrig.protocols.queue.record import Job, QueueRecord
from evrig.recordings.run import Run

CAUSES = {
    "brightness": "bleaching, or the lamp",
    "sharpness": "focus",
    "stray_light": "room light",
    "events_per_s": "the sample, focus or room light",
}
BRIGHTEST_PIXELS = 100
LEAST_EVENTS = 400  # fewer vary by over 5 % from counting alone


def gauges(run: Run) -> dict[str, float]:
    """From the first finished recording of each camera that does not merely serve others."""
    from scipy import ndimage

    from evrig.analysis.kernels.frames import mean_frame

    found: dict[str, float] = {}
    for recording in reversed(run.recordings()):
        metadata, (start_us, stop_us) = recording.metadata, recording.span_us
        if not metadata.complete or metadata.tags.get("auxiliary"):
            continue
        if metadata.events:  # the first half holds the light coming on
            events = sum(map(len, recording.events((start_us + stop_us) // 2, stop_us)))
            found |= {"events_per_s": 2 * events / recording.duration_s, "events": events}
        if metadata.frames and recording.frame_count:
            image = ndimage.gaussian_filter(mean_frame(recording), 1) - metadata.frames.dark_counts
            floor, top = float(np.quantile(image, 0.1)), _top(image)
            swing = max(top - floor, 1)
            found["brightness"] = swing / metadata.frames.exposure_s
            found["stray_light"] = floor / metadata.frames.exposure_s
            found["sharpness"] = _top(np.hypot(*np.gradient(image))) / swing
    return found


def _top(image: np.ndarray) -> float:
    return float(np.sort(image, axis=None)[-BRIGHTEST_PIXELS:].mean())


def changes(job: Job, record: QueueRecord) -> dict[str, float]:
    """Against the night's first like run. Stray light may start at nothing, so it is set against the brightness."""
    first = next(other for other in record.jobs if other.gauges and other.key == job.key).gauges
    enough = max(first.get("events", 0), job.gauges.get("events", 0)) >= LEAST_EVENTS
    return {
        name: (job.gauges[name] - first[name])
        / max(first["brightness" if name == "stray_light" else name], 1e-9)
        for name in CAUSES
        if name in first and name in job.gauges and (enough or name != "events_per_s")
    }


def drifts(job: Job, record: QueueRecord) -> list[str]:
    return [
        f"the reference's {name.replace('_', ' ')} has changed by {change:+.0%}: look at {CAUSES[name]}"
        for name, change in (changes(job, record) if job.gauges else {}).items()
        if abs(change) > record.queue.max_drift
    ]
