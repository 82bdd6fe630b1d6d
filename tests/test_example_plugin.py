"""docs/example-plugin, installed by pip and used as docs/extending.md says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evrig.analysis import StoredResult
from evrig.instruments import DeviceError, interfaces, settings
from evrig.instruments.catalog import DRIVERS
from evrig.recordings import Run

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "extending.md").read_text("utf-8")


def test_the_pages_commands_use_the_examples_device_protocol_and_analysis(tmp_path):
    source = shutil.copytree(DOCS / "example-plugin", tmp_path / "docs/example-plugin")
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site", source], check=True
    )
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    for line in re.findall(r"^evrig (.*)", PAGE.split("```")[1], re.MULTILINE):
        command = [sys.executable, "-m", "evrig.app", *shlex.split(line)]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)

    run = Run(tmp_path / "filters")
    green, red = run.recordings()
    assert red.metadata.read_backs["filter_wheel"] == {
        "model": "slider",
        "serial": "emulated",
        "filter": "RFP",
    }
    for folder, settle_s in zip(run.results(), (0.1, 0.2), strict=True):
        result, rest = StoredResult(folder), green.cut(settle_s, 0.3)
        assert result.numbers["best_filter"] == "GFP"
        assert result.table("filters")["rate_hz"][0] == pytest.approx(
            rest.counts.events / rest.duration_s, 0.005
        )


def test_the_examples_real_driver_does_not_open_on_a_silent_port(monkeypatch):
    import serial

    monkeypatch.syspath_prepend(DOCS / "example-plugin")
    from evrig_example.slider import SliderSettings

    port = serial.serial_for_url("loop://", timeout=0)
    monkeypatch.setattr(port, "write", len)
    monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
    with pytest.raises(DeviceError, match="no answer"):
        SliderSettings(driver="slider", port="COM3", filters=["GFP"]).open(None)
    assert not port.is_open


def test_the_page_names_each_kind_of_device_with_its_classes_and_methods():
    rows = [
        re.findall(r"`(\w+)`", line)
        for line in PAGE.splitlines()
        if re.match(r"\| `\w+` \| `\w+Settings`", line)
    ]
    assert [row[0] for row in rows] == list(DRIVERS)
    for role, base, interface, *methods in rows:
        assert issubclass(DRIVERS[role].load(DRIVERS[role].names()[0]), getattr(settings, base))
        assert getattr(interfaces, interface).__abstractmethods__ == {"describe", *methods}
