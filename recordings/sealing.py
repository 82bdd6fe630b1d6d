"""Turn a block log, whole or cut by a crash, into the sealed HDF5 file (docs/format.md)."""

from pathlib import Path

import h5py
import numpy as np

from evrig.recordings.block_log import Block, Kind, LogReader
from evrig.recordings.chunks import EVENTS_PER_CHUNK, HDF5_FILTERS, unpack
from evrig.recordings.clock_fit import fit_clock
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import EvrigError
from evrig.recordings.files import publish, rename
from evrig.recordings.metadata import ClockFit, Metadata
from evrig.recordings.readers.sealed import FORMAT, FORMAT_VERSION, SealedRecording


def seal(log_path: Path) -> Path:
    """The log goes only when the sealed file is on the disk and has been read back."""
    path, draft = log_path.with_suffix(".h5"), log_path.with_suffix(".sealing")
    log = LogReader(log_path)
    try:
        # Through a Python file, a full disk is an ordinary exception; HDF5's own driver may crash on it.
        with draft.open("w+b") as raw, h5py.File(raw, "w") as file:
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
        raise EvrigError(f"cannot seal {log_path} ({error}); it is kept, and sealed at the next open") from error
    finally:
        draft.unlink(missing_ok=True)
    if log.unread_bytes:
        rename(log_path, log_path.with_suffix(".damaged"))
    else:
        log_path.unlink()
    return path


class _Sealer:
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._metadata = Metadata(complete=False)
        self._columns = [
            file.create_dataset(
                f"events/{name}",
                (0,),
                "u1" if dtype == "?" else dtype,  # h5py stores bool as an enum, which MATLAB reads as text
                maxshape=(None,),
                chunks=(EVENTS_PER_CHUNK,),
                **HDF5_FILTERS,
            )
            for name, dtype in Events.DTYPES.items()
        ]
        self._index: list[tuple[int, ...]] = []  # per chunk: events, ON events, first and last time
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
                start = len(self._index) * EVENTS_PER_CHUNK
                for column, packed in zip(self._columns, block.parts, strict=True):
                    column.id.set_extent((start + EVENTS_PER_CHUNK,))
                    column.id.write_direct_chunk((start,), packed)
                self._index.append(block.numbers)
                self._tails.clear()
            case Kind.TRIGGERS:
                for collected, part in zip(self._triggers, block.parts, strict=True):
                    collected += part
            case Kind.FRAME:
                self._add_frame(block)

    def _add_frame(self, block: Block) -> None:
        assert self._metadata.frames
        region = self._metadata.frames.region
        shape = region.height, region.width
        if not self._frame_numbers:
            self._images = self._file.create_dataset(
                "frames/images", (0, *shape), "<u2", maxshape=(None, *shape), chunks=(1, *shape), **HDF5_FILTERS
            )
        self._images.id.set_extent((len(self._frame_numbers) + 1, *shape))
        self._images.id.write_direct_chunk((len(self._frame_numbers), 0, 0), block.parts[0])
        self._frame_numbers.append(block.numbers[0])

    def finish(self, unread_bytes: int) -> tuple[int, int]:
        """Returns the numbers of events and frames."""
        self._write_last_chunk()
        index = np.array(self._index, np.int64).reshape(-1, 4)
        events = int(index[:, 0].sum())
        self._file["events/chunk_first_us"], self._file["events/chunk_last_us"] = index[:, 2], index[:, 3]
        self._file["events"].attrs["on_events"] = index[:, 1].sum()

        triggers = Triggers(*map(np.frombuffer, self._triggers, Triggers.DTYPES.values()))
        self._file["triggers/t_us"], self._file["triggers/channel"] = triggers.t_us, triggers.channel
        self._file["triggers/rising"] = triggers.rising.view(np.uint8)

        metadata = self._judged(triggers, events, int(index[0, 2]) if events else 0, unread_bytes)
        self._write_frame_times(metadata)
        size = metadata.events or (metadata.frames.region if metadata.frames else None)
        self._file.attrs.update(
            format=FORMAT,
            format_version=FORMAT_VERSION,
            width=size.width if size else 1,
            height=size.height if size else 1,
            simulated=int(metadata.simulated),
        )
        self._file["metadata"] = metadata.model_dump_json()
        return events, len(self._frame_numbers)

    def _write_last_chunk(self) -> None:
        if not self._tails:
            return
        numbers = np.array([tail.numbers for tail in self._tails])
        start = len(self._index) * EVENTS_PER_CHUNK
        for place, column in enumerate(self._columns):
            parts = [unpack(tail.parts[place], column.dtype, tail.numbers[0]) for tail in self._tails]
            column.resize((start + numbers[:, 0].sum(),))
            column[start:] = np.concatenate(parts)
        self._index.append((*numbers[:, :2].sum(axis=0), numbers[:, 2].min(), numbers[:, 3].max()))

    def _write_frame_times(self, metadata: Metadata) -> None:
        numbers = np.array(self._frame_numbers, np.int64)
        t_us = exposure_us = numbers[:0]
        if len(numbers):
            assert metadata.clock and metadata.sync and metadata.frames
            t_us = metadata.clock.to_us(metadata.sync.first_s + numbers * metadata.sync.period_s)
            exposure_us = np.full(len(numbers), round(metadata.frames.exposure_s * 1e6))
        self._file["frames/number"], self._file["frames/t_us"] = numbers, t_us
        self._file["frames/exposure_us"] = exposure_us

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
            clock = fit_clock(triggers.t_us[triggers.rising & (triggers.channel == 0)], sync)
            if clock is None:
                problems.append("no sync pulse reached the event camera, so times count from the first event")
            elif metadata.complete and clock.pulses != sync.count:
                problems.append(f"the event camera saw {clock.pulses} of {sync.count} sync pulses")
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
