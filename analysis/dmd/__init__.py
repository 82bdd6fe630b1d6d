"""The report of a DMD calibration."""

from evrig.analysis.result import Result
from evrig.recordings.calibrations import DmdCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import Parameters
from evrig.recordings.run import Run


def dmd(run: Run, params: Parameters) -> Result:
    """The DMD calibration that a run made or used: its maps, residuals, reach and flatness."""
    from evrig.analysis.dmd.overview import overview

    stored = run.record.calibrations.get(DmdCalibration.protocol)
    if stored is None:
        raise BadInput(f"{run.path} holds no DMD calibration")
    return overview(DmdCalibration.model_validate(stored))
