"""Somebody else's files: an ideal event pixel that shares no code with the virtual rig."""

import numpy as np
import pytest

from evrig.analysis.catalog import load_analysis
from evrig.recordings.parameters import parse
from evrig.recordings.readers import open_recording

SHAPE = 64, 96


class Scenes:
    """Functions of time in ms, on pixels of 1 µm."""

    y, x = np.indices(SHAPE)

    def vessel(self, start, stop, travelled_um, spacing_um=16, jitter=0.3, seed=0):
        way = np.subtract(stop, start) / np.hypot(*np.subtract(stop, start))
        along = (self.x - start[0]) * way[0] + (self.y - start[1]) * way[1]
        plasma = np.exp(-((((self.y - start[1]) * way[0] - (self.x - start[0]) * way[1]) / 2.5) ** 2))
        gaps = spacing_um * (1 + np.random.default_rng(seed).uniform(-jitter, jitter, 2000))
        cells, inside = gaps.cumsum() - gaps.sum() / 2, plasma > 0.01

        def light(time_ms):
            places = along[inside] - travelled_um(time_ms)
            nearest = cells[np.searchsorted((cells[1:] + cells[:-1]) / 2, places)]
            image = np.zeros(SHAPE)
            image[inside] = 3 * plasma[inside] * (1 - 0.8 * np.exp(-(((places - nearest) / 2.5) ** 2)))
            return image

        return light

    def bead(self, place_um):
        def light(time_ms):
            x, y = place_um(time_ms)
            return 2 - 2 * np.tanh(np.hypot(self.x - x, self.y - y) - 2.5)

        return light


def ideal_events(lights, duration_ms, step_ms=0.25, threshold=0.18, noise_hz=2, tick_us=1):
    """Rows of t in µs, x, y and polarity."""
    random = np.random.default_rng(1)

    def level_at(time_ms):
        return np.log(np.ones(SHAPE) + sum(light(time_ms) for light in lights)).ravel() / threshold

    offsets = random.uniform(0, 1, SHAPE[0] * SHAPE[1])
    level = level_at(0) + offsets
    reference, parts = np.floor(level + 0.5), []
    for step in range(round(duration_ms / step_ms)):
        before, level = level, level_at((step + 1) * step_ms) + offsets
        while len(fired := np.flatnonzero(np.abs(level - reference) >= 1)):
            sign = np.sign(level - reference)[fired]
            reference[fired] += sign
            part = (reference - before)[fired] / (level - before)[fired]
            parts.append(np.column_stack([(step + part) * step_ms * 1000, fired, sign > 0]))
    count = random.poisson(noise_hz * len(level) * duration_ms / 1000)
    parts.append(random.uniform(0, [duration_ms * 1000, len(level), 2], (count, 3)))
    parts.append(np.array([[0, 0, 1], [duration_ms * 1000 - 1, len(level) - 1, 0]]))
    t_us, pixels, on = np.vstack(parts).astype(int).T
    rows = np.column_stack([t_us // tick_us * tick_us, pixels % SHAPE[1], pixels // SHAPE[1], on])
    return rows[np.argsort(t_us, kind="stable")]


@pytest.fixture
def scenes():
    return Scenes()


@pytest.fixture
def event_file(tmp_path):
    def write(*arguments, **named):
        rows = ideal_events(*arguments, **named)
        np.savez(tmp_path / "events.npz", **dict(zip(("t_us", "x", "y", "p"), rows.T, strict=True)))
        return tmp_path / "events.npz"

    return write


@pytest.fixture
def lines_file(tmp_path):
    def write(*lines):
        np.savetxt(tmp_path / "lines.csv", lines, "%g", ",", header="x0,y0,x1,y1", comments="")
        return tmp_path / "lines.csv"

    return write


@pytest.fixture
def result_of():
    """An analysis' Result, without the seconds that drawing its report takes."""

    def analyse(name, source, read=None, **values):
        analysis = load_analysis(name)
        recording = source if hasattr(source, "events") else open_recording(source, read)
        return analysis.function(recording, parse(analysis.model, values))

    return analyse
