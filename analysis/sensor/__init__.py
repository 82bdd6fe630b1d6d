"""The report of an event sensor's calibration (docs/sensor-calibration.md)."""

from evrig.analysis.result import Result
from evrig.recordings.parameters import Parameters
from evrig.recordings.run import Run

EARLIER = "earlier calibrations"  # a journal entry, so that the trends travel with the run


def sensor(run: Run, params: Parameters) -> Result:
    """The sensor calibration that a run made or used: maps, pass or fail, and trends."""
    from evrig.analysis.sensor.summary import summarize

    return summarize(run)
