"""The real drivers, over their emulators."""

import numpy as np
import pytest

from evrig.analysis.engine import analyze_run
from evrig.instruments.virtual.specimens import specimen_settings
from evrig.protocols.runner import plan
from evrig.recordings.errors import BadInput

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def real_rig(emulated, rig, monkeypatch, tmp_path):
    monkeypatch.setenv("EVRIG_HOME", str(tmp_path / "home"))

    def make(timing, specimen="organoid", **settings):
        small = rig(specimen, settings).model_dump(exclude_unset=True)
        physics = {name: small[name] for name in ("event_camera", "frame_camera", "projector", "simulation")}
        physics["projector"]["pixel_um"] = 10.5
        return emulated(timing=timing, physics=physics, changes={"projector": {"width": 200, "height": 160}})

    return make


def calibrated(real):
    """On a slide, which is then exchanged for the specimen."""
    bench, specimen = real.bench, real.bench.specimen
    for on_stage in (
        specimen_settings({"kind": "slide", "side_um": 160, "step_s": 0.0025}).build(None),
        specimen,
    ):
        with bench.up_to_date():
            bench.specimen, bench._scene = on_stage, None
        if on_stage is not specimen:
            real.run("calibrate-dmd")
    return real


class Lamp:
    """When the LED really came on."""

    def __init__(self, bench):
        self.bench, self.onsets_s, self.sync_s, self.lit_s, self._lit = bench, [], [], 0.0, False
        bench.observers.append(self)

    def observe(self, stretch):
        times_s = np.linspace(stretch.start_s, stretch.stop_s, 500, endpoint=False)
        lit = self.bench.current_a(times_s) > 0
        self.sync_s += [time_s for time_s, rising in stretch.sync_edges if rising]
        if self.sync_s:
            self.onsets_s += times_s[lit & ~np.append(self._lit, lit[:-1])].tolist()
            self.lit_s += lit.mean() * (stretch.stop_s - stretch.start_s)
        self._lit = lit[-1]


@pytest.mark.parametrize(
    ("timing", "waveform"), [("ni-daq", "sawtooth"), ("master-9", "sawtooth"), ("master-9 alone", "square")]
)
def test_every_onset_is_within_a_millisecond_of_the_plan(timing, waveform, real_rig, discs):
    real = calibrated(real_rig(timing))
    lamp = Lamp(real.bench)
    result = analyze_run(
        real.run("stimulate", {"rois": discs, "repeats": 2, "shams": 1, "waveform": waveform})
    )
    pulses = result.table("pulses")
    assert pulses["roi"].tolist() == [1, 2, 3, 0] * 2 and not pulses["missed"].any()
    assert pulses["measured_s"].to_numpy() == pytest.approx(pulses["planned_s"], abs=0.001)
    assert np.subtract(lamp.onsets_s, lamp.sync_s[0]) == pytest.approx(pulses["measured_s"], abs=0.001)
    assert result.table("crosstalk").set_index("roi").to_numpy().argmax(axis=1).tolist() == [0, 1, 2]
    assert real.bench.is_dark()


def test_a_real_rig_needs_its_calibration_and_a_waveform_that_it_can_play(real_rig, discs):
    real = real_rig("master-9 alone")
    with pytest.raises(BadInput, match="run calibrate-dmd first"):
        plan("stimulate", real.rig)
    with pytest.raises(BadInput, match="needs a DAQ's analog output"):
        plan("stimulate", calibrated(real).rig)
    real.bench.pulled.add("patterns")
    result = analyze_run(real.run("stimulate", {"rois": discs, "repeats": 1, "waveform": "square"}))
    assert result.table("pulses")["missed"].all()


def test_the_led_driver_times_the_closed_loops_pulses(real_rig):
    real = calibrated(real_rig("ni-daq", "opsin-organoid", cells=1, spontaneous_hz=2))
    lamp = Lamp(real.bench)
    params = {"cells": 1, "duration_s": 3, "baseline_s": 0.3, "pulse_ms": 50, "refractory_ms": 0}
    fired = analyze_run(real.run("closed-loop", params)).numbers["pulses_fired"]
    assert fired == len(lamp.onsets_s) > 1 and lamp.lit_s == pytest.approx(0.05 * fired, rel=0.01)
    assert real.bench.is_dark()
