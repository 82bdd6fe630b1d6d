"""What earlier attempts at a run have done."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evrig.instruments.interfaces import DeviceError
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run


@dataclass
class History:
    finished: dict[str, Path] = field(default_factory=dict)
    cut: set[str] = field(default_factory=set)
    played_s: dict[str, float] = field(default_factory=dict)  # of steps that are known to have ended early
    measured: dict[str, Any] = field(default_factory=dict)
    problems: set[str] = field(default_factory=set)
    dose_mj_mm2: float = 0
    has_events: bool = False  # then its sensor maps are settled
    repeat_stimuli: bool = False

    @classmethod
    def of(cls, run: Run, repeat_stimuli: bool = False) -> "History":
        """A step is finished if its sealed recording says so: a crash may come before the journal does."""
        history = cls(repeat_stimuli=repeat_stimuli)
        for path in run.recording_paths():
            metadata = open_recording(path).metadata
            history.has_events |= metadata.events is not None
            if metadata.complete:
                history.finished[metadata.step] = path
        for entry in run.journal():
            history.dose_mj_mm2 = entry.get("dose_mj_mm2", history.dose_mj_mm2)
            history.problems.update(entry.get("problems", ()))
            if entry["event"] == "measured":
                history.measured[entry["name"]] = entry["value"]
            elif entry["event"] == "step started":
                history.played_s.pop(entry["step"], None)
                if entry["step"] not in history.finished:
                    history.cut.add(entry["step"])
            elif entry["event"] in ("step cut", "step paused") and entry["step"] not in history.finished:
                history.played_s[entry["step"]] = entry["played_s"]
                if entry["event"] == "step paused":
                    history.finished[entry["step"]] = run.path / "recordings" / entry["recording"]
        return history

    def recording(self, step: str) -> Recording | None:
        path = self.finished.pop(step, None)
        return open_recording(path) if path else None

    @property
    def is_replaying(self) -> bool:
        """Whether finished steps still lie ahead, so that a wait has been waited already."""
        return bool(self.finished)

    @staticmethod
    def check_identities(now: dict[str, Any], before: dict[str, Any]) -> None:
        for role, description in before.items():
            was, found = description.get("serial"), now.get(role, {}).get("serial")
            if was != found:
                raise DeviceError(
                    f"the {role.replace('_', ' ')} has the serial number {found}; the run began with {was}"
                )
