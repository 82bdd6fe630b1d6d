"""Many runs, one after the other, with nobody there (docs/overnight.md)."""

from evrig.protocols.queue.checking import check_queue
from evrig.protocols.queue.file import Entry, QueueFile, read_queue
from evrig.protocols.queue.night import Night
from evrig.protocols.queue.unattended import run_queue

__all__ = ["Entry", "Night", "QueueFile", "check_queue", "read_queue", "run_queue"]
