"""Whether a camera saw the wiring check's light, and how late."""

import numpy as np
from numpy.typing import NDArray

from evrig.instruments.interfaces import Image
from evrig.recordings.recording import Recording

BLOCK = 8  # pixels a side; hot pixels and noise average out in it
LEAST_COUNTS = 10
BIN_S = 1e-4
SIGMAS, LEAST_EVENTS = 8, 50
ONSET_SHARE = 0.1


def brightened_counts(dark: Image, lit: Image) -> float:
    """By how much the brightest spot rose, or 0 if noise explains it. Noise lowers as many spots as it raises."""
    rows, columns = (side // BLOCK for side in dark.shape)
    rise = (lit.astype(np.float32) - dark)[: rows * BLOCK, : columns * BLOCK]
    blocks = rise.reshape(rows, BLOCK, columns, BLOCK).mean(axis=(1, 3))
    return float(blocks.max()) if blocks.max() > max(LEAST_COUNTS, -3 * blocks.min()) else 0.0


def responds(recording: Recording, first_s: float, period_s: float) -> bool:
    """Whether ON events crowd into one part of the period. Steady noise, and hot pixels, fill all parts alike."""
    counts = _folded(recording, first_s, period_s)
    quarters = np.convolve(np.tile(counts, 2), np.ones(len(counts) // 4), "valid")
    most, least = quarters.max(), quarters.min()
    return bool(most - least > SIGMAS * np.sqrt(most + least) + LEAST_EVENTS and most > 1.1 * least)


def delay_s(recording: Recording, first_s: float, period_s: float) -> float:
    """From the planned edge until a tenth of the ON events that it causes have come. It is negative if they lead."""
    counts = _folded(recording, first_s, period_s)
    lead = len(counts) // 4
    excess = np.cumsum(np.roll(counts, lead) - counts.reshape(4, -1).mean(axis=1).min())
    return (int(np.argmax(excess >= ONSET_SHARE * excess.max())) + 1 - lead) * BIN_S


def _folded(recording: Recording, first_s: float, period_s: float) -> NDArray[np.int64]:
    """ON events by their time within the period, over the whole periods from `first_s` to the end."""
    clock, duration_s, bins = recording.metadata.clock, recording.metadata.duration_s, round(period_s / BIN_S)
    assert clock and duration_s
    start_us, stop_us = map(int, clock.to_us([first_s, duration_s]))
    counts = np.zeros(bins, np.int64)
    for events in recording.events(start_us, stop_us):
        since_s = (events.t_us[events.on] - start_us) / (1e6 + clock.drift_ppm)
        counts += np.bincount((since_s / BIN_S).astype(int) % bins, minlength=bins)
    return counts
