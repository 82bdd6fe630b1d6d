"""A device, a protocol and an analysis, added to evrig from another package."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from evrig.analysis import Plot, Result, Series
from evrig.analysis.kernels.binning import bin_count, label_counts
from evrig.instruments.interfaces import PowerMeter
from evrig.instruments.settings import DeviceSettings, Site
from evrig.protocols import Parameters, PulseTrain, Rig, Timeline
from evrig.recordings import Recording


class TextFileMeter(PowerMeter):
    """Reads the number that another program keeps writing to a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.power_uw()  # a device that cannot work fails when it opens

    def power_uw(self) -> float:
        return float(self._path.read_text(encoding="utf-8"))

    def describe(self) -> dict[str, Any]:
        return {"model": "text file", "file": str(self._path)}


class TextFileMeterSettings(DeviceSettings):
    simulated: ClassVar[bool] = True  # so that it may stand on the virtual rig; a real driver leaves this out
    file: Path

    def open(self, site: Site) -> PowerMeter:
        return TextFileMeter(self.file)


class Flashes(Parameters):
    analysis: ClassVar[str] = "on-share"
    count: int = Field(3, ge=1, le=1000, description="How many flashes")
    current_a: float = Field(1, gt=0)


def flashes(rig: Rig, params: Flashes) -> None:
    """Flashes of 50 ms above a dim base."""
    rig.use("power_meter")
    power_uw = rig.measure("power", lambda: rig.devices.power_meter.power_uw(), planned=0.0)
    train = PulseTrain(
        base_a=params.current_a / 2, peaks_a=(params.current_a,) * params.count, width_s=0.05, period_s=0.1
    )
    rig.record("flashes", Timeline(duration_s=0.1 * params.count, led=train), tags={"power_uw": power_uw})


class OnShare(Parameters):
    bin_ms: float = Field(50, ge=0.1)


def on_share(recording: Recording, params: OnShare) -> Result:
    """The share of ON events, over time."""
    (start_us, stop_us), bin_us = recording.span_us, round(params.bin_ms * 1000)
    bins = bin_count(start_us, stop_us, bin_us)
    off, on = label_counts(recording.events(), np.ones(recording.shape), start_us, bin_us, bins)[0]
    time_s, share = np.arange(bins) * bin_us / 1e6, on / np.maximum(on + off, 1)
    return Result(
        numbers={"power_uw": recording.metadata.tags.get("power_uw")},
        tables={"on_share": {"time_s": time_s, "share": share}},
        figures=[Plot("ON events", "time (s)", "share", [Series(time_s, share)])],
    )
