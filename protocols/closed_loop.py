"""Watch a ROI's events live, and answer each burst with a pulse of patterned light."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from evrig.protocols.rig import Rig
from evrig.protocols.targeting import Targeting
from evrig.recordings.parameters import ADVANCED


class ClosedLoop(Targeting):
    analysis: ClassVar[str] = "decisions"
    specimen: ClassVar[str] = "opsin-organoid"
    cameras: Literal["both", "events"] = "both"
    pulse_ms: float = Field(200, ge=1, le=5000)
    duration_s: float = Field(20, ge=0.1, description="How long to watch")
    watched_roi: PositiveInt = Field(1, title="Watched ROI")
    lit_rois: tuple[PositiveInt, ...] = Field((), title="Lit ROIs", description="Empty for the watched one")
    trigger_per_ms: float | None = Field(
        None,
        gt=0,
        description="ON events in the watched ROI that call for a pulse; empty to set it from a baseline",
    )
    refractory_ms: float = Field(1000, ge=0, description="The least time from one pulse's onset to the next")
    blanking_ms: float = Field(
        150, ge=20, description="Bursts count for nothing until this long after a pulse"
    )
    max_dose_mj_mm2: float = Field(5, gt=0, description="No pulse is fired that would pass it")
    sham_share: float = Field(
        0, ge=0, le=1, description="Of the pulses, which are withheld at random as controls"
    )
    window_ms: float = Field(20, ge=0.2, le=10_000, description="Over which the rate is taken", **ADVANCED)
    baseline_s: float = Field(
        2, ge=0.2, le=600, description="To find hot pixels and the resting rate", **ADVANCED
    )
    seed: NonNegativeInt = Field(0, description="Of the shams", **ADVANCED)


def closed_loop(rig: Rig, params: ClosedLoop) -> None:
    """Fire a pulse on a pre-loaded pattern whenever the event rate in a ROI crosses a threshold."""
    from evrig.protocols.loop_steps import watch_and_fire

    watch_and_fire(rig, params)
