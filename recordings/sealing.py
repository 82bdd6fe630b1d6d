"""Turn a block log, whole or cut by a crash, into the sealed HDF5 file (docs/format.md)."""

from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from evrig.recordings.block_log import Block, Kind, LogReader
from evrig.recordings.chunks import pack_events, unpack
from evrig.recordings.clock_fit import fit_clock, unseen_at_the_ends
from evrig.recordings.data import Events, FrameTimes, Triggers
from evrig.recordings.errors import EvrigError
from evrig.recordings.files import publish, rename
from evrig.recordings.metadata import ClockFit, Metadata
from evrig.recordings.readers.sealed import SealedRecording
from evrig.recordings.sealed_writer import SealedWriter, new_hdf5


def seal(log_path: Path) -> Path:
    """The log goes only when the sealed file is on the disk and has been read back."""
    path, draft = log_path.with_suffix(".h5"), log_path.with_suffix(".sealing")
    log = LogReader(log_path)
    try:
        with new_hdf5(draft) as file:
            sealer = _Sealer(file)
            for block in log:
                sealer.add(block)
            events, frames = sealer.finish(log.unread_bytes)
        written = SealedRecording(draft)
        if (written.counts.events, len(written.frame_times)) != (events, frames):
            raise EvrigError(f"{draft} does not read back as it was written")
        if not path.exists():  # it does after a crash between these lines
            publish(draft, path)
    except OSError as error:
        raise EvrigError(
            f"cannot seal {log_path} ({error}); it is kept, and sealed at the next open"
        ) from error
    finally:
        draft.unlink(missing_ok=True)
    with suppress(PermissionError):  # a virus scanner holds it; the next open takes it away
        if log.unread_bytes:
            rename(log_path, log_path.with_suffix(".damaged"))
        else:
            log_path.unlink()
    return path


def _unpacked(tail: Block) -> Events:
    columns = zip(tail.parts, Events.DTYPES.values(), strict=True)
    return Events(*(unpack(packed, dtype, tail.numbers[0]) for packed, dtype in columns))


class _Sealer:
    def __init__(self, file: h5py.File) -> None:
        self._writer = SealedWriter(file)
        self._metadata = Metadata(complete=False)
        self._tails: list[Block] = []
        self._triggers = [bytearray() for _ in Triggers.DTYPES]
        self._frame_numbers: list[int] = []

    def add(self, block: Block) -> None:
        match block.kind:
            case Kind.METADATA:
                self._metadata = Metadata.model_validate_json(bytes(block.parts[0]))
            case Kind.EVENT_TAIL:
                self._tails.append(block)
            case Kind.EVENT_CHUNK:
                self._writer.add_chunk(block.parts, block.numbers)
                self._tails.clear()
            case Kind.TRIGGERS:
                for collected, part in zip(self._triggers, block.parts, strict=True):
                    collected += part
            case Kind.FRAME:
                self._add_frame(block)

    def _add_frame(self, block: Block) -> None:
        assert self._metadata.frames
        region = self._metadata.frames.region
        self._writer.add_frame(block.parts[0], (region.height, region.width))
        self._frame_numbers.append(block.numbers[0])

    def finish(self, unread_bytes: int) -> tuple[int, int]:
        """Returns the numbers of events and frames."""
        if self._tails:
            self._writer.add_chunk(*pack_events(Events.join(list(map(_unpacked, self._tails)))))
        index = self._writer.index
        events = sum(entry[0] for entry in index)
        triggers = Triggers(*map(np.frombuffer, self._triggers, Triggers.DTYPES.values()))
        metadata = self._judged(triggers, events, index[0][2] if events else 0, unread_bytes)
        sensor = metadata.events or (metadata.frames.region if metadata.frames else None)
        size = (sensor.width, sensor.height) if sensor else (1, 1)
        self._writer.finish(size, metadata, triggers, self._frame_numbers, self._frame_times(metadata))
        return events, len(self._frame_numbers)

    def _frame_times(self, metadata: Metadata) -> FrameTimes:
        numbers = np.array(self._frame_numbers, np.int64)
        if not len(numbers):
            return FrameTimes.empty()
        assert metadata.clock and metadata.sync and metadata.frames
        t_us = metadata.clock.to_us(metadata.sync.first_s + numbers * metadata.sync.period_s)
        return FrameTimes(t_us, np.full(len(numbers), round(metadata.frames.exposure_s * 1e6)))

    def _judged(self, triggers: Triggers, events: int, first_us: int, unread_bytes: int) -> Metadata:
        """The metadata with the clock fit, and with every loss counted."""
        metadata, problems = self._metadata, list(self._metadata.problems)
        sync, clock, dropped_frames = metadata.sync, None, 0
        if not metadata.complete:
            problems.append("cut short")
        if unread_bytes:
            problems.append(f"the last {unread_bytes} bytes of its log were cut or damaged")
        if metadata.event_gaps:
            problems.append(f"the event camera lost data {metadata.event_gaps} times")
        if metadata.events and not events:
            problems.append("no events")
        if sync and metadata.events:
            edges_us = triggers.t_us[triggers.rising & (triggers.channel == 0)]
            clock = fit_clock(edges_us, sync)
            if clock is None:
                problems.append("no sync pulse reached the event camera, so times count from the first event")
            elif metadata.complete and clock.pulses != sync.count:
                problems.append(f"the event camera saw {clock.pulses} of {sync.count} sync pulses")
                if unsure := unseen_at_the_ends(edges_us, sync, first_us):
                    clock = clock.model_copy(update={"pulses": 0})
                    problems.append(
                        "the first sync pulse may be among the lost, so the Timeline is not tied to the events: "
                        f"it may have begun up to {unsure * sync.period_s:g} s earlier"
                    )
        if sync and metadata.frames:
            sent = sync.count if metadata.complete else max(self._frame_numbers, default=-1) + 1
            dropped_frames = sent - len(self._frame_numbers)
            if dropped_frames:
                problems.append(f"{len(self._frame_numbers)} of {sent} frames arrived")
        if sync and clock is None:
            clock = ClockFit(start_us=first_us)
        return metadata.model_copy(
            update={"clock": clock, "dropped_frames": dropped_frames, "problems": tuple(problems)}
        )
