"""Light ROIs in turn through the DMD, and record with both cameras."""

import math
from itertools import count
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from evrig.analysis.stimulation.stimuli import Pulse
from evrig.instruments.rig_file import RigFile
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import MAX_SAMPLES, Array, PulseTrain, Samples
from evrig.protocols.rig import Rig
from evrig.protocols.targeting import Targeting
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import ADVANCED, InputFile
from evrig.recordings.text_tables import read_numbers

LEAD_S = 0.5  # of baseline, before a recording's first pulse
SHORTEST_GAP_MS = 2
MAX_PULSES = 100_000
MAX_PULSES_IN_A_STEP = 240  # each is a pattern in the DMD's memory
Group = tuple[int, ...]


class Stimulate(Targeting):
    analysis: ClassVar[str] = "stimulation"
    specimen: ClassVar[str] = "organoid"
    period_ms: float = Field(500, gt=0, le=600_000, description="From one pulse's onset to the next")
    repeats: int = Field(5, ge=1, le=MAX_PULSES, description="How often each ROI is lit")
    order: Literal["sequential", "shuffled", "simultaneous"] = "sequential"
    shams: int = Field(0, ge=0, le=100, description="Pulses with every mirror off, in each repeat")
    waveform: Literal["sawtooth", "square", "triangle", "sine", "samples"] = "sawtooth"
    groups: tuple[tuple[PositiveInt, ...], ...] = Field(
        (),
        description="The ROIs of each pulse, such as [3, [1, 2]]; others are only read. Empty for each in turn",
    )
    amplitudes: tuple[float, ...] = Field(
        (), description="Each ROI's share of the light, up to 1; empty for all 1"
    )
    samples: InputFile | None = Field(
        None, description="For samples: one column of levels from 0 to 1, spread over the pulse", **ADVANCED
    )
    seed: NonNegativeInt = Field(0, description="Of the shuffled order", **ADVANCED)
    step_s: float = Field(120, gt=0, description="A longer stimulation is split into recordings", **ADVANCED)

    @field_validator("groups", mode="before")
    @classmethod
    def _a_number_is_a_group(cls, groups: Any) -> Any:
        if not isinstance(groups, list | tuple):
            return groups
        return [group if isinstance(group, list | tuple) else [group] for group in groups]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.period_ms - self.pulse_ms < SHORTEST_GAP_MS:
            raise ValueError(
                f"period_ms must exceed pulse_ms by {SHORTEST_GAP_MS} ms, so that patterns change in the dark"
            )
        if (self.groups or self.amplitudes) and not self.rois:
            raise ValueError(
                "groups and amplitudes need rois, because found cells are not numbered beforehand"
            )
        if not all(0 < share <= 1 for share in self.amplitudes):
            raise ValueError("amplitudes are shares of excitation_mw_mm2, above 0 and up to 1")
        if not all(self.groups):
            raise ValueError("a group is empty; for pulses that light nothing, set shams")
        if (self.samples is None) == (self.waveform == "samples"):
            raise ValueError("waveform = samples and a samples file go together")
        return self


def stimulate(rig: Rig, params: Stimulate) -> None:
    """Light ROIs in turn through the DMD, and measure their responses and the crosstalk between them."""
    from evrig.protocols.survey import survey

    period_s, frame_period_s = params.period_ms / 1000, _frame_period_s(params)
    found = survey(rig, params, frame_period_s)
    rois, shares = found.rois, roi_shares(params, found.rois.numbers)
    trials = schedule(params, rois.numbers)
    patterns = {group: found.projection.pattern(rois, group, shares) for group in set(trials)}
    stimuli = found.stimuli(
        rig,
        params,
        period_s=period_s,
        dose_mj_mm2=pulse_doses_mj_mm2(rig.file, params, found.projection.brightness(rois)),
        frame_share_of_peak=found.frames and _share_of_peak(rig.file, params, found.frames.exposure_s),
        pulses_in_run=len(trials),
    )

    longest_s = min(params.step_s, rig.file.limits.max_recording_s) - 2 * LEAD_S
    most = int(np.clip(longest_s / period_s, 1, MAX_PULSES_IN_A_STEP))
    found.count_lamp(rig, len(trials) * period_s + math.ceil(len(trials) / most) * LEAD_S)
    # A step that was paused or cut is followed by one that begins with the first pulse it cannot have fired.
    done, attempts = 0, count(1)
    while done < len(trials):
        groups = trials[done : done + most]
        timeline, onsets_s = _timeline(rig.file, params, len(groups))
        pulses = [
            Pulse(number=number, onset_s=onset_s, rois=group)
            for number, onset_s, group in zip(count(done + 1), onsets_s, groups)
        ]
        name = f"from-pulse-{done + 1}" + (f"-try-{attempt}" if (attempt := next(attempts)) > 1 else "")
        rig.record(
            name,
            timeline,
            events=params.cameras != "frames",
            frames=found.frames,
            threshold=params.threshold,
            patterns=[patterns[group] for group in groups],
            tags={"stimuli": stimuli.model_copy(update={"pulses": pulses}).model_dump(mode="json")},
            breaks_s=timeline.pattern_times_s,
        )
        if fired := int(np.searchsorted(onsets_s, rig.played_s(name), "right")):
            done, attempts = done + fired, count(1)


def roi_shares(params: Stimulate, numbers: list[int]) -> dict[int, float]:
    if params.amplitudes and len(params.amplitudes) != len(numbers):
        raise BadInput(f"amplitudes has {len(params.amplitudes)} values for {len(numbers)} ROIs")
    return dict(zip(numbers, params.amplitudes or [1.0] * len(numbers), strict=True))


def pulse_doses_mj_mm2(rig: RigFile, params: Stimulate, brightness: dict[int, float]) -> dict[int, float]:
    """What one pulse gives each ROI that it lights."""
    full_mj_mm2 = rig.dose_mj_mm2(_timeline(rig, params, 1)[0].charge_as())
    shares = roi_shares(params, list(brightness))
    return {number: full_mj_mm2 * share * brightness[number] for number, share in shares.items()}


def schedule(params: Stimulate, numbers: list[int]) -> list[Group]:
    """The ROIs that each pulse of the run lights."""
    groups = [tuple(sorted(set(group))) for group in params.groups] or [(number,) for number in numbers]
    named = sorted({number for group in groups for number in group})
    if missing := set(named) - set(numbers):
        raise BadInput(f"groups names ROI {min(missing)}, but the ROIs are {', '.join(map(str, numbers))}")
    groups = ([tuple(named)] if params.order == "simultaneous" else groups) + [()] * params.shams
    if len(groups) * params.repeats > MAX_PULSES:
        raise BadInput(f"that makes {len(groups) * params.repeats} pulses, and {MAX_PULSES} is the most")
    if params.order != "shuffled":
        return groups * params.repeats
    random = np.random.default_rng(params.seed)
    return [groups[place] for _ in range(params.repeats) for place in random.permutation(len(groups))]


def _share_of_peak(rig: RigFile, params: Stimulate, exposure_s: float) -> float:
    timeline = _timeline(rig, params, 1)[0]
    exposures_s = timeline.sync.times_s()[:, None] + exposure_s * np.linspace(0.01, 0.99, 50)
    return float(timeline.current_a(exposures_s).mean(axis=1).max() / timeline.led.peak_a)


def _frame_period_s(params: Stimulate) -> float:
    """Near what was asked, but so that each pulse starts with a frame and follows a frame without light."""
    gap_ms = params.period_ms - params.pulse_ms
    fewest = max(round(params.period_ms / 1000 * params.frame_rate_hz), 1)
    if params.cameras != "events":
        fewest = max(fewest, math.ceil(params.period_ms / gap_ms - 1e-9))
    # A period in whole 0.2 ms suits every timing device.
    tidy = (
        frames
        for frames in range(fewest, 2 * fewest + 2)
        if round(params.period_ms * 1000) % (200 * frames) == 0
    )
    return params.period_ms / 1000 / next(tidy, fewest)


def _timeline(rig: RigFile, params: Stimulate, pulses: int) -> tuple[Timeline, list[float]]:
    """With the pulses' onsets. Each pattern comes up midway through the darkness before its pulse."""
    period_s, width_s, frame_period_s = (
        params.period_ms / 1000,
        params.pulse_ms / 1000,
        _frame_period_s(params),
    )
    first_s = frame_period_s * math.ceil(LEAD_S / frame_period_s - 1e-9)
    onsets_s = (first_s + period_s * np.arange(pulses, dtype=float)).round(9)
    duration_s, peak_a = round(first_s + pulses * period_s, 9), rig.current_a(params.excitation_mw_mm2)
    led: PulseTrain | Samples
    if params.waveform == "samples":
        led = _sampled(params, peak_a, onsets_s, duration_s)
    else:
        led = PulseTrain(
            shape=params.waveform,
            peaks_a=(peak_a,) * pulses,
            first_s=first_s,
            width_s=width_s,
            period_s=period_s,
        )
    early_s = min((period_s - width_s) / 2, first_s / 2)
    times_s = tuple(np.round(onsets_s - early_s, 9).tolist())
    timeline = Timeline(duration_s=duration_s, led=led, sync_period_s=frame_period_s, pattern_times_s=times_s)
    return timeline, onsets_s.tolist()


def _sampled(params: Stimulate, peak_a: float, onsets_s: Array, duration_s: float) -> Samples:
    assert params.samples
    levels = read_numbers(params.samples, ["level"])[:, 0]
    if not ((levels >= 0) & (levels <= 1)).all() or not levels.any():
        raise BadInput(f"{params.samples}: levels are shares of excitation_mw_mm2, from 0 to 1 and not all 0")
    rate_hz = 1000 * math.ceil(len(levels) / params.pulse_ms)
    if duration_s * rate_hz > MAX_SAMPLES:
        raise BadInput(
            f"{len(levels)} levels in a pulse make over {MAX_SAMPLES} samples in a step; lower step_s"
        )
    width = round(params.pulse_ms / 1000 * rate_hz)
    values_a = np.zeros(round(duration_s * rate_hz))
    starts = np.rint(onsets_s * rate_hz).astype(int)
    values_a[starts[:, None] + np.arange(width)] = peak_a * levels[np.arange(width) * len(levels) // width]
    return Samples(values_a=tuple(values_a.tolist()), rate_hz=rate_hz)
