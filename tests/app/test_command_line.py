import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evrig.instruments.rig_file import SHIPPED

ROOT = Path(__file__).parents[2]
VIRTUAL = (SHIPPED / "virtual.toml").read_text("utf-8")
SCRIPT = """
from pydantic import BaseModel
from evrig.protocols import Constant, Timeline

class Steps(BaseModel, frozen=True):
    currents_a: tuple[float, ...] = (0.5,)

def steps(rig, params: Steps):
    for number, current_a in enumerate(params.currents_a):
        rig.record(f"../level {number}", Timeline(duration_s=0.2, led=Constant(level_a=current_a)))
"""


def test_a_users_script_is_run_stored_and_analysed(evrig, tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT, "utf-8")
    (tmp_path / "p.toml").write_text("Currents_A = [9]\nbin_ms = 50\n", "utf-8-sig")
    arguments = "--params", tmp_path / "p.toml", "--set", "currents_a=[0.5, 1]", "--set", "sample=1.10"
    ran = evrig("run", tmp_path / "mine.py", "--rig", "virtual", *arguments, "--out", tmp_path / "run")
    assert ran.status == 0
    assert "simulated" in ran.out
    assert evrig("note", tmp_path / "run", "looked fine").status == 0
    info = json.loads(evrig("info", tmp_path / "run", "--json").out)
    assert (info["status"], info["simulated"], info["sample"]) == ("complete", True, "1.10")
    assert info["notes"][0].endswith("looked fine")
    assert info["recordings"] == ["recordings/0001-level-0.h5", "recordings/0002-level-1.h5"]
    assert info["dose_mj_mm2"] == pytest.approx(1.5)
    assert json.loads((tmp_path / "run/run.json").read_bytes())["protocol_source"] == SCRIPT
    assert (
        len((tmp_path / "run/analysis/activity/0002-level-1/rate.csv").read_text("utf-8").splitlines())
        == 1 + 4
    )


def test_a_dry_run_gives_time_dose_and_disk_and_writes_nothing(evrig, tmp_path):
    settings = "--set", "duration_s=60", "--set", "excitation_mw_mm2=10", "--set", "exposure_ms=5"
    out = evrig("run", "record", "--rig", "virtual", *settings, "--out", tmp_path / "run", "--dry-run").out
    assert all(text in out for text in ("duration: 60 s", "light dose: 600 mJ/mm²", "disk: about"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("protocol", "settings", "cause"),
    [
        ("record", ["duraton_s=1"], "did you mean 'duration_s'"),
        ("record", ["duration_s=-1"], "duration_s: Input should be greater than 0"),
        ("record", ["duration_s=nan"], "finite"),
        ("record", ["duration_s=1e6"], "limit of 3600 s"),
        ("record", ["duration_s"], "KEY=VALUE"),
        ("record", ["waveform=triangle", "excitation_mw_mm2=25"], "6.5 A is outside the limit"),
        ("record", ["waveform=pulses", "pulse_ms=80"], "do not fit"),
        ("record", ["duration_s=3600", "excitation_mw_mm2=29", "cameras=events"], "max_dose_mj_mm2"),
        ("record", ["threshold=40"], "0 to 17"),
        ("record", ["exposure_ms=200"], "do not fit"),
        ("record", ["analysis=activty"], "did you mean 'activity'"),
        ("record", ["specimen=polen"], "did you mean 'pollen'"),
        ("record", ["peak_mw_mm2=10"], "choose a waveform"),
        ("record", ["analysis=characterization"], "its own protocol"),
        ("record", [f"rois={SHIPPED / 'virtual.toml'}"], "virtual.toml"),
        ("record", ["bin_ms=0"], "bin_ms"),
        ("characterize", ["irradiances_uw_mm2=[100]"], "the LED's limit"),
        ("characterize", ["dffs=[]"], "dffs"),
        ("characterise", [], "did you mean 'characterize'"),
        ("missing.py", [], "missing.py"),
    ],
)
def test_bad_values_are_refused_with_their_cause(evrig, protocol, settings, cause):
    refused = evrig("run", protocol, "--rig", "virtual", "--dry-run", *(f"--set={text}" for text in settings))
    assert (refused.status, refused.out) == (2, "")
    assert cause in refused.err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[limits]", "[limits", "not valid"),
        ("max_current_a = 6.0", "max_curent_a = 6.0", "did you mean 'max_current_a'"),
        ("max_current_a = 6.0", "", "max_current_a"),
        ('"virtual-dvxplorer"', '"virtual-dvx"', "event_camera driver"),
        ('[light]\ndriver = "virtual"', "", "no [light]"),
        ('[light]\ndriver = "virtual"', '[light]\ndriver = "dc2200"', "light"),
    ],
)
def test_a_broken_rig_file_is_refused_with_its_cause(evrig, tmp_path, old, new, cause):
    (tmp_path / "rig.toml").write_text(VIRTUAL.replace(old, new), "utf-8")
    refused = evrig("run", "record", "--rig", tmp_path / "rig.toml", "--dry-run")
    assert refused.status == 2
    assert cause in refused.err


@pytest.mark.parametrize(
    ("fault", "cause"), [("def f(:", "line 11"), ("    1 / 0", "line 11: ZeroDivisionError")]
)
def test_a_fault_in_a_script_is_found_before_any_light(evrig, tmp_path, fault, cause):
    (tmp_path / "mine.py").write_text(SCRIPT + fault, "utf-8")
    refused = evrig("run", tmp_path / "mine.py", "--rig", "virtual", "--out", tmp_path / "run")
    assert refused.status == 2
    assert cause in refused.err
    assert not (tmp_path / "run").exists()


def test_used_folders_and_foreign_files_are_refused(evrig, tmp_path):
    (tmp_path / "mine.h5").write_text("not HDF5", "utf-8")
    for arguments, cause in [
        (("run", "record", "--rig", "virtual", "--out", tmp_path), "already in use"),
        (("info", tmp_path), "not a run"),
        (("info", tmp_path / "gone.raw"), "does not exist"),
        (("analyze", "activity", tmp_path / "mine.h5"), "mine.h5"),
    ]:
        refused = evrig(*arguments)
        assert refused.status == 2
        assert cause in refused.err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.h5"]


def test_the_list_names_rigs_protocols_analyses_and_parameters(evrig):
    out = evrig("list").out
    assert all(
        name in out
        for name in ("virtual:", "characterize:", "activity:", "irradiances_uw_mm2 = [0.1, 0.3, 1.0]")
    )


def test_the_demo_runs_outside_the_checkout_from_a_wheel_built_from_its_git_url(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}"], check=True)
    subprocess.run(
        [*pip, "install", *offline, "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True
    )
    assert {path.name.partition("-")[0] for path in (tmp_path / "site").iterdir()} <= {"evrig", "bin"}
    code = "import evrig.app.cli as cli; print(cli.__file__); cli.main(['demo', '--out', 'demo'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE
    )
    assert str(tmp_path / "site") in ran.stdout.decode()
    assert "Simulated data" in (tmp_path / "demo/analysis/characterization/report.html").read_text("utf-8")
