import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_misspelt_extra_is_refused_before_anything_is_installed(tmp_path):
    for name in ("start.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    ran = subprocess.run([sys.executable, tmp_path / "start.py", "setup", "hardwre"], capture_output=True)
    assert ran.returncode == 1
    assert b"no extra named hardwre" in ran.stderr
    assert not (tmp_path / ".venv").exists()
