import os
import shutil
import subprocess
import sys
from pathlib import Path

from evrig.analysis import StoredResult

ROOT = Path(__file__).parents[1]


def test_the_example_package_adds_a_device_a_protocol_and_an_analysis(tmp_path):
    source = shutil.copytree(ROOT / "docs/example-plugin", tmp_path / "source")
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site", source], check=True
    )
    (tmp_path / "power.txt").write_text("4.5", "utf-8")
    virtual = (ROOT / "resources/rigs/virtual.toml").read_text("utf-8")
    meter = '[power_meter]\ndriver = "text-file"\nfile = "power.txt"'
    (tmp_path / "rig.toml").write_text(virtual.replace('[power_meter]\ndriver = "virtual"', meter), "utf-8")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "evrig.app", "run", "flashes", "--rig", "rig.toml", "--out", "run"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)

    result = StoredResult(tmp_path / "run/analysis/on-share")
    share = result.table("on_share")["share"]
    assert result.numbers["power_uw"] == 4.5
    assert share[2] > 0.8 > 0.5 > share[3]
