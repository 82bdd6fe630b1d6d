"""The rig as a protocol sees it (docs/protocols.md). It is dark between any two calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import Image
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant
from evrig.protocols.step import Frames, Step, Watcher, check_pattern
from evrig.recordings.calibrations import Calibration, Kind
from evrig.recordings.errors import BadInput
from evrig.recordings.files import now
from evrig.recordings.metadata import Region
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

Value = TypeVar("Value")


def as_json(value: Any) -> Any:
    """As it is stored, and as a resumed run will get it."""

    def from_numpy(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise BadInput(f"a {type(item).__name__} cannot be stored; use numbers, text, lists and dicts")
        return item.tolist()

    return to_jsonable_python(value, fallback=from_numpy)


class Rig(ABC):
    """Every protocol runs twice: first in a rehearsal without devices, which checks and sums it, then in earnest."""

    rehearsing: bool

    def __init__(self, file: RigFile) -> None:
        self.file = file
        self.dose_mj_mm2 = 0.0
        self._names: set[str] = set()
        self._is_lit = False  # inside a `lit` block

    def record(
        self,
        name: str,
        timeline: Timeline,
        *,
        events: bool = True,
        frames: Frames | None = None,
        threshold: int | None = None,
        patterns: Sequence[Mask] = (),
        tags: dict[str, Any] | None = None,
        repeatable: bool | None = None,
        watch: Watcher | None = None,
        breaks_s: Sequence[float] = (),
    ) -> Recording:
        """Play the Timeline and record it. In a rehearsal the recording is empty.

        `patterns` has one entry for each pattern time, or one alone that stays; without any, the whole field is lit.
        A step that was cut is done again, after a fault or on resume, only if it is `repeatable`. By default that
        is steady, whole-field light alone: anything else may be a stimulus.
        At each of the rising times `breaks_s`, a pause may end the step early; `played_s` then tells how far it got.
        """
        if repeatable is None:
            repeatable = (
                isinstance(getattr(timeline, "led", None), Constant) and not len(patterns) and watch is None
            )
        step = Step(
            name,
            timeline,
            events,
            frames,
            threshold,
            patterns,
            as_json(tags or {}),
            repeatable,
            watch,
            breaks_s,
        )
        self._claim(name)
        self._require_darkness("record")
        try:
            step.check(self.file)
        except BadInput as error:
            raise BadInput(f"step {name}: {error}") from None
        return self._record(step)

    def played_s(self, name: str) -> float:
        """The most that can have been played of a step that ended early, in this attempt or an earlier one.

        It is infinite if the step ran to its end, or if nobody knows where it stopped.
        """
        return float("inf")

    def snap(
        self, current_a: float, exposure_s: float, region: Region | None = None, pattern: Mask | None = None
    ) -> Image:
        """One frame under steady light. It is not stored, so call it inside `measure`."""
        self._check_steady_light("snap", current_a, pattern)
        frames = Frames(exposure_s, region)
        return self._snap(current_a, Frames(exposure_s, frames.region_on(self.file)), pattern)

    def measure(
        self, name: str, function: Callable[[], Value], planned: Value, charge_as: float = 0
    ) -> Value:
        """A value that later steps depend on: numbers, text, lists and dicts, as JSON holds them.

        It is journaled, so that a resumed run gets the same. A rehearsal gets `planned`, and `function` is not called;
        `charge_as`, the LED's current times the time that `function` lights it, goes into the planned dose.
        """
        self._claim(name)
        if not self.rehearsing:
            return self._measure(name, function)
        self.spend(self.file.dose_mj_mm2(charge_as))
        return planned

    @contextmanager
    def lit(self, current_a: float, pattern: Mask | None = None) -> Iterator[None]:
        """Steady light for the length of the block."""
        self._check_steady_light("lit", current_a, pattern)
        self._is_lit = True
        try:
            with self._lit(current_a, pattern):
                yield
        finally:
            self._is_lit = False

    def _check_steady_light(self, call: str, current_a: float, pattern: Mask | None) -> None:
        self._require_darkness(call)
        self.file.limits.check_current(current_a)
        if current_a:
            self.file.need("light")
        if pattern is not None:
            check_pattern(self.file, pattern)

    def _require_darkness(self, call: str) -> None:
        if self._is_lit:
            raise BadInput(
                f"rig.{call} sets the light itself and ends in darkness, so it cannot stand inside rig.lit"
            )

    def use(self, role: str) -> None:
        """Say that `measure` or `watch` functions will use this device, so that a rig without it is refused early."""
        self.file.need(role)

    def spend(self, dose_mj_mm2: float) -> None:
        """Count light that is about to be given; past the rig's limit it is refused."""
        limit_mj_mm2 = self.file.limits.max_dose_mj_mm2
        if self.dose_mj_mm2 + dose_mj_mm2 > limit_mj_mm2:
            raise BadInput(
                f"the light dose would reach {self.dose_mj_mm2 + dose_mj_mm2:.4g} mJ/mm², "
                f"past the rig's limit of {limit_mj_mm2:g} (max_dose_mj_mm2)"
            )
        self.dose_mj_mm2 += dose_mj_mm2

    def calibration_header(self) -> dict[str, Any]:
        """The fields that every new Calibration shares."""
        file = self.file
        return {
            "made": now(),
            "rig": file.name,
            "simulated": file.simulated,
            "optics": file.calibrated_optics(),
        }

    def _claim(self, name: str) -> None:
        if name in self._names:
            raise BadInput(
                f"two steps are named {name!r}; each needs its own name, so that the run can be resumed"
            )
        self._names.add(name)

    @property
    @abstractmethod
    def devices(self) -> Devices:
        """For `measure` and `watch` functions. A rehearsal has none."""

    @abstractmethod
    def calibration(self, kind: type[Kind]) -> Kind:
        """The newest that was made with the present optics. It is stored with the run."""

    @abstractmethod
    def store(self, calibration: Calibration) -> None:
        """Keep a new calibration for later runs."""

    @abstractmethod
    def wait(self, seconds: float) -> None: ...

    @abstractmethod
    def ask(self, question: str) -> str:
        """Wait for the operator's answer. A protocol that asks cannot be queued."""

    @abstractmethod
    def select_filter(self, name: str) -> None: ...

    @abstractmethod
    def move_stage(self, x_um: float, y_um: float) -> None:
        """Returns when the stage has arrived."""

    @abstractmethod
    def note(self, event: str, **details: Any) -> None:
        """Add a line to the journal."""

    @abstractmethod
    def flag(self, problem: str) -> None:
        """Tell the user, now and in the report, of something that casts doubt on the data."""

    @abstractmethod
    def _record(self, step: Step) -> Recording: ...

    @abstractmethod
    def _snap(self, current_a: float, frames: Frames, pattern: Mask | None) -> Image: ...

    @abstractmethod
    def _lit(self, current_a: float, pattern: Mask | None) -> Any: ...

    def _measure(self, name: str, function: Callable[[], Value]) -> Value:
        return function()
