"""Any recording as evrig's own sealed file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from evrig.recordings.chunks import EVENTS_PER_CHUNK, pack
from evrig.recordings.data import Events
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.sealed_writer import SealedWriter, index_entry, new_hdf5


def even_chunks(chunks: Iterable[Events], size: int = EVENTS_PER_CHUNK) -> Iterator[Events]:
    """Only the last may be shorter."""
    waiting: list[Events] = []
    room = size
    for events in chunks:
        while len(events) >= room:
            yield Events.join([*waiting, events[:room]])
            events, waiting, room = events[room:], [], size
        waiting.append(events)
        room -= len(events)
    if room < size:
        yield Events.join(waiting)


def write_hdf5(recording: Recording, path: Path) -> None:
    times = recording.frame_times
    with new_hdf5(path) as file:
        writer = SealedWriter(file)
        for events in even_chunks(recording.events()):
            if len(events) == EVENTS_PER_CHUNK:
                writer.add_chunk([pack(column) for column in events.columns()], index_entry(events))
            else:
                writer.add_last_events(events)
        kind = None
        for number, image in enumerate(recording.images(), 1):
            kind = kind or (image.shape, image.dtype)
            if (image.shape, image.dtype) != kind:
                raise BadInput(f"frame {number} of {recording.path} differs from the first in size or type")
            writer.add_frame(pack(image), *kind)
        size = recording.width, recording.height
        writer.finish(size, recording.metadata, recording.triggers, recording.frame_numbers, times)
