"""What keeps a second use quick, without timing anything."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evrig.protocols import run

ROOT = Path(__file__).parents[1]


@pytest.fixture
def events(tmp_path):
    values = {"duration_s": 0.1, "cameras": "events", "analysis": "none"}
    return run("record", "virtual", values, tmp_path / "run").path


def test_every_kernel_is_cached_or_part_of_one_that_is():
    kernels = [
        (path, options)
        for folder in ("analysis", "instruments", "protocols", "recordings")
        for path in (ROOT / folder).rglob("*.py")
        for options in re.findall(r"(?:@|numba\.)n?jit\b(\([^)]*\)|$)", path.read_text("utf-8"), re.MULTILINE)
    ]
    assert len(kernels) > 10
    assert [kernel for kernel in kernels if not re.search("cache=True|inline=", kernel[1])] == []


def test_a_second_analysis_compiles_nothing(events, tmp_path):
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for out in ("first", "second"):
        command = [sys.executable, "-m", "evrig.app", "analyze", "activity", events, "--out", out]
        log = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert b"data loaded" in log
    assert b"data saved" not in log


def test_help_and_info_load_no_heavy_library(events):
    for arguments in (["--help"], ["info", events]):
        command = [sys.executable, "-X", "importtime", "-m", "evrig.app", *arguments]
        loaded = set(subprocess.run(command, capture_output=True, check=True).stderr.split())
        assert b"typer" in loaded
        assert not loaded & {b"numba", b"scipy", b"pandas", b"matplotlib", b"torch", b"PySide6"}
