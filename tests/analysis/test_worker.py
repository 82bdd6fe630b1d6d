import time

import pytest

from evrig.analysis.worker import Cancelled, Worker

SWALLOWS_ONE_INTERRUPT = """
import contextlib, time
from evrig.analysis import report_progress

with contextlib.suppress(KeyboardInterrupt):
    report_progress(0.5)
    while True:
        time.sleep(0.01)
while True:
    time.sleep(0.01)
"""


def test_a_job_that_swallows_the_interrupt_is_still_cancelled():
    worker = Worker()
    try:
        job = worker.submit(exec, SWALLOWS_ONE_INTERRUPT, {})
        while not (worker.fraction or job.done()):
            time.sleep(0.01)
        worker.cancel()
        with pytest.raises(Cancelled):
            job.result(timeout=60)
    finally:
        worker.close()
