"""What an NWB file says beside the recording's data: the subject, the stimuli, ROIs and traces."""

import json
import uuid
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
from pynwb import H5DataIO, NWBFile, TimeSeries
from pynwb.file import Subject

from evrig.analysis.storage import StoredResult
from evrig.app.export.options import ExportOptions
from evrig.app.export.sources import Item, result_masks
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Periodic, PulseTrain, Samples
from evrig.recordings.chunks import HDF5_FILTERS
from evrig.recordings.errors import BadInput
from evrig.recordings.exporters.nwb import add_rois
from evrig.recordings.recording import Recording

UNIX_US = (10**15, 4 * 10**15)  # from 2001 to 2096
TRACE_TABLES = ("traces", "demixed", "global_subtracted", "scmos_traces")  # those that hold ΔF/F₀
MAX_LED_SAMPLES = 5_000_000


def nwb_session(item: Item, part: Recording, options: ExportOptions) -> NWBFile:
    """`part` is what is exported of the item's recording."""
    record = item.run.record if item.run else None
    name = (record and record.sample) or item.recording.path.stem
    started, basis = _start(item, part)
    session = NWBFile(
        session_description=f"{'SIMULATED. ' * part.simulated}Event-camera recording of {name}. {basis}",
        identifier=str(uuid.uuid4()),
        session_start_time=started,
        notes="\n".join(filter(None, [record.notes if record else "", *part.metadata.problems])) or None,
        protocol=json.dumps({record.protocol: record.parameters}) if record else None,
        data_collection=part.metadata.model_dump_json(exclude={"timeline"}),
        keywords=["event camera", *["simulated"] * part.simulated],
        was_generated_by=[["evrig", version("evrig")]],
        subject=Subject(
            subject_id=(options.subject_id or name).replace("/", "-").replace("\\", "-"),
            species=options.species or None,
            sex=options.sex,
            age=options.age or "P0D/",  # NWB's way to say that any age is possible
            description=name if options.age else f"{name}; its age was not given",
        ),
    )
    if item.recording.metadata.timeline and item.recording.metadata.clock:
        _add_stimuli(session, item.recording, part)
    if item.result:
        _add_result(session, item.result, item.recording, part, options)
    return session


def _start(item: Item, part: Recording) -> tuple[datetime, str]:
    if UNIX_US[0] < part.span_us[0] < UNIX_US[1]:
        return datetime.fromtimestamp(part.span_us[0] / 1e6, UTC), "Dated by the camera's clock."
    if item.run and item.run.record.protocol != "pair":
        return item.run.record.started, "Dated by the start of its run."
    return datetime.fromtimestamp(part.path.stat().st_mtime, UTC), "Dated by its file, which states no date."


def _needed_hz(led: object) -> float:
    """To sample a waveform finely enough."""
    if isinstance(led, Samples):
        return led.rate_hz
    if isinstance(led, Periodic):
        return 50 * led.frequency_hz
    return 50 / led.width_s if isinstance(led, PulseTrain) else 0


def _add_stimuli(session: NWBFile, whole: Recording, part: Recording) -> None:
    timeline, clock = Timeline.model_validate(whole.metadata.timeline), whole.metadata.clock
    assert clock
    led, pace = timeline.led, 1 + clock.drift_ppm / 1e6
    skipped_s = (part.span_us[0] - clock.start_us) / 1e6
    rate_hz = min(max(_needed_hz(led), 1000), MAX_LED_SAMPLES / part.duration_s)
    current_a = timeline.current_a(
        skipped_s / pace + np.arange(max(int(part.duration_s / pace * rate_hz), 1)) / rate_hz
    )
    session.add_stimulus(
        TimeSeries(
            name="led_current",
            description=f"The LED current as it was commanded ({led.kind}), on the event camera's clock",
            data=H5DataIO(current_a, **HDF5_FILTERS),
            unit="amperes",
            starting_time=0.0,
            rate=rate_hz / pace,
        )
    )

    def add_intervals(
        name: str, description: str, starts_s: np.ndarray, stops_s: np.ndarray, **column: np.ndarray
    ) -> None:
        starts_s, stops_s = starts_s * pace - skipped_s, stops_s * pace - skipped_s
        inside = np.flatnonzero((stops_s > 0) & (starts_s < part.duration_s))
        if len(inside):
            ((key, values),) = column.items()
            table = session.create_time_intervals(name=name, description=description)
            table.add_column(key, description)
            for row in inside:
                table.add_row(start_time=starts_s[row], stop_time=stops_s[row], **{key: values[row]})

    if isinstance(led, PulseTrain):
        onsets_s = led.onsets_s()
        add_intervals(
            "led_pulses",
            "LED pulses and their peaks in A",
            onsets_s,
            onsets_s + led.width_s,
            peak_a=np.array(led.peaks_a),
        )
    if timeline.pattern_times_s:
        edges_s = np.array([*timeline.pattern_times_s, timeline.duration_s])
        add_intervals(
            "patterns", "Projector steps, from 1", edges_s[:-1], edges_s[1:], step=np.arange(1, len(edges_s))
        )


def _add_result(
    session: NWBFile, result: StoredResult, whole: Recording, part: Recording, options: ExportOptions
) -> None:
    masks = result_masks(result, options.region)
    if result.image("rois").shape != whole.shape:
        raise BadInput(f"the ROIs in {result.path} are of another image size than {whole.path}")
    if not masks:
        return
    summary, setup = result.summary, whole.metadata.events
    method = (
        f"evrig {summary.software_version}, analysis {summary.analysis}: {json.dumps(summary.parameters)}"
    )
    add_traces = add_rois(session, masks, options.um_per_px or (setup.um_per_px if setup else None), method)
    for name in (name for name in TRACE_TABLES if name in result.table_names()):
        table = result.table(name)
        numbers = [number for number in masks.numbers if f"roi_{number}" in table]
        if "time_s" not in table or not numbers:
            continue
        times_s = table["time_s"].to_numpy(float) - (part.span_us[0] - whole.span_us[0]) / 1e6
        inside = (times_s >= 0) & (times_s <= part.duration_s)
        if inside.any():
            add_traces(
                name, times_s[inside], numbers, table[[f"roi_{n}" for n in numbers]].to_numpy(float)[inside]
            )
