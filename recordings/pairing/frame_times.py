"""When each frame of a stack was exposed, on the event camera's clock."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import Field

from evrig.recordings.errors import BadInput, NeedsOption
from evrig.recordings.pairing.signal import Match, match_signal
from evrig.recordings.pairing.triggers import Pulses, Times, filled, find_pulses, grid_places
from evrig.recordings.parameters import Parameters
from evrig.recordings.recording import Recording

NEAR_A_PULSE = 0.15  # of the interval


class PairOptions(Parameters):
    by: Literal["auto", "triggers", "signal"] = Field(
        "auto",
        title="Pair by",
        description="auto takes triggers if there are any, or else the common signal.",
    )
    trigger_channel: int | None = Field(None, ge=0, le=255, title="Trigger channel, of several")
    edge: Literal["rising", "falling"] = Field("rising", title="Edge at the start of an exposure")
    first_pulse: int | None = Field(None, ge=1, title="Pulse of the first frame, from 1")
    sample: str = Field("", title="Sample")


@dataclass
class Pairing:
    t_us: Times
    facts: dict[str, Any]
    problems: list[str] = field(default_factory=list)


def pair_times(events: Recording, stack: Recording, options: PairOptions) -> Pairing:
    if options.by == "triggers" or (options.by == "auto" and len(events.triggers)):
        return _by_triggers(events, stack, options)
    try:
        own_us = stack.frame_times.t_us - stack.frame_times.t_us[0]
        match = _match(events, stack, own_us)
    except NeedsOption:
        raise
    except BadInput as error:
        raise BadInput(
            f"{events.path.name} and {stack.path.name} cannot be paired without triggers: {error}"
        ) from None
    facts = {
        "by": "signal",
        "frames": len(own_us),
        "correlation": match.correlation,
        "drift_ppm": match.drift_ppm,
    }
    note = (
        f"frames are timed by a common signal (correlation {match.correlation:.2f}), not by triggers, "
        f"and may be up to about {match.lag_us / 1000:.2g} ms late"
    )
    return Pairing(match.to_us(own_us), facts, [note])


def _match(events: Recording, stack: Recording, own_us: Times) -> Match:
    return match_signal(events, stack, own_us, exposure_us(stack, own_us))


def exposure_us(stack: Recording, t_us: Times) -> int:
    """As the stack states it, and at most the usual interval."""
    stated_us = round(stack.metadata.frames.exposure_s * 1e6) if stack.metadata.frames else 0
    interval_us = round(np.median(np.diff(t_us))) if len(t_us) > 1 else stated_us
    return min(stated_us or interval_us, interval_us)


def _pulses(events: Recording, options: PairOptions) -> tuple[int, Pulses]:
    triggers = events.triggers
    found = {
        channel: find_pulses(triggers[triggers.channel == channel], options.edge == "rising")
        for channel in np.unique(triggers.channel).tolist()
    }
    found = {channel: pulses for channel, pulses in found.items() if len(pulses.t_us)}
    if not found:
        raise BadInput(
            f"{events.path} holds no {options.edge} trigger edge; try the other edge, or by=signal"
        )
    chosen = [channel for channel in found if options.trigger_channel in (None, channel)]
    if len(chosen) != 1:
        choices = ", ".join(f"{channel} ({len(pulses.t_us)} pulses)" for channel, pulses in found.items())
        raise BadInput(f"{events.path}: give trigger_channel, one of {choices}")
    return chosen[0], found[chosen[0]]


def _by_triggers(events: Recording, stack: Recording, options: PairOptions) -> Pairing:
    channel, (seen_us, glitches) = _pulses(events, options)
    frames, places = stack.frame_count, grid_places(seen_us)
    counts = f"{len(seen_us) + glitches} pulses for {frames} frames"
    facts = {"by": "triggers", "channel": channel, "pulses": len(seen_us) + glitches, "frames": frames}
    problems = [f"{counts}: {glitches} too short or too close to be real, and ignored"] if glitches else []
    train_us = seen_us if places is None else filled(seen_us, places)
    lacking = [] if places is None else (np.setdiff1d(np.arange(len(train_us)), places) + 1).tolist()
    own_places = _own_places(stack)
    if options.first_pulse is None and len(seen_us) == frames and _gaps_agree(seen_us, places, own_places):
        if lacking:
            problems.append(
                f"{counts}, with {len(lacking)} gaps in the pulses, which the stack's own times show too"
            )
        return Pairing(seen_us, facts, problems)

    taken = np.arange(frames) if own_places is None else own_places
    spare = len(train_us) - int(taken[-1]) - 1
    if options.first_pulse is not None:
        first, how = options.first_pulse - 1, "as given"
    elif spare:
        first, how = _first_by_signal(events, stack, train_us, taken, counts), "by their common signal"
    else:
        first, how = 0, "as their spans agree"
    if not 0 <= first <= spare:
        raise BadInput(
            f"{counts}: from pulse {first + 1} on ({how}), some frames have no pulse; try by=signal"
        )
    if lacking:
        problems.append(
            f"{counts}: pulses {_listed(lacking)} are missing, and are timed from their neighbours"
        )
    if dropped := (np.setdiff1d(np.arange(taken[-1]), taken) + first + 1).tolist():
        problems.append(f"{counts}: by the stack's own times, pulses {_listed(dropped)} have no frame")
    if spare:
        problems.append(f"{counts}: the first frame has pulse {first + 1}, {how}")
    return Pairing(train_us[first + taken], facts | {"first_pulse": first + 1}, problems)


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10} more" if numbers[10:] else "")


def _own_places(stack: Recording) -> Times | None:
    try:
        return grid_places(stack.frame_times.t_us)
    except NeedsOption:
        return None


def _gaps_agree(seen_us: Times, places: Times | None, own_places: Times | None) -> bool:
    """Equal counts can hide a lost pulse beside a spare one, so the stack must show the same gaps."""
    if places is None:
        return True
    return np.array_equal(places, np.arange(len(seen_us)) if own_places is None else own_places)


def _first_by_signal(events: Recording, stack: Recording, train_us: Times, taken: Times, counts: str) -> int:
    try:
        if grid_places(train_us) is None:
            raise BadInput("the pulses are not evenly spaced")
        period_us = (train_us[-1] - train_us[0]) / (len(train_us) - 1)
        own_us = np.rint(taken * period_us).astype(np.int64)
        match = _match(events, stack, own_us)
        latest = float(np.mean((match.to_us(own_us) - train_us[0]) / period_us - taken))
        first = math.floor(latest + NEAR_A_PULSE)
        if first != math.ceil(latest - match.lag_us / period_us - NEAR_A_PULSE):
            raise BadInput("their common signal does not point to one pulse")
    except NeedsOption:
        raise
    except BadInput as error:
        raise BadInput(
            f"{counts}: the pairing is ambiguous, and nothing settles it ({error}). "
            "If you know the first frame's pulse, give first_pulse"
        ) from None
    return first
