"""`evrig check`: a sound rig passes, and each broken cable or setting is named."""

import pytest

from evrig.instruments import load_rig
from evrig.protocols.wiring_check import check_rig

SMALL = {"frame_camera": {"width": 160, "height": 128}, "event_camera": {"width": 160, "height": 120}}


def check(lab):
    findings = {finding.subject: finding for finding in check_rig(lab.rig, clock=lab.clock)}
    assert lab.bench.is_dark()
    return findings


def failed(findings):
    return {subject: finding.text for subject, finding in findings.items() if finding.status == "failed"}


@pytest.mark.parametrize(
    "choices",
    [
        {"timing": "master-9", "projector": "micro-manager"},
        {
            "timing": "ni-daq ttl",
            "event_camera": "imx636",
            "frame_camera": "orca-flash4",
            "light_path": "mff101",
        },
    ],
)
def test_a_sound_rig_passes_with_its_drift_and_latency(emulated, choices):
    findings = check(emulated(physics=SMALL, **choices))
    assert {finding.status for finding in findings.values()} == {"ok"}, findings
    assert findings["light (dc2200)"].values["serial"] == "M00412345"
    assert findings["sync to the event camera"].values["drift_ppm"] == pytest.approx(35, abs=1)
    for subject in ("light to the event camera", "steps to the projector"):
        assert 0 <= findings[subject].values["latency_ms"] < 3


def test_an_led_with_no_modulation_cable_flashes_by_itself(emulated):
    findings = check(emulated(physics=SMALL, projector=None, changes={"timing": {"led": ""}}))
    assert not failed(findings) and findings["modulation to the LED"].status == "skipped"
    assert findings["light to the event camera"].status == "ok"


@pytest.mark.parametrize(
    ("cable", "expected"),
    [
        ("sync to events", {"sync to the event camera": "0 of 100 pulses; look at the cable"}),
        ("sync to frames", {"sync to the frame camera": "trigger cable"}),
        ("patterns", {"steps to the projector": "cable to its trigger input"}),
        (
            "led",
            {"modulation to the LED": "LED's modulation input", "light to the event camera": "no events"},
        ),
    ],
)
def test_a_pulled_cable_is_named_and_no_other(emulated, cable, expected):
    lab = emulated(physics=SMALL)
    lab.bench.pulled.add(cable)
    found = failed(check(lab))
    assert found.keys() == expected.keys()
    assert all(text in found[subject] for subject, text in expected.items()), found


def test_a_daq_that_is_not_started_is_named(emulated):
    lab = emulated(physics=SMALL, timing="master-9", projector=None, changes={"frame_camera": None})
    lab.bench.pulled.add("daq start")
    assert "/Dev1/PFI0" in failed(check(lab))["sync to the event camera"]


def test_wrong_settings_come_with_their_right_values(emulated):
    lab = emulated(physics=SMALL, event_camera="imx636", changes={"projector": {"inverted": True}})
    lab.units["light"].a_per_v, lab.units["event_camera"].inverts = 1.8, True
    found = failed(check(lab))
    assert "modulation_a_per_v = 1.8" in found["modulation to the LED"]
    assert "inverted_trigger" in found["sync to the event camera"]
    assert "`inverted`" in found["light to the frame camera"]


def test_a_blocked_light_path_fails_for_both_cameras(emulated):
    lab = emulated(physics=SMALL)
    lab.bench.transmission = 0
    found = failed(check(lab))
    assert found.keys() == {"light to the frame camera", "light to the event camera"}
    assert all("the beam splitter" in text for text in found.values())


def test_missing_devices_do_not_keep_the_others_from_being_tested(emulated):
    lab = emulated(physics=SMALL)
    lab.units["event_camera"].fault = lab.units["projector"].fault = "unplugged"
    findings = check(lab)
    assert list(failed(findings)) == ["projector (alp)", "event camera (dvxplorer)"]
    assert findings["sync to the frame camera"].status == "ok"
    assert findings["sync to the event camera"].status == "skipped"


def test_with_no_hardware_every_device_is_listed_with_what_to_do(evrig, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")  # a line for each device
    result = evrig("check", "--rig", "ti2-dvxplorer")
    failures = [line for line in result.out.splitlines() if line.startswith("FAILED")]
    wired = [settings for settings in load_rig("ti2-dvxplorer").devices.values() if not settings.manual]
    assert result.status == 1 and len(failures) == len(wired) == 7
    assert [line for line in failures if "install" not in line and "plug" not in line] == []
    assert "simulated" not in result.out and "Traceback" not in result.err


@pytest.mark.parametrize("name", ["cerna-dvxplorer", "imx636"])
def test_no_shipped_rig_falls_back_to_simulation(name):
    rig = load_rig(name)
    passed = [finding.subject for finding in check_rig(rig) if finding.status == "ok"]
    assert not rig.simulated and all("manual" in subject for subject in passed)
