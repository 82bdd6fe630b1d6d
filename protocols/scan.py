"""Move the stage along a path while the cameras record."""

import math
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from evrig.analysis.kernels.stated import SETTLE_S
from evrig.analysis.superres import Setup
from evrig.instruments.interfaces import Readout
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant
from evrig.protocols.exposure import frames_as_asked
from evrig.protocols.register_cameras import registration_tags
from evrig.protocols.rig import Rig
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import ADVANCED, Parameters, used_with

MAX_WAYPOINTS = 10_000
MAX_REACH_UM = 20_000
Point = tuple[float, float]


class Usual(NamedTuple):
    """What suits an analysis, wherever the user leaves a field empty."""

    specimen: str
    path_um: tuple[Point, ...]
    speed_mm_s: float
    frame_rate_hz: float


BEADS = Usual("beads", ((-110, 0), (110, 0)), 2.2, 20)
# A loop some pixels wide meets edges of every direction. It is slow, so that dim pixels keep up.
LOOP_UM = ((-1, -3), (2.5, -2), (3, 1.5), (-0.5, 3), (-3, 0.5), (-1, -3))
SUPERRES_BY_SETUP = {
    "inspection": Usual("target", LOOP_UM, 0.03, 10),
    "screening": Usual("tissue", LOOP_UM, 0.03, 4),
    "holography": Usual("hologram", LOOP_UM, 0.03, 4),
}


class Scan(Parameters):
    path_um: tuple[Point, ...] | None = Field(
        None,
        min_length=2,
        max_length=MAX_WAYPOINTS,
        description="Waypoints [[x, y], ...] from where the stage stands; empty for the analysis' usual path",
    )
    speed_mm_s: float | None = Field(
        None, gt=0, le=1000, description="Empty for the usual; 2.2 for beads, 0.03 for superres"
    )
    analysis: str = Field("beads", description="Runs when the recording ends; none for no analysis")
    setup: Setup | None = Field(
        None, description="For superres; empty for screening", **used_with("analysis", "superres")
    )
    cameras: Literal["both", "events", "frames"] = "both"
    excitation_mw_mm2: float = Field(3, gt=0, description="At the sample")
    threshold: int | None = Field(None, description="Of the event camera; empty for the rig's own")
    frame_rate_hz: float | None = Field(None, gt=0, le=2000, description="Empty for the usual")
    exposure_ms: float | None = Field(None, gt=0, description="Empty to set it by looking")
    margin_ms: float | None = Field(
        None,
        ge=0,
        description="Recorded beyond each leg's time, for the stage to start and stop; empty for 100, or 0 if virtual",
        **ADVANCED,
    )
    frame_region: tuple[int, int, int, int] | None = Field(
        None, description="x, y, width, height", **ADVANCED
    )
    filter: str = Field("", description="Empty to leave the wheel as it is", **ADVANCED)

    @model_validator(mode="after")
    def _path_goes_somewhere(self) -> Self:
        for number, (here, there) in enumerate(pairwise(self.path_um or ()), 2):
            if here == there:
                raise ValueError(f"waypoint {number} of path_um is the same as the one before it")
        if any(math.hypot(*point) > MAX_REACH_UM for point in self.path_um or ()):
            raise ValueError(f"path_um reaches over {MAX_REACH_UM} µm from where the stage stands")
        return self

    @property
    def for_analysis(self) -> dict[str, Any]:
        return {"setup": self.setup} if self.setup else {}

    @property
    def usual(self) -> Usual:
        if self.analysis.strip().lower() == "superres":
            return SUPERRES_BY_SETUP[self.setup or "screening"]
        return BEADS

    @property
    def specimen(self) -> str:
        return self.usual.specimen


def scan(rig: Rig, params: Scan) -> None:
    """Move the stage along a path at a set speed while the cameras record, then bring it back."""
    path_um = params.path_um or params.usual.path_um
    speed_mm_s = params.speed_mm_s or params.usual.speed_mm_s
    rig.use("stage")
    _check_speed(rig, speed_mm_s)
    margin_ms = (0 if rig.file.simulated else 100) if params.margin_ms is None else params.margin_ms
    duration_s = SETTLE_S + sum(math.dist(*leg) / speed_mm_s + margin_ms for leg in pairwise(path_um)) / 1000
    period_s = min(1 / (params.frame_rate_hz or params.usual.frame_rate_hz), duration_s)
    current_a = rig.file.current_a(params.excitation_mw_mm2)
    timeline = Timeline(duration_s=duration_s, led=Constant(level_a=current_a), sync_period_s=period_s)
    rig.file.check(timeline)
    if params.filter:
        rig.select_filter(params.filter)

    home_x, home_y = rig.measure("stage home", lambda: rig.devices.stage.position_um(), (0.0, 0.0))
    waypoints_um = [(home_x + x, home_y + y) for x, y in path_um]
    _check_travel(rig, waypoints_um)
    # A stage that cannot take the speed refuses it here, in the dark.
    rig.measure("stage speed", lambda: rig.devices.stage.move_to(home_x, home_y, speed_mm_s * 1000), None)
    frames = None
    if params.cameras != "events":
        frames = frames_as_asked(rig, timeline, params.exposure_ms, params.frame_region)
    tags = {"path_um": path_um, "speed_mm_s": speed_mm_s, "home_um": (home_x, home_y), "settle_s": SETTLE_S}
    tags |= registration_tags(rig) if params.cameras == "both" else {}
    driver = _Driver(rig, waypoints_um, speed_mm_s * 1000)
    try:
        rig.move_stage(*waypoints_um[0])
        rig.record(
            "scan",
            timeline,
            events=params.cameras != "frames",
            frames=frames,
            threshold=params.threshold,
            tags=tags,
            watch=driver.drive,
        )
        if driver.is_late():
            rig.flag("the stage had not finished its path when the recording ended; raise margin_ms")
        rig.move_stage(home_x, home_y)
    finally:
        if not rig.rehearsing:
            rig.devices.stage.stop()


def _check_speed(rig: Rig, speed_mm_s: float) -> None:
    """Before any light, where the rig file states the stage's limit."""
    fastest_mm_s = (getattr(rig.file.stage, "max_speed_um_s", None) or math.inf) / 1000
    if speed_mm_s > fastest_mm_s:
        raise BadInput(f"a speed of {speed_mm_s:g} mm/s is past the stage's limit of {fastest_mm_s:g} mm/s")


def _check_travel(rig: Rig, waypoints_um: list[Point]) -> None:
    travel_um = getattr(rig.file.stage, "travel_um", math.inf)
    for number, point in enumerate(waypoints_um, 1):
        if max(map(abs, point)) > travel_um:
            raise BadInput(f"waypoint {number} lies past the stage's travel of {travel_um:g} µm")


class _Driver:
    """Sends the stage to each waypoint as soon as it has reached the one before."""

    def __init__(self, rig: Rig, waypoints_um: list[Point], speed_um_s: float) -> None:
        self._rig = rig
        self._legs = list(pairwise(waypoints_um))[::-1]
        self._speed_um_s = speed_um_s
        self._driven = False  # not in a rehearsal, nor where a resumed run skips the step
        self._due_s = SETTLE_S  # of the next move; the first waits while the light floods the event camera

    def drive(self, elapsed_s: float, readout: Readout) -> None:
        clock, stage = self._rig.devices.clock, self._rig.devices.stage
        self._driven = True
        started_s = clock.now_s() - elapsed_s
        while self._legs and (left_s := started_s + self._due_s - clock.now_s()) <= clock.poll_s:
            clock.sleep(max(left_s, 0))  # the next poll would leave the stage standing at the corner
            if stage.is_moving():
                return
            here, there = self._legs.pop()
            stage.move_to(*there, self._speed_um_s)
            self._due_s = clock.now_s() - started_s + math.dist(here, there) / self._speed_um_s

    def is_late(self) -> bool:
        return self._driven and (bool(self._legs) or self._rig.devices.stage.is_moving())
