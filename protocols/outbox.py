"""What the rig process tells its parent."""

import contextlib
import pickle
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

HEARTBEAT_S = 0.2
BACKLOG = 100  # messages


class Outbox:
    """Sending never waits, so a parent that is suspended holds up neither a recording nor the end of its light."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._messages: SimpleQueue[bytes] = SimpleQueue()
        self._thread = Thread(target=self._deliver, name="messages", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return self._messages.qsize() > BACKLOG

    def send(self, kind: str, value: Any) -> None:
        self._messages.put(pickle.dumps((kind, value)))

    def close(self) -> None:
        self._messages.put(b"")
        self._thread.join()

    def _deliver(self) -> None:
        """The heartbeat stops when a library hangs and holds every thread, those of the time-outs too."""
        message = heartbeat = pickle.dumps(("heartbeat", None))
        while message:
            with contextlib.suppress(OSError):
                self._pipe.send_bytes(message)
            try:
                message = self._messages.get(timeout=HEARTBEAT_S)
            except Empty:
                message = heartbeat
