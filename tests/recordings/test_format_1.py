"""What evrig 0.1 stored keeps opening. Never write `format_1.zip` again: a later format adds its own.

It is a data folder of a simulated 32 x 24 camera: two calibrations, and a run with a result (less its report).
"""

import json
import shutil
from pathlib import Path

import pytest

from evrig.analysis import StoredResult, analyze
from evrig.instruments.timeline import Timeline
from evrig.protocols.runner import stored_plan
from evrig.recordings import BadInput, Run
from evrig.recordings.calibrations import IrradianceCalibration, stored_calibrations
from evrig.recordings.sensor_maps import SensorCalibration, SensorMaps, sensor_maps

EVENTS_PER_BIN = [7504, 541, 307, 314, 224, 177, 169, 192, 226, 158]


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    monkeypatch.setenv("EVRIG_HOME", str(tmp_path))
    return Run(tmp_path / "run")


def test_the_run_and_its_plan(run):
    info = run.info()
    assert (info["status"], info["simulated"], info["sample"]) == ("complete", True, "pollen 1")
    assert [note[-12:] for note in info["notes"]] == ["mulated run.", "Added later."]
    assert [entry["event"] for entry in run.journal()][-2:] == ["step finished", "run complete"]
    assert stored_plan(run).params.duration_s == 0.2


def test_the_recording(run):
    (recording,) = run.recordings()
    events, images = recording.read_events(), recording.read_frames()
    assert [column.sum() for column in events.columns()] == [11256069200, 62202, 155515, 9180]
    assert (recording.shape, recording.span_us, len(recording.triggers)) == ((24, 32), (1109980, 1309986), 4)
    assert (images.shape, images[0, 0, :3].tolist(), images[1, -1, -1]) == ((2, 6, 8), [98, 96, 99], 98)
    assert recording.frame_times.t_us.tolist() == recording.triggers.t_us[::2].tolist()
    assert Timeline.model_validate(recording.metadata.timeline).led.frequency_hz == 20


def test_the_result_opens_and_the_run_gives_it_again(run):
    (result,) = map(StoredResult, run.results())
    assert result.table("rate")["events"].tolist() == EVENTS_PER_BIN
    assert result.image("accumulated").sum() == result.numbers["events"] == 9812
    assert len(result.figures()) > 1
    again = analyze("activity", run, {"bin_ms": 20}, run.path.parent / "again")
    assert again.table("rate")["events"].tolist() == EVENTS_PER_BIN


def test_the_calibrations(run):
    (irradiance,) = stored_calibrations(IrradianceCalibration, "tiny")
    assert irradiance.uw_mm2_per_count_rate == pytest.approx(4.267573e-6)
    (sensor,) = stored_calibrations(SensorCalibration, "tiny")
    ours, the_runs = SensorMaps.load(sensor.maps_file(5)), sensor_maps(run.recordings()[0])
    assert (ours.on.shape, ours.on.tolist()) == ((24, 32), the_runs.on.tolist())


def test_a_later_format_is_refused_by_name(run):
    (calibration,) = run.path.parent.glob("calibrations/tiny/calibrate-irradiance-*")
    for path in (run.path / "run.json", calibration):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 2}))
    with pytest.raises(BadInput, match="format version 2; update evrig"):
        Run(run.path)
    with pytest.raises(BadInput, match="format version 2; update evrig"):
        stored_calibrations(IrradianceCalibration, "tiny")
