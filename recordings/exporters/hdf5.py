"""Any recording as evrig's own sealed file."""

from pathlib import Path

from evrig.recordings.chunks import even_chunks, pack, pack_events
from evrig.recordings.errors import BadInput
from evrig.recordings.parallel import in_parallel
from evrig.recordings.recording import Recording
from evrig.recordings.sealed_writer import SealedWriter, new_hdf5


def write_hdf5(recording: Recording, path: Path) -> None:
    times = recording.frame_times
    with new_hdf5(path) as file:
        writer = SealedWriter(file)
        for chunk in in_parallel(pack_events, even_chunks(recording.events())):
            writer.add_chunk(*chunk)
        kind = None
        frames = in_parallel(lambda image: (pack(image), (image.shape, image.dtype)), recording.images())
        for number, (packed, found) in enumerate(frames, 1):
            if found != (kind := kind or found):
                raise BadInput(f"frame {number} of {recording.path} differs from the first in size or type")
            writer.add_frame(packed, *found)
        size = recording.width, recording.height
        writer.finish(size, recording.metadata, recording.triggers, recording.frame_numbers, times)
