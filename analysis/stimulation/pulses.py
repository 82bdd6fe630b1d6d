"""The pulses that a run fired: when the trigger record has them, and whether their light was seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evrig.analysis.stimulation.stimuli import Pulse, Stimuli
from evrig.analysis.stimulation.traces import Array
from evrig.analysis.stimulation.trials import Chosen, Trials
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.run import Run

MAX_DRIFT_PPM = 200  # between two sound crystals; more is a fault of the timing, and is left in the onsets
ON_TIME_S = 0.001
CLEAR = 6  # times the noise
MISSING_SHARE = 0.25  # of the usual response
Group = tuple[int, ...]


@dataclass(frozen=True)
class Block:
    """One recording of the run. Laid end to end, the blocks make the run's time."""

    recording: Recording
    stimuli: Stimuli  # with only those pulses that may have been fired
    start_s: float
    length_s: float

    @property
    def onsets_s(self) -> Array:
        return np.array([pulse.onset_s for pulse in self.stimuli.pulses])


def read_blocks(run: Run) -> list[Block]:
    played_s, started = {}, ""
    for entry in run.journal():
        started = entry["recording"] if entry["event"] == "step started" else started
        if entry["event"] in ("step cut", "step paused"):
            played_s[started] = entry["played_s"]
    blocks, start_s = [], 0.0
    for recording in run.recordings():
        if "stimuli" in recording.metadata.tags:
            stimuli = Stimuli.model_validate(recording.metadata.tags["stimuli"])
            length_s = min(played_s.get(recording.path.name, np.inf), recording.metadata.duration_s or 0)
            if fired := [pulse for pulse in stimuli.pulses if pulse.onset_s <= length_s]:
                blocks.append(
                    Block(recording, stimuli.model_copy(update={"pulses": fired}), start_s, length_s)
                )
                start_s += length_s
    if not blocks:
        raise BadInput(f"{run.path} holds no pulse of the stimulate protocol")
    return blocks


def measured_onsets_s(block: Block) -> Array:
    """Each pulse starts with a sync pulse, and the event camera has stamped its edge."""
    metadata, triggers = block.recording.metadata, block.recording.triggers
    edges_us = triggers.t_us[triggers.rising & (triggers.channel == 0)]
    if not metadata.clock or not metadata.sync or not metadata.clock.pulses:
        return np.full(len(block.onsets_s), np.nan)
    clock, within_us = metadata.clock, metadata.sync.period_s * 0.4e6
    due_us = clock.to_us(block.onsets_s)
    nearest_us = edges_us[np.searchsorted((edges_us[1:] + edges_us[:-1]) / 2, due_us)]
    us_per_s = 1e6 + np.clip(clock.drift_ppm, -MAX_DRIFT_PPM, MAX_DRIFT_PPM)
    return np.where(np.abs(nearest_us - due_us) < within_us, (nearest_us - clock.start_us) / us_per_s, np.nan)


class Pulses:
    def __init__(self, blocks: Sequence[Block], cameras: Sequence[Trials]) -> None:
        """`cameras` has the more trusted one first."""
        self._blocks = blocks
        self.pulse_s = blocks[0].stimuli.pulse_s
        self.dark = blocks[0].stimuli.dark
        self.numbers = list(blocks[0].stimuli.rois.runs)
        self.all: list[Pulse] = [pulse for block in blocks for pulse in block.stimuli.pulses]
        self.targets: list[Group] = sorted({pulse.rois for pulse in self.all} - {()})
        self._aims = {group: place for place, group in enumerate([*self.targets, ()])}
        self._aim_of = np.array([self._aims[pulse.rois] for pulse in self.all])
        self.planned_s = np.concatenate([block.start_s + block.onsets_s for block in blocks])
        self.measured_s = np.concatenate([block.start_s + measured_onsets_s(block) for block in blocks])
        self.status = np.full(len(self.all), "not recorded", object)
        for trials in reversed(cameras):
            self.status[trials.whole] = self._by_light(trials)[trials.whole]
        if blocks[0].recording.metadata.events:
            fine, error_s = self.status == "ok", np.abs(self.measured_s - self.planned_s)
            self.status[fine & np.isnan(error_s)] = "no trigger"
            self.status[fine & (error_s > ON_TIME_S)] = "off time"

    def places(self, target: Group) -> list[int]:
        return [self.numbers.index(number) for number in target]

    def aimed_at(self, target: Group) -> Chosen:
        return np.asarray(self._aim_of == self._aims[target])

    def given(self, target: Group) -> Chosen:
        """Those that go into the averages."""
        return self.aimed_at(target) & (self.status != "no light")

    def are_measured_by(self, trials: Trials) -> bool:
        """From darkness, events tell when light came but not how much."""
        return trials.from_frames or not self.dark

    @property
    def missed(self) -> Chosen:
        return ~np.isin(self.status, ("ok", "off time"))

    def _by_light(self, trials: Trials) -> np.ndarray:
        """Only against a clear response can one pulse be told to have failed; else noise would choose the trials."""
        status = np.full(len(self.all), "ok", object)
        for target in self.targets:
            if (chosen := self.aimed_at(target) & trials.whole).any():
                lit = self.places(target)
                heights = trials.dff[chosen][:, lit, trials.peak(chosen, lit)].mean(axis=1)
                usual = np.quantile(heights, 0.75)
                clear = usual > CLEAR * trials.noise[lit].mean()
                least = MISSING_SHARE * usual if self.are_measured_by(trials) else 0
                status[chosen] = np.where(heights < least, "no light", "ok") if clear else "not seen"
        return status

    def table(self, events: Trials | None) -> pd.DataFrame:
        """A row for each ROI of each pulse. A sham's ROI is 0."""
        names = [block.recording.path.name for block in self._blocks for _ in block.stimuli.pulses]
        doses = self._blocks[0].stimuli.dose_mj_mm2
        return pd.DataFrame(
            {
                "roi": roi,
                "planned_s": self.planned_s[place],
                "measured_s": self.measured_s[place],
                "error_ms": 1000 * (self.measured_s[place] - self.planned_s[place]),
                "rise_ms": 1000 * _rise_s(events, place, self.numbers.index(roi))
                if events and roi
                else np.nan,
                "missed": missed,
                "status": self.status[place],
                "dose_mj_mm2": doses.get(roi, 0.0),
                "pulse": pulse.number,
                "recording": names[place],
            }
            for place, (pulse, missed) in enumerate(zip(self.all, self.missed, strict=True))
            for roi in pulse.rois or (0,)
        )


def _rise_s(events: Trials, pulse: int, roi: int) -> float:
    """From the onset until the events' trace has left its baseline."""
    risen = events.during & (events.dff[pulse, roi] > 3 * events.noise[roi])
    return float(events.time_s[risen.argmax()]) if risen.any() else np.nan
