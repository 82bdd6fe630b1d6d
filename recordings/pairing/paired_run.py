"""The run that pairing makes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.exporters.hdf5 import write_hdf5
from evrig.recordings.files import draft_folder, now, publish_folder, require_empty, whole_file
from evrig.recordings.metadata import FrameSetup, Region
from evrig.recordings.pairing.frame_times import Pairing, PairOptions, exposure_us, pair_times
from evrig.recordings.parameters import parse
from evrig.recordings.readers import Options, open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run, RunRecord
from evrig.recordings.run_writer import RunWriter


class _Paired(Recording):
    def __init__(self, events: Recording, stack: Recording, pairing: Pairing) -> None:
        self._events, self._stack = events, stack
        self._times = FrameTimes(pairing.t_us, np.full(len(pairing.t_us), exposure_us(stack, pairing.t_us)))
        height, width = next(stack.images()).shape
        setup = FrameSetup(
            region=Region(0, 0, width, height),
            exposure_s=self._times.exposure_us[0] / 1e6,
            um_per_px=stack.metadata.frames.um_per_px if stack.metadata.frames else None,
        )
        problems = [*events.metadata.problems, *pairing.problems]
        problems += [
            f"{stack.path.name}: {text}" for text in stack.metadata.problems if "frame_rate_hz" not in text
        ]
        if events.frame_count:
            problems.append(
                f"the {events.frame_count} frames in {events.path.name} are left out for the stack's"
            )
        changes = {
            "frames": setup,
            "simulated": events.simulated or stack.simulated,
            "tags": events.metadata.tags | {"pairing": pairing.facts},
            "problems": tuple(problems),
        }
        super().__init__(events.path, events.width, events.height, events.metadata.model_copy(update=changes))

    def _event_chunks(self, start_us: int, stop_us: int) -> Iterator[Events]:
        return self._events.events(start_us, stop_us)

    @cached_property
    def triggers(self) -> Triggers:
        return self._events.triggers

    @cached_property
    def frame_times(self) -> FrameTimes:
        return self._times

    def _frame_images(self, first: int, stop: int) -> Iterator[NDArray[Any]]:
        return self._stack._frame_images(first, stop)


def pair(
    events: Recording | Path | str,
    stack: Recording | Path | str,
    out: Path | str,
    options: Mapping[str, Any] | None = None,
    read: Options = None,
) -> Run:
    """Every mismatch between pulses and frames is in the run's problems, and an ambiguous one is refused."""
    values, out = parse(PairOptions, options or {}), Path(out).absolute()
    require_empty(out)
    events = events if isinstance(events, Recording) else open_recording(events, read)
    stack = stack if isinstance(stack, Recording) else open_recording(stack, read)
    if not events.counts.events:
        raise BadInput(f"{events.path} holds no events; name the event file first, then the stack")
    if not stack.frame_count:
        raise BadInput(f"{stack.path} holds no frames")
    paired = _Paired(events, stack, pair_times(events, stack, values))
    files = {"events": str(events.path.absolute()), "stack": str(stack.path.absolute())}
    record = RunRecord(
        software_version=version("evrig"),
        simulated=paired.simulated,
        started=now(),
        sample=values.sample,
        protocol="pair",
        protocol_source="",
        parameters=files | values.model_dump(mode="json"),
        rig={},
    )
    try:
        with draft_folder(out.parent) as drafts:
            _write_run(drafts / "run", record, paired)
            publish_folder(drafts / "run", out, last="run.json")
    except OSError as error:
        raise EvrigError(f"cannot write {out}: {error}") from error
    return Run(out)


def _write_run(folder: Path, record: RunRecord, paired: Recording) -> None:
    writer = RunWriter.create(folder, record)
    try:
        with whole_file(writer.next_recording("paired")) as draft:
            write_hdf5(paired, draft)
        writer.note("paired", **paired.metadata.tags["pairing"], problems=paired.metadata.problems)
        writer.update(status="complete", ended=now())
    finally:
        writer.close()
