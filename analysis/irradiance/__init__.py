"""The report of an irradiance calibration."""

import numpy as np

from evrig.analysis.figures import Plot, Series
from evrig.analysis.result import Result
from evrig.recordings.calibrations import IrradianceCalibration
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import Parameters
from evrig.recordings.run import Run


def irradiance(run: Run, params: Parameters) -> Result:
    """The irradiance calibration that a run made or used."""
    stored = run.record.calibrations.get(IrradianceCalibration.protocol)
    if stored is None:
        raise BadInput(f"{run.path} holds no irradiance calibration")
    found = IrradianceCalibration.model_validate(stored)
    rates, powers_uw = np.array(found.count_rates), np.array(found.powers_uw)
    ends = np.array([0, rates.max()])
    fit = [
        Series(rates, powers_uw, "measured", "points"),
        Series(ends, ends * (powers_uw / rates).mean(), "fit"),
    ]
    sample = [Series(found.currents_a, found.sample_uw_mm2, style="both")]
    return Result(
        numbers={
            "made": f"{found.made:%Y-%m-%d %H:%M}",
            "uw_mm2_per_count_rate": found.uw_mm2_per_count_rate,
            "relative_error": found.relative_error,
            **found.optics,
        },
        tables={
            "readings": {
                "current_a": found.currents_a,
                "power_uw": powers_uw,
                "counts_per_s": rates,
                "sample_irradiance_uw_mm2": found.sample_uw_mm2,
            }
        },
        figures=[
            Plot("Power against counts", "counts per second, whole frame", "power at the port (µW)", fit),
            Plot("This sample", "LED current (A)", "irradiance on the event sensor (µW/mm²)", sample),
        ],
    )
