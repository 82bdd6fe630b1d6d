"""What keeps a second use quick, without timing anything."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_kernel_is_cached_or_part_of_one_that_is():
    kernels = [
        (path, options)
        for folder in ("analysis", "instruments", "protocols", "recordings")
        for path in (ROOT / folder).rglob("*.py")
        for options in re.findall(r"\bn?jit\b(\([^)]*\)|$)", path.read_text("utf-8"), re.MULTILINE)
    ]
    assert len(kernels) > 10
    assert [kernel for kernel in kernels if not re.search("cache=True|inline=", kernel[1])] == []


def test_a_second_analysis_compiles_nothing(tmp_path):
    (tmp_path / "events.csv").write_text("t_us,x,y,p\n10,1,1,1\n2000,3,2,0\n50000,7,7,1\n", "utf-8")
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    for out in ("first", "second"):
        command = [sys.executable, "-m", "evrig.app", "analyze", "activity", "events.csv", "--out", out]
        log = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert b"data loaded" in log
    assert b"data saved" not in log
