"""A fitted method's traces, cells and transients, as the result's tables and figures."""

from typing import TYPE_CHECKING

import numpy as np

from evrig.analysis.calcium import panels
from evrig.analysis.calcium.motion import Motion
from evrig.analysis.calcium.paired import Paired
from evrig.analysis.calcium.reconstruction import Reconstruction, even_bins
from evrig.analysis.calcium.sources import demixed, global_signal, without_global
from evrig.analysis.calcium.support import SPIKE_RATE_HZ, rise_bins, support
from evrig.analysis.calcium.trains import Array
from evrig.analysis.calcium.transients import Transient, find_transients
from evrig.analysis.kernels.roi_traces import trace_table
from evrig.analysis.result import Result
from evrig.recordings.roi_files import Masks

if TYPE_CHECKING:
    from evrig.analysis.calcium import Calcium


def add_traces(
    result: Result,
    method: Reconstruction,
    masks: Masks,
    params: "Calcium",
    motion: Motion | None,
    paired: Paired | None,
) -> None:
    trains, bins_s = method.trains, even_bins(method.trains.duration_s, params.rate_hz)
    times_s, traces = bins_s.mean(axis=1), method.traces(bins_s)
    result.tables["traces"], result.numbers["rois"] = trace_table(times_s, traces, masks.numbers), len(masks)
    if motion:
        x, y = motion.shifts_px.T
        result.tables["motion"] = {"time_s": motion.times_s, "x_px": x, "y_px": y}
        result.numbers["motion_rms_px"] = np.sqrt(np.mean(x**2 + y**2))
    if not len(masks):
        return
    if (sds := method.level_sds(bins_s)) is not None:
        sds = (1 + traces) * np.hypot(sds, result.numbers["contrast_sd_share"] * np.log1p(traces))
    lag = max(round(len(bins_s) / len(rise_bins(trains, params.rate_hz))), 1)
    still = motion.removed_from(traces, bins_s) if motion else traces
    own, shared = demixed(still, masks.pixels, trains.shape, lag), global_signal(trains, masks.pixels, bins_s)
    local = without_global(still, shared, params.global_signal == "regress")
    named = {
        "demixed": own,
        "global_subtracted": local,
        "traces_sd": sds,
        "motion_corrected": still if motion else None,
    }
    result.tables |= {
        name: trace_table(times_s, rows, masks.numbers) for name, rows in named.items() if rows is not None
    }
    result.tables["global_signal"] = {"time_s": times_s, "dff": shared}
    if paired:
        result.tables["scmos_traces"] = trace_table(paired.times_s, paired.traces, masks.numbers)
    own = demixed(local, masks.pixels, trains.shape, lag) if motion else own
    _add_cells(result, method, masks, times_s, own, params.rate_hz, lag)
    reference = (paired.times_s, paired.traces) if paired else None
    corrected = "Corrected for motion." * bool(motion)
    result.figures += [
        panels.stacked("Traces", "", masks.numbers, times_s, traces, sds, reference),
        panels.stacked("Traces without the global signal", corrected, masks.numbers, times_s, local),
        *([panels.motion_plot(motion)] if motion else []),
    ]


def _add_cells(
    result: Result, method: Reconstruction, masks: Masks, times_s: Array, own: Array, rate_hz: float, lag: int
) -> None:
    rises_s = rise_bins(method.trains, rate_hz)
    supports = [support(method.trains, pixels, rises_s) for pixels in method.rois]
    good = [trace - trace.mean() for trace, each in zip(own, supports, strict=True) if each.enough]
    spiking = rate_hz >= SPIKE_RATE_HZ
    sign = (
        -1 if spiking and sum(np.sign(np.sum(trace**3)) for trace in good) < 0 else 1
    )  # some indicators dim
    found = [
        find_transients(times_s, sign * trace, each.noise, lag) if each.enough else []
        for trace, each in zip(own, supports, strict=True)
    ]
    columns = np.array([each for some in found for each in some]).reshape(-1, len(Transient._fields)).T
    transients = {"roi": np.repeat(masks.numbers, list(map(len, found)))}
    transients |= dict(zip(Transient._fields, columns, strict=True))
    transients["amplitude_dff"] *= sign
    result.tables["transients"], result.numbers["transients"] = transients, len(transients["roi"])
    if spiking:
        result.tables["spikes"] = {"roi": transients["roi"], "time_s": transients["onset_s"]}
    result.tables["cells"] = {
        "roi": masks.numbers,
        **dict(zip("xy", masks.centres().T, strict=True)),
        "pixels": list(map(len, masks.pixels)),
        "events": [each.events for each in supports],
        "agreement": [each.agreement for each in supports],
        "supported": [each.enough for each in supports],
        "transients": list(map(len, found)),
    }
    if weak := [str(number) for number, each in zip(masks.numbers, supports, strict=True) if not each.enough]:
        listed = ", ".join(weak[:20]) + ", …" * (len(weak) > 20)
        result.notes.append(
            f"Too few events to support a trace, beside the noise, in {len(weak)} of {len(masks)} ROIs ({listed}). "
            "Do not read activity, or its absence, from them."
        )
