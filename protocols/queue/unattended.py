"""Run a queue from a script or the command line."""

import contextlib
import time
from pathlib import Path

from evrig.instruments.rig_file import RigFile, load_rig
from evrig.protocols.control import Control
from evrig.protocols.queue.checking import check_queue
from evrig.protocols.queue.file import QueueFile, read_queue
from evrig.protocols.queue.night import Night
from evrig.protocols.rig_process import RigProcess

POLL_S = 0.05


def run_queue(
    queue: QueueFile | Path | str,
    rig: RigFile | Path | str = "virtual",
    out: Path | str | None = None,
    control: Control | None = None,
) -> Night:
    """Check it, run it and analyse it. If `out` holds an earlier attempt, what is left is done."""
    rig = rig if isinstance(rig, RigFile) else load_rig(rig)
    night = Night(check_queue(queue if isinstance(queue, QueueFile) else read_queue(queue), rig, out))
    see_through(night, rig, control or Control())
    return night


def see_through(night: Night, rig: RigFile, control: Control) -> None:
    """Ctrl-C darkens the rig, and returns when the recording is sealed."""
    process: RigProcess | None = None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while not (night.is_over or control.abort.is_set()):
                night.tend(process)
                while process and not process.messages.empty():
                    kind, value = process.messages.get()
                    if kind in ("progress", "problem"):
                        getattr(control, f"show_{kind}")(value)
                if process and not (process.is_alive and night.needs_rig):
                    process.close()
                    process = None
                if night.needs_rig and not process:
                    process = RigProcess(rig)
                time.sleep(POLL_S)
    finally:
        night.stop()
        if process:
            process.close()
        night.close()
