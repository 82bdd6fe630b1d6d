"""The review of a closed-loop run."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evrig.analysis.figures import Plot, Series
from evrig.analysis.kernels.roi_traces import trace_table
from evrig.analysis.result import Result
from evrig.analysis.stimulation import panels
from evrig.analysis.stimulation.stimuli import Stimuli
from evrig.analysis.stimulation.traces import Traces, event_traces, frame_traces, roi_counts, unusable_pixels
from evrig.analysis.stimulation.trials import Trials
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run

if TYPE_CHECKING:
    from evrig.analysis.stimulation import Reconstruction

COLUMNS = ["time_s", "decision", "latency_ms", "delay_ms", "recording"]
BEFORE_S, AFTER_S = 0.3, 0.8


def review(run: Run, params: "Reconstruction") -> Result:
    recordings = [recording for recording in run.recordings() if "loop" in recording.metadata.tags]
    if not recordings:
        raise BadInput(f"{run.path} holds no recording of the closed-loop protocol")
    stimuli, loop = (
        Stimuli.model_validate(recordings[0].metadata.tags["stimuli"]),
        recordings[0].metadata.tags["loop"],
    )
    rois, watched = stimuli.rois.masks(), list(stimuli.rois.runs).index(loop["watched_roi"])
    to_frames = DmdCalibration.model_validate(
        run.record.calibrations[DmdCalibration.protocol]
    ).events_to_frames()
    result = Result(images={"rois": rois.labels()}, um_per_px=stimuli.um_per_px)
    parts: dict[str, list[Any]] = {"decisions": [], "rate": [], "traces_events": [], "traces": []}
    answered: list[tuple[Traces, Any]] = []
    start_s = 0.0
    for recording in recordings:
        masked, decisions = unusable_pixels(recording), _decisions(run, recording)
        time_s, counts = roi_counts(recording, rois[watched : watched + 1], masked, 1000 / loop["window_ms"])
        events = event_traces(recording, stimuli, masked, params.rate_hz, params.contrast)
        tables = {
            "decisions": decisions,
            "rate": pd.DataFrame({"time_s": time_s, "on_events_per_ms": counts[0, 1] / loop["window_ms"]}),
            "traces_events": pd.DataFrame(trace_table(events.time_s, events.dff, rois.numbers)),
        }
        if recording.frame_count and not recording.metadata.tags.get("frames_misplaced"):
            frames, mean = frame_traces(recording, stimuli, to_frames)
            result.images = {"mean_frame": mean, **result.images}
            if frames:
                tables["traces"] = pd.DataFrame(trace_table(frames.time_s, frames.dff, rois.numbers))
        for name, table in tables.items():
            parts[name].append(table.assign(time_s=table["time_s"] + start_s))
        answered.append(
            (events, decisions["time_s"][decisions["decision"].isin(["fired", "sham"])].to_numpy(float))
        )
        start_s += recording.duration_s
    result.tables = {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items() if tables}

    decisions = result.tables["decisions"]
    fired = decisions[decisions["decision"] == "fired"]
    result.tables["rois"] = {
        "roi": rois.numbers,
        "dose_mj_mm2": [len(fired) * stimuli.dose_mj_mm2.get(number, 0) for number in rois.numbers],
        "lamp_dose_mj_mm2": [stimuli.lamp_mw_mm2 * start_s] * len(rois),
    }
    result.numbers = {
        **loop,
        "lamp_mw_mm2": stimuli.lamp_mw_mm2,
        "bursts": len(decisions),
        "pulses_fired": len(fired),
        "decisions": decisions["decision"].value_counts().to_dict(),
        "median_latency_ms": fired["latency_ms"].median(),
        "worst_latency_ms": fired["latency_ms"].max(),
        "median_delay_ms": fired["delay_ms"].median(),
    }
    if not len(decisions):
        result.notes.append(
            "No burst crossed the threshold. The loop sees activity only under a steady lamp."
        )
    spans = [(onset_s, onset_s + stimuli.pulse_s) for onset_s in fired["time_s"].tolist()][
        : panels.MOST_SPANS
    ]
    result.figures = [_rate(result, spans), *panels.field_pictures(result, rois)]
    if kinds := decisions["decision"][decisions["decision"].isin(["fired", "sham"])].tolist():
        result.figures.append(_around(answered, np.array(kinds), stimuli))
        latencies = Series(
            fired["time_s"].to_numpy(float), fired["latency_ms"].to_numpy(float), style="points"
        )
        caption = "From a batch's arrival until the LED's driver had taken the command."
        result.figures.append(Plot("Latency", "time (s)", "ms", [latencies], caption))
    for name, camera in (("traces", "sCMOS"), ("traces_events", "events")):
        if name in result.tables:
            time_s, *dff = result.tables[name].to_numpy(float).T
            result.figures.append(panels.stacked(camera, time_s, np.array(dff), rois.numbers, spans))
    return result


def _decisions(run: Run, recording: Recording) -> pd.DataFrame:
    rows, started, clock = [], "", recording.metadata.clock
    assert clock
    for entry in run.journal():
        started = entry["recording"] if entry["event"] == "step started" else started
        if entry["event"] == "decision" and started == recording.path.name:
            time_s = (entry["done_us"] - clock.start_us) / (1e6 + clock.drift_ppm)
            delay_ms = (entry["done_us"] - entry["burst_us"]) / 1000
            rows.append((time_s, entry["decision"], entry["latency_ms"], delay_ms, started))
    return pd.DataFrame(rows, columns=COLUMNS).astype(
        dict.fromkeys(("time_s", "latency_ms", "delay_ms"), float)
    )


def _rate(result: Result, spans: list[tuple[float, float]]) -> Plot:
    time_s, rate = result.tables["rate"].to_numpy(float).T
    level = result.numbers["trigger_per_ms"]
    series = [
        Series(time_s, rate, "ON events"),
        Series(time_s[[0, -1]], [level] * 2, "threshold", "dashed", 7),
    ]
    for place, (decision, rows) in enumerate(result.tables["decisions"].groupby("decision"), 1):
        series.append(Series(rows["time_s"].to_numpy(), np.full(len(rows), level), decision, "points", place))
    title = f"ROI {result.numbers['watched_roi']}, as the loop saw it"
    return Plot(title, "time (s)", "events per ms", series, "Pulses are shaded.", spans=spans, wide=True)


def _around(answered: list[tuple[Traces, Any]], kinds: Any, stimuli: Stimuli) -> Plot:
    trials = Trials.cut(answered, stimuli.pulse_s, stimuli.pulse_s + AFTER_S, BEFORE_S)
    lit = [list(stimuli.rois.runs).index(number) for number in stimuli.dose_mj_mm2]
    series = []
    for kind in np.unique(kinds).tolist():
        dff, error = (values[lit].mean(axis=0) for values in trials.average(kinds == kind))
        series.append(Series(trials.time_s, dff, kind, low=dff - error, high=dff + error))
    caption = "From events: the mean and its standard error."
    spans = [(0.0, stimuli.pulse_s)]
    return Plot(
        "The lit ROIs around a decision", "from the decision (s)", "ΔF/F₀", series, caption, spans=spans
    )
