"""The analysis."""

import numpy as np
from pydantic import Field

from evrig.analysis import Parameters, Picture, Plot, Result, Series, report_progress
from evrig.recordings import BadInput, Recording, Run


class FilterResponse(Parameters):
    settle_s: float = Field(0.1, ge=0, description="Left out, since the light coming on makes a burst")


def filter_response(run: Run, params: FilterResponse) -> Result:
    """The event rate through each filter, for a run of each-filter."""
    # A step that was cut and done again has two recordings.
    steps = [step for step in run.recordings() if step.metadata.complete and "filter" in step.metadata.tags]
    if not steps:
        raise BadInput(f"{run.path} has no finished step of each-filter")
    images = {}
    for done, step in enumerate(steps):
        report_progress(done / len(steps))
        images[step.metadata.tags["filter"]] = _rates_hz(step, params.settle_s)
    names, rates_hz = list(images), [float(image.sum()) for image in images.values()]
    best = names[np.argmax(rates_hz)]
    bars = Series(range(len(names)), rates_hz, style="bars")
    return Result(
        numbers={"best_filter": best},
        tables={"filters": {"filter": names, "rate_hz": rates_hz}},
        images={"best_rate_hz": images[best]},
        figures=[
            Plot("Response", "filter", "events per second", [bars], x_names=names),
            Picture(f"Through {best}", images[best], "heat", value_label="events per second"),
        ],
    )


def _rates_hz(recording: Recording, settle_s: float) -> np.ndarray:
    if settle_s >= recording.duration_s:
        raise BadInput(f"settle_s = {settle_s:g} leaves nothing of a step of {recording.duration_s:.3g} s")
    start_us, stop_us = recording.span_us
    start_us += round(settle_s * 1e6)
    counts = np.zeros(recording.shape)
    for events in recording.events(start_us, stop_us):  # in chunks, so any length fits in memory
        np.add.at(counts, (events.y, events.x), 1)
    return counts / ((stop_us - start_us) / 1e6)
