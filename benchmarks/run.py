"""Run every benchmark in this folder, or those named: python benchmarks/run.py [NAME...]"""

import platform
import subprocess
import sys
from pathlib import Path

import psutil

HERE = Path(__file__).parent
NOT_BENCHMARKS = ("run", "measuring")

if __name__ == "__main__":
    found = sorted(path.stem for path in HERE.glob("[!_]*.py") if path.stem not in NOT_BENCHMARKS)
    print(
        f"{platform.system()} {platform.machine()}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
    )
    failed = []
    for name in sys.argv[1:] or found:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, HERE / f"{name}.py"]).returncode:
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
