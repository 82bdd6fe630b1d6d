"""What earlier attempts at a run have done."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evrig.protocols.step import Step
from evrig.recordings.errors import BadInput
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run

NOT_THE_SAME = (
    "A protocol can be resumed only if it asks for the same steps again: seed what is random, "
    "keep the time out of names, and leave its input files as they were"
)


@dataclass
class History:
    finished: dict[str, Path] = field(default_factory=dict)  # and not replayed yet
    cut: set[str] = field(default_factory=set)  # of those that may have given light
    cut_bytes: dict[str, int] = field(default_factory=dict)  # the least that doing them again will take
    played_s: dict[str, float] = field(default_factory=dict)  # of steps that are known to have ended early
    measured: dict[str, Any] = field(default_factory=dict)
    problems: set[str] = field(default_factory=set)
    sealed_problems: list[str] = field(default_factory=list)  # a crash may have kept some from the journal
    lights: int = 0  # `lit` blocks outside `measure`
    light_was_cut: bool = False  # the last of them
    dose_mj_mm2: float = 0
    has_events: bool = False  # then its sensor maps are settled
    repeat_stimuli: bool = False
    replayed: int = 0

    @classmethod
    def of(cls, run: Run, repeat_stimuli: bool = False) -> "History":
        """A step is finished if its sealed recording says so: a crash may come before the journal does."""
        history = cls(repeat_stimuli=repeat_stimuli)
        for path in run.recording_paths():
            metadata = open_recording(path).metadata
            history.has_events |= metadata.events is not None
            if metadata.complete:
                history.finished[metadata.step] = path
                history.sealed_problems += [f"{metadata.step}: {problem}" for problem in metadata.problems]
            else:
                history.cut_bytes[metadata.step] = max(
                    history.cut_bytes.get(metadata.step, 0), path.stat().st_size
                )
        for entry in run.journal():
            history._read(entry, run.path)
        return history

    def _read(self, entry: dict[str, Any], folder: Path) -> None:
        self.dose_mj_mm2 = entry.get("dose_mj_mm2", self.dose_mj_mm2)
        self.problems.update(entry.get("problems", ()))
        event, step = entry["event"], entry.get("step", "")
        if event == "measured":
            self.measured[entry["name"]] = entry["value"]
        elif event == "light on":
            self.lights, self.light_was_cut = entry["number"], True
        elif event == "light off":
            self.light_was_cut = False
        elif event == "step started":
            self.played_s.pop(step, None)
            if step not in self.finished:
                self.cut.add(step)
        elif step in self.finished:
            return
        elif event == "step not begun" and not entry["was_cut"]:
            self.cut.discard(step)
        elif event in ("step cut", "step paused"):
            self.played_s[step] = entry["played_s"]
            if event == "step paused":
                self.finished[step] = folder / "recordings" / entry["recording"]
        elif event == "step finished":
            raise BadInput(f"the recording of the finished step {step} is missing from {folder}; put it back")

    def recording(self, step: Step) -> Recording | None:
        """What a finished step recorded. It must be the very step that is asked for now."""
        if step.name not in self.finished:
            return None
        recording = open_recording(self.finished.pop(step.name))
        was = recording.metadata
        same_threshold = step.threshold is None or not was.events or was.events.threshold == step.threshold
        if was.timeline != json.loads(step.timeline.model_dump_json()) or not same_threshold:
            raise BadInput(f"step {step.name} was recorded with other settings. {NOT_THE_SAME}")
        self.replayed += 1
        return recording

    def check_names(self, planned: list[str]) -> None:
        """Before a new step: a protocol that names its steps afresh would do them all again."""
        if self.finished and not self.replayed and self.finished.keys().isdisjoint(planned):
            raise BadInput(
                f"the finished step {next(iter(self.finished))} is no longer asked for. {NOT_THE_SAME}"
            )
