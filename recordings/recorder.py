"""Write a recording while it is acquired, so that a crash loses only its last moment."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.recordings.block_log import SUFFIX, Block, Kind
from evrig.recordings.chunks import EVENTS_PER_CHUNK, pack, pack_events
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import EvrigError
from evrig.recordings.metadata import Metadata
from evrig.recordings.sealing import seal

FLUSH_INTERVAL_S = 0.015
SYNC_INTERVAL_S = 1.0  # bounds what a power cut can take
QUEUED_BLOCKS = 64  # bounds memory: past it, the caller waits for the disk


class Recorder:
    """Compresses and writes on its own threads. Arrays that are handed to it must not be changed later."""

    def __init__(self, path: Path, metadata: Metadata) -> None:
        if path.exists():
            raise EvrigError(f"{path} exists, and a recording is never overwritten")
        self._metadata = metadata
        self._log_path = path.with_suffix(SUFFIX)
        self._file = self._log_path.open("xb")
        self._waiting: list[Events] = []
        self._waiting_count = 0
        self._logged_parts = 0  # how many of `_waiting` the log already holds as tails
        self._flushed_at = time.perf_counter()
        self._failure: Exception | None = None
        self._packers = ThreadPoolExecutor(2, "pack")
        self._blocks: Queue[Future[bytes] | None] = Queue(QUEUED_BLOCKS)
        self._writer = Thread(target=self._write_blocks, name="log writer", daemon=True)
        self._writer.start()
        self._submit(_metadata_block, metadata.model_copy(update={"complete": False}))

    def add_events(self, events: Events) -> None:
        """Call it at every poll, with no events too: it also flushes those that wait."""
        while self._waiting_count + len(events) >= EVENTS_PER_CHUNK:
            room = EVENTS_PER_CHUNK - self._waiting_count
            self._submit(_event_block, Kind.EVENT_CHUNK, [*self._waiting, events[:room]])
            self._waiting, self._waiting_count, self._logged_parts = [], 0, 0
            events = events[room:]
        if len(events):
            self._waiting.append(events)
            self._waiting_count += len(events)
        if time.perf_counter() - self._flushed_at >= FLUSH_INTERVAL_S:
            self._flush_tail()

    def add_triggers(self, triggers: Triggers) -> None:
        if len(triggers):
            self._submit(Block, Kind.TRIGGERS, [column.tobytes() for column in triggers.columns()])

    def add_frame(self, number: int, image: NDArray[np.uint16]) -> None:
        """`number` counts the Timeline's frame triggers from 0."""
        setup = self._metadata.frames
        if setup is None or image.shape != (setup.region.height, setup.region.width):
            raise EvrigError(f"frame {number} has the shape {image.shape}, which was not announced")
        self._submit(_frame_block, number, image)

    def close(self, **outcome: Any) -> Path:
        """Seal the recording. `outcome` sets the Metadata fields that are known only now."""
        return seal(self.finish_log(**outcome))

    def finish_log(self, **outcome: Any) -> Path:
        """From here on a crash loses nothing: the next open seals the log."""
        try:
            self._flush_tail()
            self._submit(_metadata_block, self._metadata.model_copy(update=outcome))
        finally:
            self._blocks.put(None)
            self._writer.join()
            self._packers.shutdown()
        self._raise_failure()
        return self._log_path

    def _flush_tail(self) -> None:
        if self._logged_parts < len(self._waiting):
            self._submit(_event_block, Kind.EVENT_TAIL, self._waiting[self._logged_parts :])
            self._logged_parts = len(self._waiting)
        self._flushed_at = time.perf_counter()

    def _submit(self, make_block: Callable[..., Block], *arguments: Any) -> None:
        self._raise_failure()
        self._blocks.put(self._packers.submit(lambda: make_block(*arguments).encode()))

    def _raise_failure(self) -> None:
        if self._failure:
            raise EvrigError(f"cannot write {self._log_path}: {self._failure}") from self._failure

    def _write_blocks(self) -> None:
        blocks = iter(self._blocks.get, None)
        synced_at = time.perf_counter()
        try:
            # A busy disk can take seconds to sync. Blocks must reach the system meanwhile, or a crash loses them.
            with self._file, ThreadPoolExecutor(1, "sync") as syncer:
                syncing: Future[None] | None = None
                for block in blocks:
                    self._file.write(block.result())
                    self._file.flush()
                    if time.perf_counter() - synced_at > SYNC_INTERVAL_S and (not syncing or syncing.done()):
                        if syncing:
                            syncing.result()
                        syncing, synced_at = syncer.submit(os.fsync, self._file.fileno()), time.perf_counter()
        except Exception as error:
            self._failure = error
            for _ in blocks:  # keeps the caller from waiting on a full queue
                pass


def _event_block(kind: Kind, parts: list[Events]) -> Block:
    events = Events.join(parts)
    return Block(kind, *pack_events(events, len(events)))


def _frame_block(number: int, image: NDArray[np.uint16]) -> Block:
    return Block(Kind.FRAME, [pack(image.astype("<u2", casting="safe", copy=False))], (number,))


def _metadata_block(metadata: Metadata) -> Block:
    return Block(Kind.METADATA, [metadata.model_dump_json().encode()])
