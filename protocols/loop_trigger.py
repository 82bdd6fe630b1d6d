"""The closed loop's fast path, from a batch of events to the LED's command."""

import time

import numpy as np

from evrig.instruments.interfaces import Readout
from evrig.protocols.closed_loop import ClosedLoop
from evrig.protocols.rig import Rig
from evrig.recordings.data import Events
from evrig.recordings.rois import Mask

MAX_DRIFT = 2e-4  # between the computer's clock and the camera's
REARM_S = 0.005  # after a pulse's end
SETTLING_US = 200_000  # a camera that starts fires a burst of its own
STALE_US = 100_000  # a burst that arrives this late is not answered


class BurstDetector:
    """A burst begins when a window holds `events` ON events, and ends when it holds under half as many."""

    def __init__(self, roi: Mask, events: int, window_us: int) -> None:
        self.window_us = window_us
        self._roi = roi
        self._events = events
        self._recent_us = np.empty(0, np.int64)
        self._bursting = False

    def burst_us(self, events: Events, now_us: int) -> int | None:
        """When a burst began within this batch, if one did."""
        places = events.y.astype(np.intp) * self._roi.shape[1] + events.x
        times_us = np.concatenate([self._recent_us, events.t_us[self._roi.take(places) & events.on]])
        self._recent_us = times_us[np.searchsorted(times_us, now_us - self.window_us, "right") :][
            -self._events :
        ]
        if self._bursting:
            self._bursting = 2 * len(self._recent_us) >= self._events
            return None
        last_us = times_us[self._events - 1 :]
        crossings_us = last_us[last_us - times_us[: len(last_us)] < self.window_us]
        self._bursting = bool(len(crossings_us))
        return int(crossings_us[0]) if self._bursting else None


class Trigger:
    """Watches one step. Its rules run on the camera's clock, so a backlog of events cannot slip past the blanking."""

    def __init__(
        self,
        rig: Rig,
        params: ClosedLoop,
        detector: BurstDetector,
        duration_s: float,
        pulses_left: int,
        part: int,
    ) -> None:
        self._rig = rig
        self._params = params
        self._detector = detector
        self._pulse_s = params.pulse_ms / 1000
        self._last_onset_s = duration_s - self._pulse_s
        self._pulses_left = pulses_left
        self._random = np.random.default_rng([params.seed, part])
        self._ahead_us = -np.inf  # the camera's clock less the step's, as the promptest batch has shown it
        self._elapsed_s = self._arm_at_s = 0.0
        self._blanked_until_us = self._refractory_until_us = -np.inf
        self._armed = False
        self._follows_a_part = part > 1

    def __call__(self, elapsed_s: float, readout: Readout) -> None:
        arrived = time.perf_counter()
        self._ahead_us -= MAX_DRIFT * 1e6 * (elapsed_s - self._elapsed_s)
        self._elapsed_s = elapsed_s
        if stamps_us := [int(part.t_us[-1]) for part in (readout.events, readout.triggers) if len(part)]:
            self._ahead_us = max(self._ahead_us, max(stamps_us) - elapsed_s * 1e6)
            now_us = self._ahead_us + elapsed_s * 1e6
            if self._blanked_until_us == -np.inf:
                self._hold_from(now_us if self._follows_a_part else -np.inf)  # its last pulse may be recent
                self._blanked_until_us = max(self._blanked_until_us, now_us + SETTLING_US)
            if (burst_us := self._detector.burst_us(readout.events, max(stamps_us))) is not None:
                self._answer(burst_us, now_us, arrived)
        if not self._armed and elapsed_s >= self._arm_at_s:
            self._rig.devices.light.arm_pulse(
                self._rig.file.current_a(self._params.excitation_mw_mm2), self._pulse_s
            )
            self._armed = True

    def _answer(self, burst_us: int, now_us: float, arrived: float) -> None:
        rig, decision = self._rig, self._decide(burst_us, now_us)
        try:
            if decision == "fired":
                rig.spend(self._params.excitation_mw_mm2 * self._pulse_s)
                self._pulses_left, self._armed = self._pulses_left - 1, False
                rig.devices.light.fire_pulse()
        finally:  # a command that failed may still have given light
            latency_s = time.perf_counter() - arrived
            # On a virtual rig the computer's time is not the camera's.
            done_us = now_us + latency_s * 1e6 * (not rig.file.simulated)
            rig.note(
                "decision",
                decision=decision,
                burst_us=burst_us,
                done_us=round(done_us),
                latency_ms=latency_s * 1000,
                dose_mj_mm2=rig.dose_mj_mm2,
            )
        if decision in ("fired", "sham"):
            self._hold_from(done_us)
            self._arm_at_s = (done_us - self._ahead_us) / 1e6 + self._pulse_s + REARM_S

    def _hold_from(self, onset_us: float) -> None:
        params = self._params
        self._blanked_until_us = (
            onset_us + 1000 * (params.pulse_ms + params.blanking_ms) + self._detector.window_us
        )
        self._refractory_until_us = onset_us + 1000 * params.refractory_ms

    def _decide(self, burst_us: int, now_us: float) -> str:
        if burst_us < self._blanked_until_us or not self._armed:
            return "blanked"
        if burst_us < self._refractory_until_us:
            return "refractory"
        if self._pulses_left <= 0:
            return "dose cap"
        if now_us - burst_us > STALE_US or self._elapsed_s > self._last_onset_s:
            return "too late"
        return "sham" if self._random.random() < self._params.sham_share else "fired"
