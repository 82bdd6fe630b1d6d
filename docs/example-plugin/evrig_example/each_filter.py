"""The protocol."""

from typing import ClassVar

from pydantic import Field

from evrig.protocols import Parameters, Periodic, Rig, Timeline


class EachFilter(Parameters):
    analysis: ClassVar[str] = "filter-response"
    specimen: ClassVar[str] = "pollen"  # on a virtual rig

    excitation_mw_mm2: float = Field(2, gt=0, description="The low level, at the sample")
    dff: float = Field(0.5, gt=0, le=10, title="ΔF/F₀")
    duration_s: float = Field(0.5, gt=0, description="For each filter")


def each_filter(rig: Rig, params: EachFilter) -> None:
    """The same 20 Hz triangle through each filter in turn."""
    low_a = rig.file.current_a(params.excitation_mw_mm2)
    wave = Periodic(shape="triangle", low_a=low_a, high_a=low_a * (1 + params.dff), frequency_hz=20)
    timeline = Timeline(duration_s=params.duration_s, led=wave)
    for name in rig.file.need("filter_wheel").filters:
        rig.select_filter(name)
        # Tags tell the analysis what a step was. This light is no stimulus, so a cut step may be done again.
        rig.record(name, timeline, tags={"filter": name}, repeatable=True)
