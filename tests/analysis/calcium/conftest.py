import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

CULTURE = {"kind": "culture", "width_um": 66, "height_um": 56, "cells": 5, "firing_hz": 0.2}


@pytest.fixture(scope="session")
def scenes():
    """The benchmark's way to a recording and its truth."""
    return SimpleNamespace(
        **runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "_calcium_scenes.py"))
    )


@pytest.fixture(scope="session")
def simulate(scenes, tmp_path_factory):
    def make(specimen, seed, duration_s=20, sensor=None, **record):
        rig = scenes.scene_rig(CULTURE | specimen, seed, (96, 80), **(sensor or {}))
        return scenes.simulate(tmp_path_factory.mktemp("scene"), rig, duration_s, **record)

    return make


@pytest.fixture(scope="session")
def culture(simulate):
    return simulate({}, 21, cameras="both")


@pytest.fixture
def event_file(tmp_path):
    """Somebody else's file, from times in seconds and the other columns."""

    def write(times_s, x, y, on):
        events = np.zeros(len(times_s), [("t_us", "i8"), ("x", "u2"), ("y", "u2"), ("p", "u1")])
        events["t_us"], events["x"], events["y"], events["p"] = np.rint(1e6 * np.asarray(times_s)), x, y, on
        np.save(tmp_path / "events.npy", np.sort(events, order="t_us"))
        return tmp_path / "events.npy"

    return write
